"""The one way out: the hook, then redaction. Only this package makes text `Cleared`."""

import codecs
import mimetypes
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cauce.core.channel import Choice, Cleared, ClearedFile
from cauce.core.errors import CauceError
from cauce.core.events import ApprovalRequest, FileSent, Request
from cauce.core.hook import Kind, SendContext
from cauce.core.requests import SCHEDULE
from cauce.output import prompts
from cauce.output.alterations import altered_lines, masked_by_line
from cauce.output.data import masked_data
from cauce.output.fences import MAX_REOPENED_MARKS
from cauce.output.learnt import Learnt
from cauce.output.paced_redactor import PacedRedactor, slices_to_redact
from cauce.output.pacing import MAX_INLINE_CHARS, Pacer
from cauce.output.redactor import Redactor
from cauce.output.scanner import MASK, Scanner, Span, masked

BLOCKED = "⚠ Something was not sent here, because the `on_message_sending` hook failed."
MAX_PROMPT_CHARS = 100_000


class Withheld(CauceError):
    """Says, in words that may be shown, why something may not be."""


Hook = Callable[[str, SendContext], Awaitable[str | None]]
"""Raises `Withheld` if the user's function failed."""
InThread = Callable[[Callable[[str], list[Span]], str], Awaitable[list[Span]]]
"""`asyncio.to_thread`, which this package may not import. A large file takes seconds to scan."""


@dataclass(frozen=True)
class OutputPolicy:
    """What may be shown, and where. The service has one, and each reply a copy of its own."""

    scanner: Scanner | None
    hook: Hook | None = None
    context: SendContext = field(default_factory=SendContext)
    count_masks: Callable[[int], None] = lambda count: None
    pacer: Pacer = field(default_factory=Pacer)

    def at(self, channel: str, agent: str, room: str, thread: str) -> "OutputPolicy":
        return replace(self, context=SendContext("answer", channel, agent, room, thread))

    def knowing(self, learnt: Learnt) -> "OutputPolicy":
        """For one conversation: it also masks what that one has learnt, and goes on to learn."""
        return replace(self, scanner=self.scanner.knowing(learnt)) if self.scanner else self

    def redact(self, text: str, cut_short: bool = False) -> Cleared:
        """Without the hook, for a text that it has seen or that is not a message.

        Of a text that was `cut_short`, an end that may be the start of a secret is dropped.
        """
        text = sound(text)
        if self.scanner is None:
            return Cleared(text)
        if cut_short:
            redactor = Redactor(self.scanner)
            return Cleared(redactor.feed(text) + redactor.finish(cut_short=True))
        return Cleared(self.counted(text, self.scanner.mask(text)))

    async def redact_paced(self, text: str) -> Cleared:
        """`redact`, for a text that may be too long to scan at once."""
        if self.scanner is None or len(text) <= MAX_INLINE_CHARS:
            await self.pacer.before(len(text))
            return self.redact(text)
        redactor = PacedRedactor(self.scanner, self.pacer)
        shown = await redactor.feed(sound(text)) + await redactor.finish()
        return Cleared(self.counted(text, shown))

    async def slices(self, text: str) -> Iterator[str]:
        """The text in pieces that may be redacted one after the other."""
        return await slices_to_redact(text, self.scanner, self.pacer)

    def redact_data(self, value: Any) -> Any:
        """JSON's types."""

        def find(text: str) -> list[Span]:
            return self.scanner.find(sound(text)) if self.scanner else []

        def mask(text: str, spans: list[Span]) -> str:
            return self.counted(text, masked(sound(text), spans))

        return masked_data(value, find, mask)

    def counted(self, before: str, after: str) -> str:
        if MASK in after:
            self.count_masks(max(after.count(MASK) - before.count(MASK), 0))
        return after

    async def consult(self, text: str, kind: Kind) -> str | None:
        """The hook's word on one unit. None cancels it."""
        try:
            return await self._ask_hook(text, kind)
        except Withheld:
            return BLOCKED

    async def line(self, text: str, kind: Kind = "notice") -> Cleared:
        """Empty if the hook cancels it."""
        return await self.redact_paced(await self.consult(text, kind) or "")

    async def prompt(self, request: Request) -> tuple[Cleared, tuple[Choice, ...]]:
        """The hook may cancel a prompt, and cannot rewrite it. Raises `Withheld`."""
        if isinstance(request, ApprovalRequest):
            _check_length(request)
            if "`" * MAX_REOPENED_MARKS in request.detail:
                raise Withheld("A request was denied, as no code block could hold its backticks.")
            size, write = len(request.detail), partial(prompts.approval_text, request)
            raw = await self.pacer.run(size, partial(write, None))
            shown = await self.pacer.run(size, partial(write, self.scanner))
            text = Cleared(self.counted(raw, shown))
            yes = "Add it" if request.tool == SCHEDULE else "Allow once"
            choices = [Choice(prompts.YES, Cleared(yes), "✅")]
            if request.grants:
                choices.append(Choice(prompts.ALWAYS, Cleared("Allow for this conversation"), "♾️"))
            if request.lasting:
                choices.append(Choice(prompts.FOREVER, Cleared("Allow for this agent"), "📌"))
            choices.append(Choice(prompts.NO, Cleared("Deny"), "❌"))
        else:
            text = await self.redact_paced(raw := prompts.question_text(request))
            choices = [
                Choice(str(number), self.redact(option.label), f"{number}\ufe0f\u20e3")
                for number, option in enumerate(request.options[:9], 1)
            ]
        await self._check_with_hook(raw)
        return text, tuple(choices)

    async def plan(self, request: ApprovalRequest) -> Cleared:
        """The model's plan, masked as an answer is. Otherwise like `prompt`."""
        _check_length(request)
        word = partial(prompts.plan_text, request.title, request.detail)
        await self._check_with_hook(await self.pacer.run(len(request.detail), word))
        return await self.redact_paced(request.detail)

    async def file(self, file: FileSent, in_thread: InThread) -> ClearedFile:
        """Text passes the hook and redaction. Any other file is refused if it holds a secret."""
        name = self.redact(re.sub(r'[\x00-\x1f"\\/]', "_", file.name))
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        wide = file.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        binary = b"\0" in file.data
        text = file.data.replace(b"\0", b"").decode(
            "latin-1" if binary else "utf-8", "surrogateescape"
        )
        if (passed := await self._ask_hook(name if binary else text, "file")) is None:
            raise Withheld("A file was held back by the `on_message_sending` hook.")
        spans: list[Span] = []
        if self.scanner:
            spans = await in_thread(self.scanner.find, sound(text if binary else passed))
        # Random bytes hold things that look like assignments. UTF-16 is not random.
        if binary and any(wide or span.kind != "value" for span in spans):
            raise Withheld("A file was held back, because it holds a secret and is not UTF-8 text.")
        if binary:
            return ClearedFile(name, media_type, file.data)
        sent = masked_by_line(passed, spans)
        altered = tuple(sorted({*file.altered, *altered_lines(text, sent)}))
        return ClearedFile(name, media_type, sent.encode(errors="surrogateescape"), altered)

    async def _check_with_hook(self, prompt: str) -> None:
        if await self._ask_hook(prompt, "approval") is None:
            raise Withheld("A request was denied by the `on_message_sending` hook.")

    async def _ask_hook(self, text: str, kind: Kind) -> str | None:
        return await self.hook(text, replace(self.context, kind=kind)) if self.hook else text


def _check_length(request: ApprovalRequest) -> None:
    if len(request.detail) > MAX_PROMPT_CHARS:
        raise Withheld(f"A request of over {MAX_PROMPT_CHARS:,} characters was denied.")


def sound(text: str) -> str:
    """Without half a surrogate pair, which no platform takes. The length stays the same."""
    return text if text.isascii() else text.encode(errors="replace").decode()
