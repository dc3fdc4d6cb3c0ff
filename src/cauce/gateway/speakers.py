"""Who writes at each place, since a bare “yes” may be meant for any of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from cauce.core.errors import RateLimited
from cauce.core.incoming import Address

Speaker = Address | Literal["announcement"]
"""Who writes in a room: the conversation at an address, or a text that was only to be posted."""


class Speakers:
    """Follows one channel's writes that a person might answer. A remark is not one."""

    def __init__(self) -> None:
        self.on_spoken: Callable[[Speaker, Address], None] = lambda speaker, place: None
        """Is called after each try of a write that may have arrived."""
        self._under_way: dict[object, tuple[Speaker, Address]] = {}

    @contextmanager
    def speaking(self, speaker: Speaker, place: Address) -> Iterator[None]:
        """Enter it for one try of a write. Only a rate limit proves that nothing arrived."""
        write = object()
        may_have_arrived = True
        self._under_way[write] = speaker, place
        try:
            yield
        except RateLimited:
            may_have_arrived = False
            raise
        finally:
            del self._under_way[write]
            if may_have_arrived:
                self.on_spoken(speaker, place)

    def writing_at(self, place: Address) -> set[Speaker]:
        """People may already see what these write, though the platform has not confirmed it."""
        return {speaker for speaker, where in self._under_way.values() if where == place}
