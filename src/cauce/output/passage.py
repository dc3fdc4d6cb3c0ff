"""One stretch of the model's text on its way through the hook and the redactor."""

from typing import NamedTuple

import msgspec

from cauce.core.hook import Kind
from cauce.output.fences import Paragraphs
from cauce.output.paced_redactor import PacedRedactor
from cauce.output.pacing import SLICE_CHARS
from cauce.output.policy import OutputPolicy, sound


class Revision(NamedTuple):
    """What a withdrawal does to the text that was given out: an end goes, and another comes."""

    removed: str
    added: str
    removes_all: bool


class PassageRecord(msgspec.Struct, frozen=True, gc=False):
    """What is kept of a finished passage, in case the model withdraws it.

    A narration can have many thousands, so the garbage collector does not have to walk them.
    """

    before: str
    units: tuple[tuple[str, str], ...]
    shown: str


class _Checkpoint(NamedTuple):
    """A passage as it stood between two units, so that a withdrawal need not start from the top."""

    length: int
    units: int
    shown: int
    redactor: PacedRedactor | None


class Passage:
    """Text or reasoning up to the next tool call. A `Narration` or a `TurnMask` owns it."""

    def __init__(self, policy: OutputPolicy, kind: Kind, before: str, by_paragraph: bool) -> None:
        self._kind = kind
        self.length = 0
        """Of the model's text so far."""
        self._policy = policy
        self._pacer = policy.pacer
        self._before = before
        self._by_paragraph = by_paragraph
        self._units: list[tuple[str, str]] = []
        """What the hook was given, and what it made of that."""
        self._units_length = 0
        self._shown: list[str] = []
        self._checkpoints: list[_Checkpoint] = []
        self._redactor = self._new_redactor()
        self._paragraphs = Paragraphs()

    @property
    def context(self) -> str:
        return self._redactor.context if self._redactor else ""

    @property
    def shown(self) -> str:
        """All that it has given out, and not withdrawn."""
        return "".join(self._shown)

    @property
    def has_shown(self) -> bool:
        return bool(self._shown)

    def record(self) -> PassageRecord:
        """Call it after `finish`."""
        return PassageRecord(self._before, tuple(self._units), self.shown)

    def restore(self, record: PassageRecord) -> None:
        """Make a new passage into the one that was finished. Call `withdraw` next."""
        self._units = list(record.units)
        self.length = self._units_length = sum(len(given) for given, _ in record.units)
        self._show(record.shown)

    async def add(self, text: str) -> str:
        """Returns what may now be shown."""
        self.length += len(text)
        first = len(self._shown)
        if self._policy.hook and not self._by_paragraph:
            self._paragraphs.hold(text)
            return ""
        for piece in await self._policy.slices(text):
            if not self._policy.hook:
                await self._add_unit(piece, piece)
                continue
            await self._pacer.before(len(piece))
            for paragraph in self._paragraphs.feed(piece):
                await self._consult(paragraph)
        return "".join(self._shown[first:])

    async def finish(self, more_may_follow: bool, cut_short: bool) -> str:
        first = len(self._shown)
        if rest := self._paragraphs.flush():
            await self._consult(rest)
        if self._redactor:
            rest = await self._redactor.finish(more_may_follow, cut_short)
            self._show(self._policy.counted("", rest))
        return "".join(self._shown[first:])

    async def withdraw(self, chars: int) -> Revision:
        """Take back the end of the model's text. The hook sees no whole unit again."""
        left = max(self.length - chars, 0)
        undone = [self._paragraphs.flush()]
        self._paragraphs = Paragraphs()
        while self._units_length > left:
            await self._pacer.before(0)
            undone.append(self._units.pop()[0])
            self._units_length -= len(undone[-1])
        self.length = self._units_length

        checkpoint = self._last_checkpoint()
        removed = "".join(self._shown[checkpoint.shown :])
        del self._shown[checkpoint.shown :]
        self._redactor = checkpoint.redactor.copy() if checkpoint.redactor else None
        for _, passed in self._units[checkpoint.units :]:
            await self._redact(passed)
        await self.add("".join(reversed(undone))[: left - self.length])
        added = "".join(self._shown[checkpoint.shown :])
        return Revision(removed, added, removes_all=not checkpoint.shown)

    def _new_redactor(self) -> PacedRedactor | None:
        scanner = self._policy.scanner
        return PacedRedactor(scanner, self._pacer, self._before) if scanner else None

    def _last_checkpoint(self) -> _Checkpoint:
        """The last one within the units that are left. Later ones are dropped."""
        while self._checkpoints and self._checkpoints[-1].units > len(self._units):
            self._checkpoints.pop()
        if self._checkpoints:
            return self._checkpoints[-1]
        return _Checkpoint(0, 0, 0, self._new_redactor())

    async def _consult(self, unit: str) -> None:
        passed = unit
        if text := unit.strip("\n"):
            passed = await self._policy.consult(text, self._kind) or ""
            if passed:
                passed += unit[len(unit.rstrip("\n")) :]
        await self._add_unit(unit, passed)

    async def _add_unit(self, given: str, passed: str) -> None:
        self._save_checkpoint_if_due()
        self._units.append((given, passed))
        self._units_length += len(given)
        await self._redact(passed)

    def _save_checkpoint_if_due(self) -> None:
        last = self._checkpoints[-1].length if self._checkpoints else 0
        if self._units_length - last < 2 * SLICE_CHARS:
            return
        if self._redactor and self._redactor.backlog > SLICE_CHARS:
            return  # Copying it each time would cost the square of a long word's length.
        redactor = self._redactor.copy() if self._redactor else None
        self._checkpoints.append(
            _Checkpoint(self._units_length, len(self._units), len(self._shown), redactor)
        )

    async def _redact(self, text: str) -> None:
        for piece in map(sound, await self._policy.slices(text)):
            if self._redactor:
                self._show(self._policy.counted(piece, await self._redactor.feed(piece)))
            else:
                await self._pacer.before(len(piece))
                self._show(piece)

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
