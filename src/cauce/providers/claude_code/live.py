"""A live `claude` process, which takes one message at a time."""

import asyncio
import tempfile
import uuid
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.errors import StartError
from cauce.core.events import Final, SessionEvent, Usage
from cauce.core.session import Answer
from cauce.core.wire import Json
from cauce.providers.claude_code import watch
from cauce.providers.claude_code.child import Child
from cauce.providers.claude_code.control import Control
from cauce.providers.claude_code.cost import Meter
from cauce.providers.claude_code.hosted import Hosted
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.turn import TurnReader
from cauce.providers.claude_code.watch import Cause, Watch
from cauce.waiting import is_set_within

_READY_SECS = 60.0


class LiveProcess:
    def __init__(
        self,
        launch: Launch,
        resume: str | None,
        child: Child,
        scratch: tempfile.TemporaryDirectory[str],
    ) -> None:
        self.launch = launch
        self.session_id = resume or ""
        self.blank = not resume
        """It holds nobody's history, and has been sent no message."""
        self.began = False
        """The CLI has taken a message, so its session exists."""
        self._stamp = launch.stamp()
        self._child = child
        self._scratch = scratch
        self._now = asyncio.get_running_loop().time
        self._control = Control(launch.permissions, self._send)
        self._hosted = Hosted(launch.tools, self._control.succeed, self._emit)
        self._watch: Watch | None = None
        self._backlog: list[SessionEvent] = []
        self._idling: asyncio.Task[None] | None = None
        self._ended = False

    @classmethod
    async def start(cls, launch: Launch, resume: str | None) -> Self:
        session_id = resume or str(uuid.uuid4())
        scratch = tempfile.TemporaryDirectory(prefix="cauce-")
        try:
            argv = launch.argv(session_id, bool(resume), Path(scratch.name))
            child = await Child.spawn(argv, launch.permissions.workdir, launch.env, sweep=True)
        except BaseException:
            scratch.cleanup()
            raise
        process = cls(launch, resume, child, scratch)
        process.session_id = session_id
        return process

    @property
    def alive(self) -> bool:
        return not self._ended and self._child.exit_code is None

    @property
    def outdated(self) -> bool:
        return self._stamp != self.launch.stamp()

    async def warm_up(self) -> None:
        """Returns once the CLI is ready. Until its first turn, its requests are still answered."""
        ready = asyncio.Event()

        async def idle() -> None:
            try:
                while (line := await self._child.line()) is not None:
                    data = wire.decode(line) or {}
                    if data.get("type") == "control_response":
                        ready.set()
                    self._serve(data, refuse=True)
            finally:
                ready.set()

        self._send(
            {"type": "control_request", "request_id": "ready", "request": {"subtype": "initialize"}}
        )
        self._idling = asyncio.create_task(idle())
        if not await is_set_within(ready, _READY_SECS):
            await self.close()
        if not self.alive:
            raise StartError(f"Claude Code did not start. {self._child.stderr_tail}")

    async def ask(
        self, content: list[Json] | None, spent_before: float = 0.0, budgeted: bool = False
    ) -> AsyncGenerator[SessionEvent, None]:
        """Events ending in a `Final`. Unless the turn ends in good order, so does the process.

        With no content, the CLI is told to compact its session.
        """
        message_id = str(uuid.uuid4())
        reader = TurnReader(message_id)
        meter = Meter(self.launch.settings.price, spent_before, budgeted)
        self._watch = clock = Watch(self._now(), self.launch.settings.timeout)
        self._control.begin_turn()
        self.blank = False
        # `client_composed` keeps the CLI from reading `@path` and running `/command`.
        message = {"role": "user", "content": "/compact" if content is None else content}
        composed = content is not None
        self._send(
            {"type": "user", "uuid": message_id, "client_composed": composed, "message": message}
        )
        try:
            await self._stop_idling()
            while reader.result is None and not self._child.spent and not self._missing(reader):
                while self._backlog:
                    yield self._backlog.pop(0)
                if (line := self._child.take()) is None:
                    await self._child.wait(clock.seconds_left(self._now()))
                elif data := wire.decode(line):
                    for event in reader.feed(data):
                        yield (
                            await meter.count(event, reader.model)
                            if type(event) is Usage
                            else event
                        )
                    self._backlog += self._serve(data, refuse=clock.cause is not None)
                    self.began |= reader.init is not None
                if not self._keep_time(clock, heard=line is not None):
                    break
            await self._hosted.cancel()
            while self._backlog:
                yield self._backlog.pop(0)
            final = self._final(reader, clock.cause)
        finally:
            self._watch = None
            await self._hosted.cancel()
            if reader.result is None or clock.cause in ("timeout", "silence"):
                await self.close()
        rest, final = meter.settle(final)
        if rest != Usage():
            yield rest
        yield final

    def answer(self, answer: Answer) -> None:
        if self._watch:
            self._backlog += self._control.answer(answer)
            self._hosted.open_requests.discard(answer.request_id)
            self._watch.pause(self._now(), self._waiting)
            self._child.nudge()

    def interrupt(self, cause: Cause = "cancelled") -> None:
        if self._watch and not self._watch.cause:
            self._watch.interrupted(self._now(), cause)
            request = {"subtype": "interrupt"}
            self._send({"type": "control_request", "request_id": "stop", "request": request})
            self._child.nudge()

    async def close(self) -> None:
        if not self._ended:
            self._ended = True
            try:
                await self._child.end()
                await self._stop_idling()
            finally:
                self._scratch.cleanup()

    async def _stop_idling(self) -> None:
        idling, self._idling = self._idling, None
        if idling:
            idling.cancel()
            await asyncio.wait([idling])

    def _serve(self, data: Json, refuse: bool) -> list[SessionEvent]:
        if data.get("type") not in ("control_request", "control_cancel_request"):
            return []
        if (request := wire.table(data, "request")).get("subtype") != "mcp_message":
            return self._control.feed(data, refuse)
        self._hosted.feed(wire.text(data, "request_id"), request)
        return []

    def _keep_time(self, clock: Watch, heard: bool) -> bool:
        """Returns false once an interrupt has gone unanswered for too long."""
        now = self._now()
        if heard or self._hosted.busy:
            clock.heard(now)
        clock.pause(now, self._waiting)
        if cause := clock.due(now):
            self.interrupt(cause)
        return not clock.given_up(now)

    @property
    def _waiting(self) -> bool:
        return self._control.waiting or bool(self._hosted.open_requests)

    def _emit(self, event: SessionEvent) -> None:
        self._backlog.append(event)
        self._child.nudge()

    def _missing(self, reader: TurnReader) -> list[str]:
        """Tools that were granted and that this version of the CLI passed over in silence."""
        if reader.init is None or not isinstance(offered := reader.init.get("tools"), list):
            return []
        # The CLI lists `Agent` under its former name.
        wanted = self.launch.permissions.built_in_tools
        return [t for t in wanted if t not in offered and not (t == "Agent" and "Task" in offered)]

    def _final(self, reader: TurnReader, cause: Cause | None) -> Final:
        metadata: dict[str, Any] = {"session_id": self.session_id}
        if reader.model:
            metadata["model"] = reader.model
        if isinstance(cost := (reader.result or {}).get("total_cost_usd"), int | float):
            metadata["total_cost_usd"] = float(cost)
        if missing := self._missing(reader):
            error = f"This Claude Code has no tool {', '.join(missing)}. Remove it from the config."
        elif cause == "silence":
            error = f"Claude Code was silent for {watch.SILENCE_SECS:g} s and was ended. Try again."
        elif cause or reader.result is not None:
            return reader.final(metadata, cause)
        else:
            error = (
                f"Claude Code exited with status {self._child.exit_code} and no result. "
                f"{self._child.stderr_tail or 'Try again.'}"
            )
        return replace(reader.final(metadata, "error", error), fault=None if missing else "down")

    def _send(self, line: Json) -> None:
        self._child.write(wire.encode(line))
