"""Falling back on another model when one is down."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from cauce.core.events import Checkpoint, Final, Notice, Retract, SessionEvent
from cauce.core.progress import Progress, ensure_final
from cauce.core.session import Answer, Session, Turn
from cauce.core.state import FALLBACK_MODEL, State


class FallbackSession:
    """A `Session` around two others, of which the second may be a `FallbackSession` itself.

    The second takes the turn only if the first is down and has called no tool.
    """

    def __init__(self, first: Session, second: Session, first_name: str, second_name: str) -> None:
        self._first = self._current = first
        self._second = second
        self._second_name = second_name
        self._notice = f"{first_name} is not answering, so {second_name} takes this turn."
        self._interrupted = False

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._current, self._interrupted = self._first, False
        progress = Progress()
        async with aclosing(ensure_final(self._first.run(turn), progress)) as events:
            async for event in events:
                progress.note(event)
                if type(event) is not Final:
                    yield event
                elif event.fault != "down" or progress.steps:
                    yield event
                    return
        if progress.retraction != Retract(0):
            yield progress.retraction
        yield Notice(self._notice)
        yield Checkpoint(FALLBACK_MODEL.entry(self._second_name))
        if self._interrupted:
            yield Final(finish_reason="cancelled")
            return
        self._current = self._second
        async with aclosing(self._second.run(turn)) as events:
            async for event in events:
                yield event

    async def prepare(self, state: State) -> None:
        await self._first.prepare(state)

    async def answer(self, answer: Answer) -> None:
        await self._current.answer(answer)

    async def interrupt(self) -> None:
        self._interrupted = True
        await self._current.interrupt()

    async def close(self) -> None:
        await self._first.close()
        await self._second.close()
