"""A conversation on Claude Code: one live process, resumed or rebuilt when it is gone."""

import asyncio
import base64
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing

from cauce.core.events import Checkpoint, Final, Notice, SessionEvent, TextDelta
from cauce.core.messages import ImagePart, Message, PreExecutedToolCall, flatten
from cauce.core.session import MAY_HAVE_ACTED, Answer, PastTurn, Turn
from cauce.core.wire import Json
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.live import LiveProcess
from cauce.providers.claude_code.pool import Pool

_SESSION = "claude_session"
_SEEN = "claude_seen"
"""The last turn that the Claude session took. Later ones were another model's."""
_SPENT = "claude_spent"
"""The CLI's cost figure, which adds up over a session and its resumptions."""


def content_blocks(texts: list[str], messages: list[Message]) -> list[Json]:
    """The images of `messages`, then `texts`."""
    sources = [
        {"type": "base64", "media_type": p.media_type, "data": base64.b64encode(p.data).decode()}
        for message in messages
        for p in message.parts
        if isinstance(p, ImagePart)
    ]
    images: list[Json] = [{"type": "image", "source": source} for source in sources]
    return images + [{"type": "text", "text": text} for text in texts if text.strip()]


class ClaudeSession:
    def __init__(self, pool: Pool, launch: Callable[[], Awaitable[Launch]]) -> None:
        self._pool = pool
        self._launch = launch
        self._process: LiveProcess | None = None
        self._starting: asyncio.Task[LiveProcess] | None = None
        self._stopped = False

    async def run(self, turn: Turn) -> AsyncGenerator[SessionEvent, None]:
        self._stopped = False
        ids = [past.id for past in turn.history]
        attempts: list[tuple[str | None, list[PastTurn]]] = [(None, turn.history)]
        if (seen := turn.state.get(_SEEN)) in ids:
            attempts.insert(0, (turn.state[_SESSION], turn.history[ids.index(seen) + 1 :]))
        for resume, missed in attempts:
            if not (process := self._take(resume)):
                if self._pool.saturated:
                    yield Notice("⏳ Every Claude Code process is busy. This turn is in line.")
                process = await self._start(resume)
            try:
                if process is None:
                    yield Final(finish_reason="cancelled")
                    return
                async with aclosing(self._ask(process, turn, resume, missed)) as events:
                    async for event in events:
                        yield event
                        if type(event) is Final:
                            return
            finally:
                if process:
                    self._pool.give_back(process)

    async def prepare(self, state: Mapping[str, str]) -> None:
        """A blank process takes only a free place; a resumed one may displace an idle one."""
        resume = state.get(_SESSION) if state.get(_SEEN) else None
        if self._suits(resume):
            return
        await self.close()
        if self._pool.has_room or (resume and not self._pool.saturated):
            self._process = process = await self._pool.start(await self._launch(), resume)
            self._pool.give_back(process)
            await process.warm_up()

    async def answer(self, answer: Answer) -> None:
        if self._process:
            self._process.answer(answer)

    async def interrupt(self) -> None:
        self._stopped = True
        if self._starting:
            self._starting.cancel()
        if self._process:
            self._process.interrupt()

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            await self._pool.end(process)

    def _suits(self, resume: str | None) -> bool:
        held = self._process
        if held is None or not (held.session_id == resume if resume else held.blank):
            return False
        return held.alive and (held.began or not held.outdated)

    def _take(self, resume: str | None) -> LiveProcess | None:
        held = self._process
        return held if held and self._suits(resume) and self._pool.take(held) else None

    async def _start(self, resume: str | None) -> LiveProcess | None:
        """None if the turn was stopped while it waited."""
        await self.close()
        self._starting = starting = asyncio.create_task(
            self._pool.start(await self._launch(), resume)
        )
        if self._stopped:
            starting.cancel()
        try:
            await asyncio.wait([starting])
        except asyncio.CancelledError:
            starting.cancel()
            await asyncio.wait([starting])
            if not starting.cancelled() and not starting.exception():
                self._process = starting.result()
                self._pool.give_back(self._process)
            raise
        finally:
            self._starting = None
        self._process = None if starting.cancelled() else starting.result()
        return self._process

    async def _ask(
        self, process: LiveProcess, turn: Turn, resume: str | None, missed: list[PastTurn]
    ) -> AsyncGenerator[SessionEvent, None]:
        """Ends without a `Final` if the session to be resumed is gone."""
        spent = float(turn.state.get(_SPENT) or 0) if resume else 0.0
        if process.launch.acts_unasked:
            yield Checkpoint({MAY_HAVE_ACTED: turn.id})
        if self._stopped:
            yield Final(finish_reason="cancelled")
            return
        content = None if turn.compact else _content(turn.message, missed)
        recorded = acted = False
        async with aclosing(process.ask(content, spent, turn.allowance_usd is not None)) as events:
            async for event in events:
                if type(event) is TextDelta:
                    yield event
                    continue
                if process.began and not recorded:
                    recorded = True
                    state = {_SESSION: process.session_id, _SPENT: str(spent)}
                    state["open_with"] = f"claude --resume {process.session_id}"
                    yield Checkpoint(state if turn.compact and missed else state | {_SEEN: turn.id})
                acted |= isinstance(event, PreExecutedToolCall)
                if not isinstance(event, Final):
                    yield event
                    continue
                if resume and not process.began and event.finish_reason == "error":
                    await self.close()
                    return
                if (total := event.metadata.get("total_cost_usd")) and process.began:
                    yield Checkpoint({_SPENT: str(total)})
                if event.fault == "down" and process.began and not acted:
                    # Another model may take this turn, which this session then has not seen.
                    yield Checkpoint({_SEEN: turn.state.get(_SEEN, "") if resume else ""})
                yield event


def _content(message: Message, missed: list[PastTurn]) -> list[Json]:
    earlier = flatten([each for past in missed for each in past.messages])
    if earlier:
        earlier = (
            "Earlier turns of this conversation, which you have not seen:\n\n"
            f"<history>\n{earlier}\n</history>\n\nThe new message follows."
        )
    return content_blocks([earlier, message.text], [message])
