"""A message that waits in a room: what it asks for, and the remark that says it waits."""

import asyncio
import math
from collections.abc import Iterable, Iterator

from cauce.core.incoming import Incoming
from cauce.gateway import pieces
from cauce.gateway.commands import looks_like_command, read_command
from cauce.gateway.intake import Intake, MessageReader
from cauce.gateway.invocation import RoomView
from cauce.gateway.remarks import Remark
from cauce.process.deadline import Deadline
from cauce.store.inbox import Job
from cauce.waiting import is_set_within

NEXT_PIECE_SECS = 1.5
"""How long a message that looks like one piece of several waits for the next."""
WORDS_SECS = 3.0
"""The same, while it has no words yet."""


class Pending:
    """A stored message, from when it is queued. Its `Responder` owns it."""

    def __init__(self, room: RoomView, job: Job) -> None:
        self.job = job
        self.id = job.message.id
        self.is_dropped = False
        self.has_begun = bool(job.pages)
        """Something has been done about it that a restart does not undo. An edit is too late."""
        self.is_revised = False
        """It has been changed since it was queued."""
        self.notices: list[str] = []
        """What the room must be told if a running turn takes it in."""
        self._reader: MessageReader | None = None
        """Kept from an offer to the running turn, so that nothing is transcribed twice."""
        self._until_revised = Deadline(None)
        self._room = room
        self._settings = room.context.settings
        self._gathers_until = 0.0
        self._changed = asyncio.Event()
        self._parse()
        self.expect_piece()
        self._remark: Remark | asyncio.TimerHandle | None = None
        """That it waits: as it was said, or the timer that is to say it."""

    @property
    def waits(self) -> bool:
        """False for a command that only looks, and so is answered beside a running turn."""
        return self.command is None or self.command.must_wait(self.argument)

    @property
    def text(self) -> str:
        """What follows its command, or else all of it."""
        return self.argument if self.command else self.message.text

    @property
    def steer_id(self) -> str:
        """Differs after an edit, so that a turn which took the old words is given the new too."""
        revision = self.message.revision
        return f"{self.id}#{revision}" if revision else self.id

    @property
    def is_deleted(self) -> bool:
        return self.message.revision > 0 and pieces.is_blank(self.message)

    @property
    def is_gathering(self) -> bool:
        """It waits for another piece."""
        return asyncio.get_running_loop().time() < self._gathers_until

    @property
    def steers(self) -> bool:
        """It is meant to join the turn that runs before it."""
        message = self.message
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

    def has_piece(self, message_id: str) -> bool:
        return any(each.id == message_id for each in pieces.pieces_of(self.job.message))

    def add_piece(self, piece: Incoming) -> None:
        self.job.message = pieces.with_piece(self.job.message, piece)
        self._parse()
        self.expect_piece()

    def revise(self, message: Incoming) -> None:
        self.job.message, self.is_revised = message, True
        self._until_revised.stop()
        self._parse()
        if self.is_deleted:
            self.stop_gathering()

    async def read_intake(self, text: str, reads_thread: bool = False) -> Intake:
        """Raises `TurnInterrupted` if the message is changed meanwhile."""
        reader = self._reader or MessageReader(self._room.context, self.message, text)
        self._reader = None  # One that is cut short is not used again.
        until_revised = self._until_revised
        intake = await until_revised.within(reader.read(reads_thread))
        until_revised.check()
        self._reader, self.notices = reader, intake.notices
        return intake

    async def gathered(self) -> None:
        """Wait until no more pieces are expected."""
        while self.is_gathering:
            self._changed.clear()
            left = self._gathers_until - asyncio.get_running_loop().time()
            await is_set_within(self._changed, left)

    def expect_piece(self) -> None:
        """Begin to wait for another piece, if one may follow. The page and terminal send none."""
        self.stop_gathering()
        context, job = self._room.context, self.job
        if job.turn or job.pages or not (context.channel.remote and pieces.may_go_on(job.message)):
            return
        if context.connected.is_set():
            wait = NEXT_PIECE_SECS if self.message.text.strip() else WORDS_SECS
            self._gathers_until = asyncio.get_running_loop().time() + wait
        else:  # The rest may be in the backlog. The room calls this again once that is read.
            self._gathers_until = math.inf

    def stop_gathering(self) -> None:
        self._gathers_until = 0.0
        self._changed.set()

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
        self.stop_gathering()
        self.end_wait()

    def _parse(self) -> None:
        self.message = pieces.whole(self.job.message)
        self.command, self.argument = read_command(self.message)
        self.notices, self._reader = [], None
        self._until_revised = Deadline(None)


def those_that_steer(queue: Iterable[Pending]) -> Iterator[Pending]:
    """The waiting messages that are to join the running turn, in order."""
    for waiting in queue:
        if waiting.blocks_steering:
            return
        if waiting.steers:
            yield waiting
