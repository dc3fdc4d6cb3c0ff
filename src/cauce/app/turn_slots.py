"""A channel's `max_concurrent_turns`, which a reload may change while turns run."""

import asyncio


class TurnSlots(asyncio.Semaphore):
    """A semaphore whose size can change while turns hold it or wait for it."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._size = size
        self._surplus = 0
        """How many slots are to be taken away as their turns end."""

    def resize(self, size: int) -> None:
        if size >= self._size:
            for _ in range(size - self._size):
                self.release()
        else:
            removed = self._size - size
            free = min(self._value, removed)
            self._value -= free
            self._surplus += removed - free
        self._size = size

    def release(self) -> None:
        if self._surplus:
            self._surplus -= 1
        else:
            super().release()
