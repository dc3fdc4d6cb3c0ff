"""Keeps a history within a model's context. The stored record is never changed."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.history import answered
from cauce.core.messages import Message, Opaque, Part, ToolResult, flatten, retell
from cauce.core.provider import CompletionRequest, CompletionResult
from cauce.core.session import Turn
from cauce.core.state import SUMMARY, SUMMARY_THROUGH

_KEPT_TURNS = 2
_LEAST_CHUNK = 500
_KEPT_RESULT_CHARS = 300
_CHARS_PER_TOKEN = 3
_TOKENS_PER_IMAGE = 1600
_INSTRUCTION = (
    "Summarise this conversation for the assistant that will continue it. Keep the goals, "
    "decisions, facts, names, file paths and open tasks. Write only the summary, briefly."
)

Complete = Callable[[CompletionRequest], Awaitable[CompletionResult]]


class Context:
    """What the model is given in one turn: a summary, the turns after it, and this turn so far."""

    def __init__(self, turn: Turn) -> None:
        ids = [past.id for past in turn.history]
        through = SUMMARY_THROUGH.read(turn.state)
        self._summary = SUMMARY.read(turn.state) if through in ids else ""
        self._past = turn.history[ids.index(through) + 1 :] if through in ids else turn.history
        self.current = [turn.message]

    @property
    def messages(self) -> list[Message]:
        head = []
        if self._summary:
            opening = f"A summary of this conversation so far:\n\n{self._summary}"
            head = [Message("user", opening), Message("assistant", "Understood.")]
        earlier = [each for past in self._past for each in answered(past.messages)]
        return [*head, *earlier, *self.current]

    def outgrows(self, tokens: int | None) -> bool:
        """Whether, by a cautious estimate, less than a fifth of `tokens` is left to answer in."""
        if tokens is None:
            return False
        parts = (part for message in self.messages for part in message.parts)
        chars = sum(len(p.content if isinstance(p, ToolResult) else retell(p)) for p in parts)
        images = sum(len(message.images) for message in self.messages)
        return chars / _CHARS_PER_TOKEN + images * _TOKENS_PER_IMAGE > tokens * 0.8

    async def summarise(self, complete: Complete, everything: bool = False) -> dict[str, str]:
        """Fold the older turns into the summary. Returns the state to keep, if there were any."""
        keep = 0 if everything or len(self._past) <= _KEPT_TURNS else _KEPT_TURNS
        old = self._past[: len(self._past) - keep]
        if not (text := flatten([each for past in old for each in past.messages])):
            return {}
        summary, at, size = self._summary, 0, len(text)
        while at < len(text):
            earlier = f"Summary of what came before:\n{summary}\n\n" if summary else ""
            prompt = f"{earlier}<conversation>\n{text[at : at + size]}\n</conversation>\n\n"
            result = await complete(
                CompletionRequest(messages=[Message("user", prompt + _INSTRUCTION)])
            )
            if result.fault == "context" and size > _LEAST_CHUNK:
                size //= 2
            elif result.error or not result.content.strip():
                raise CauceError(f"The conversation could not be summarised. {result.error or ''}")
            else:
                summary, at = result.content.strip(), at + size
        self._summary, self._past = summary, self._past[len(old) :]
        return SUMMARY.entry(summary) | SUMMARY_THROUGH.entry(old[-1].id)

    def shorten_results(self) -> bool:
        """For a single turn that outgrows the context: the oldest long results go first."""
        long = [at for at, message in enumerate(self.current) if any(map(_is_long, message.parts))]
        older_half = long[: max(len(long) // 2, 1)]
        for at in older_half:
            self.current[at] = Message("user", list(map(_shortened, self.current[at].parts)))
        if long:  # Signatures vouch for what came before them, which has now changed.
            self.current = [
                Message(each.role, [part for part in each.parts if not isinstance(part, Opaque)])
                for each in self.current
            ]
        return bool(long)


def _is_long(part: object) -> bool:
    if not isinstance(part, ToolResult):
        return False
    return bool(part.images) or len(part.content) > 2 * _KEPT_RESULT_CHARS


def _shortened(part: Part) -> Part:
    if isinstance(part, ToolResult) and _is_long(part):
        content = f"{part.content[:_KEPT_RESULT_CHARS]}\n[Cut to save room.]"
        return replace(part, content=content, images=())
    return part
