"""A message that waits in a room: what it asks for, and the remark that says it waits."""

import asyncio
from collections.abc import Iterable, Iterator

from cauce.gateway.commands import looks_like_command, read_command
from cauce.gateway.invocation import RoomView
from cauce.gateway.remarks import Remark
from cauce.store.inbox import Job


class Pending:
    """A stored message, from when it is queued. Its `Responder` owns it."""

    def __init__(self, room: RoomView, job: Job) -> None:
        self.job = job
        self.id = job.message.id
        self.command, self.argument = read_command(job.message)
        self.is_dropped = False
        self._room = room
        self._settings = room.context.settings
        self._remark: Remark | asyncio.TimerHandle | None = None
        """That it waits: as it was said, or the timer that is to say it."""

    @property
    def waits(self) -> bool:
        """False for a command that only looks, and so is answered beside a running turn."""
        return self.command is None or self.command.must_wait(self.argument)

    @property
    def text(self) -> str:
        """What follows its command, or else all of it."""
        return self.argument if self.command else self.job.message.text

    @property
    def steers(self) -> bool:
        """It is meant to join the turn that runs before it."""
        message = self.job.message
        if self.is_dropped or self.job.turn or message.origin:
            return False
        if self.command:
            return self.command.name == "steer" and self.waits
        return self._settings.on_busy == "steer" and not looks_like_command(message.text)

    @property
    def says_it_waits(self) -> bool:
        return self._remark is not None

    @property
    def blocks_steering(self) -> bool:
        """True of a command such as `/new`, since what is written after it is meant for afterwards.

        `/steer` and `/queue` only carry a message, and block nothing.
        """
        return self.command is not None and not self.command.is_a_message

    def say_it_waits(self, text: str, after_secs: float = 0.0) -> None:
        """In a remark, which `end_wait` takes back."""
        if after_secs:
            loop = asyncio.get_running_loop()
            self._remark = loop.call_later(after_secs, self.say_it_waits, text)
        else:
            self._remark = self._room.remark(text)

    def end_wait(self) -> None:
        remark, self._remark = self._remark, None
        if isinstance(remark, Remark):
            self._room.take_back(remark)
        elif remark:
            remark.cancel()

    def drop(self) -> None:
        """It stays in the queue only to say so, as the turn may have taken it in already."""
        self.is_dropped = True
        self.end_wait()


def those_that_steer(queue: Iterable[Pending]) -> Iterator[Pending]:
    """The waiting messages that are to join the running turn, in order."""
    for waiting in queue:
        if waiting.blocks_steering:
            return
        if waiting.steers:
            yield waiting
