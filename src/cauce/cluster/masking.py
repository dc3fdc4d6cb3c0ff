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
from cauce.output.passage import Passage
from cauce.output.policy import OutputPolicy, Withheld
from cauce.output.scanner import MASK

T = TypeVar("T")


class StandIns:
    def __init__(self, secrets: list[str], key: bytes) -> None:
        self._pairs = [
            (secret, f"[secret {hmac.new(key, secret.encode(), 'sha256').hexdigest()[:10]}]")
            for secret in sorted(secrets, key=len, reverse=True)
        ]

    def hide(self, value: T) -> T:
        return cast(T, _swapped(value, self._pairs))

    def mask(self, value: T) -> T:
        return cast(T, _swapped(value, [(secret, MASK) for secret, _ in self._pairs]))

    def restore(self, value: T) -> T:
        return cast(T, _swapped(value, [pair[::-1] for pair in self._pairs]))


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
    _shown: Retract

    def __init__(self, policy: OutputPolicy, stand_ins: StandIns) -> None:
        self._policy = policy
        self._stand_ins = stand_ins
        self._begin("", "")

    async def take(self, event: SessionEvent) -> list[SessionEvent]:
        match event:
            case TextDelta():
                reasoning = await self._reasoning.add(event.reasoning)
                if event.text and self._reasoning.length:
                    reasoning += await self._reasoning.finish(True, False)
                return self._delta(await self._text.add(event.text), reasoning)
            case Retract():
                shown, self._shown = self._shown, Retract(0)
                text = await self._text.withdraw(event.chars)
                return [
                    shown,
                    *self._delta(text, await self._reasoning.withdraw(event.reasoning_chars)),
                ]
            case Checkpoint():
                return [self._stand_ins.hide(event)]
            case FileSent():
                try:
                    file = await self._policy.file(event, asyncio.to_thread)
                except Withheld as refusal:
                    return await self.take(Notice(f"⚠ {refusal}"))
                return [FileSent(file.name, file.data, event.id, file.altered)]
            case PreExecutedToolCall() | Notice() | ApprovalRequest() | Final():
                last = isinstance(event, Final)
                ending = (not last, isinstance(event, Final) and event.finish_reason != "stop")
                held = self._delta(
                    await self._text.finish(*ending), await self._reasoning.finish(*ending)
                )
                if not isinstance(event, ApprovalRequest):
                    self._begin(self._text.context, self._reasoning.context)
                if isinstance(event, Final):
                    event = replace(event, messages=self._stand_ins.hide(event.record))
                return [*held, self._stand_ins.mask(event)]
        return [self._stand_ins.mask(event)]

    def _begin(self, text_before: str, reasoning_before: str) -> None:
        self._text = Passage(self._policy, "answer", text_before, by_paragraph=False)
        self._reasoning = Passage(self._policy, "reasoning", reasoning_before, by_paragraph=False)
        self._shown = Retract(0)
        """What would withdraw all that has been given since."""

    def _delta(self, text: str, reasoning: str) -> list[SessionEvent]:
        shown = self._shown
        self._shown = Retract(shown.chars + len(text), shown.reasoning_chars + len(reasoning))
        return [
            each
            for each in (TextDelta(reasoning=reasoning), TextDelta(text))
            if each != TextDelta()
        ]
