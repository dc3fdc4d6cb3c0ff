"""Keeps a worker's own secrets on the worker. No I/O.

What will be shown is masked. What only comes back as history gets a stand-in that this worker
turns into the value again, so that the model never reads a mask where a value was.
"""

import asyncio
import hmac
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    FileSent,
    Final,
    Notice,
    Retract,
    SessionEvent,
    TextDelta,
)
from cauce.core.messages import PreExecutedToolCall
from cauce.delivery.pacing import paced
from cauce.output.passage import Passage
from cauce.output.policy import OutputPolicy, Withheld
from cauce.output.scanner import MASK

T = TypeVar("T")


class StandIns:
    """The texts that stand for a worker's secrets in history. The worker owns it."""

    def __init__(self, secrets: list[str], key: bytes) -> None:
        self._key = key
        self.set_secrets(secrets)

    def set_secrets(self, secrets: list[str]) -> None:
        key = self._key
        self._pairs = [
            (secret, f"[secret {hmac.new(key, secret.encode(), 'sha256').hexdigest()[:10]}]")
            for secret in sorted(secrets, key=len, reverse=True)
        ]

    def hide(self, value: T) -> T:
        return cast(T, _swapped(value, self._pairs))

    def mask(self, value: T) -> T:
        return cast(T, _swapped(value, [(secret, MASK) for secret, _ in self._pairs]))

    def restore(self, value: T) -> T:
        return cast(T, _swapped(value, [(stand_in, secret) for secret, stand_in in self._pairs]))


def _swapped(value: Any, pairs: list[tuple[str, str]]) -> Any:
    if isinstance(value, str):
        for old, new in pairs:
            value = value.replace(old, new)
    elif isinstance(value, list):
        return [_swapped(each, pairs) for each in value]
    elif isinstance(value, dict):
        return {_swapped(key, pairs): _swapped(each, pairs) for key, each in value.items()}
    elif isinstance(value, msgspec.Struct):
        return replace(value, **_swapped(msgspec.structs.asdict(value), pairs))
    return value


class TurnMask:
    """Masks one turn's events before they leave the worker. The hosted turn owns it."""

    def __init__(self, policy: OutputPolicy, stand_ins: StandIns) -> None:
        self._policy = paced(policy)
        self._stand_ins = stand_ins
        self._shown = Retract(0)
        """What would withdraw all that has been given out of this narration."""
        self._begin("", "")

    async def take(self, event: SessionEvent) -> list[SessionEvent]:
        match event:
            case TextDelta():
                reasoning = await self._reasoning.add(event.reasoning)
                if event.text and self._reasoning.length:
                    reasoning += await self._reasoning.finish(more_may_follow=True, cut_short=False)
                return self._delta(await self._text.add(event.text), reasoning)
            case Retract():
                await self._text.withdraw(event.chars)
                await self._reasoning.withdraw(event.reasoning_chars)
                everything, self._shown = self._shown, Retract(0)
                return [everything, *self._delta(self._text.shown, self._reasoning.shown)]
            case Checkpoint():
                return [self._stand_ins.hide(event)]
            case FileSent():
                try:
                    file = await self._policy.file(event, asyncio.to_thread)
                except Withheld as refusal:
                    return await self.take(Notice(f"⚠ {refusal}"))
                return [FileSent(file.name, file.data, event.id, file.altered)]
            case PreExecutedToolCall() | Notice() | ApprovalRequest() | Final():
                return await self._end_narration(event)
        return [self._stand_ins.mask(event)]

    async def _end_narration(self, event: SessionEvent) -> list[SessionEvent]:
        """What was held back, and then the event."""
        more_may_follow = not isinstance(event, Final)
        cut_short = isinstance(event, Final) and event.finish_reason != "stop"
        text = await self._text.finish(more_may_follow, cut_short)
        reasoning = await self._reasoning.finish(more_may_follow, cut_short)
        held = self._delta(text, reasoning)
        if not isinstance(event, ApprovalRequest):
            self._begin(self._text.context, self._reasoning.context)
        if isinstance(event, Final):
            event = replace(event, messages=self._stand_ins.hide(event.record))
        return [*held, self._stand_ins.mask(event)]

    def _begin(self, text_before: str, reasoning_before: str) -> None:
        self._text = Passage(self._policy, "answer", text_before, by_paragraph=False)
        self._reasoning = Passage(self._policy, "reasoning", reasoning_before, by_paragraph=False)
        self._shown = Retract(0)

    def _delta(self, text: str, reasoning: str) -> list[SessionEvent]:
        shown = self._shown
        self._shown = Retract(shown.chars + len(text), shown.reasoning_chars + len(reasoning))
        deltas: list[SessionEvent] = []
        if reasoning:
            deltas.append(TextDelta(reasoning=reasoning))
        if text:
            deltas.append(TextDelta(text))
        return deltas
