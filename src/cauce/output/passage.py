"""One stretch of the model's text on its way through the hook and the redactor."""

from cauce.core.hook import Kind
from cauce.output.fences import Paragraphs
from cauce.output.policy import OutputPolicy, sound
from cauce.output.redactor import Redactor


class Passage:
    def __init__(self, policy: OutputPolicy, kind: Kind, before: str, by_paragraph: bool) -> None:
        self._kind = kind
        self.length = 0
        """Of the model's text so far."""
        self._policy = policy
        self._before = before
        self._by_paragraph = by_paragraph
        self._units: list[tuple[str, str]] = []
        """What the hook was given, and what it made of that."""
        self._restart()

    @property
    def context(self) -> str:
        return self._redactor.context if self._redactor else ""

    async def add(self, text: str) -> str:
        """Returns what may now be shown."""
        self.length += len(text)
        if not self._policy.hook:
            self._units.append((text, text))
            return self._redact(text)
        if not self._by_paragraph:
            self._paragraphs.hold(text)
            return ""
        return "".join([await self._consult(each) for each in self._paragraphs.feed(text)])

    async def finish(self, more_may_follow: bool, cut_short: bool) -> str:
        shown = await self._consult(self._paragraphs.flush())
        if self._redactor:
            shown += self._policy.counted("", self._redactor.finish(more_may_follow, cut_short))
        return shown

    async def withdraw(self, chars: int) -> str:
        """Returns all that may be shown of what is left. The hook sees no unit again."""
        left, rest = max(self.length - chars, 0), self._paragraphs.flush()
        self.length -= len(rest)
        undone = [rest]
        while self.length > left:
            undone.append(self._units.pop()[0])
            self.length -= len(undone[-1])
        self._restart()
        shown = self._redact("".join(passed for _, passed in self._units))
        return shown + await self.add("".join(reversed(undone))[: left - self.length])

    def _restart(self) -> None:
        scanner = self._policy.scanner
        self._redactor = Redactor(scanner, self._before) if scanner else None
        self._paragraphs = Paragraphs()

    async def _consult(self, unit: str) -> str:
        passed = unit
        if text := unit.strip("\n"):
            passed = await self._policy.consult(text, self._kind) or ""
            passed += unit[len(unit.rstrip("\n")) :] if passed else ""
        self._units.append((unit, passed))
        return self._redact(passed)

    def _redact(self, text: str) -> str:
        text = sound(text)
        return self._policy.counted(text, self._redactor.feed(text)) if self._redactor else text
