"""A live `claude` process, which takes one message at a time."""

import asyncio
import tempfile
import uuid
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.background import Background
from cauce.core.errors import StartError
from cauce.core.events import Final, SessionEvent, Usage
from cauce.core.messages import PreExecutedToolResult, ToolCall
from cauce.core.processes import Child, pausing_for
from cauce.core.session import Answer
from cauce.core.wire import Json
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.providers.agent_cli.installed import start_cli
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.claude_code.confined import Confined
from cauce.providers.claude_code.control import Control
from cauce.providers.claude_code.cost import Meter
from cauce.providers.claude_code.ending import Cause, Ending, missing_tools
from cauce.providers.claude_code.held_lines import HeldLines
from cauce.providers.claude_code.history import Resume
from cauce.providers.claude_code.hosted import HostedTools
from cauce.providers.claude_code.installed import INSTALL
from cauce.providers.claude_code.joining import Joining
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.lines import Prompt, control_request, user_message
from cauce.providers.claude_code.permissions import PLAN_TOOL
from cauce.providers.claude_code.tasks import HOOK_ID, HOOKS, CliTasks
from cauce.providers.claude_code.turn import TurnReader
from cauce.providers.claude_code.user_setup import PLUGINS, Copied
from cauce.waiting import is_set_within

SILENCE_SECS = 360.0
"""The CLI sits out a stalled API stream for 300 s before it retries. A tool reports every 30 s."""
INTERRUPT_GRACE_SECS = 3.0
UNBEGUN_GRACE_SECS = 0.5
"""How long a process that has taken no message gets to exit. It has no tool to end."""
READY_SECS = 60.0
_TEMPORARY = "tmp"
_UNATTENDED = "was ended, as it kept asking the model while no turn could count the cost"


class LiveProcess:
    """One `claude` process and the Claude session in it. The provider's `Pool` owns it."""

    def __init__(
        self,
        launch: Launch,
        session_id: str,
        blank: bool,
        child: Child,
        scratch: tempfile.TemporaryDirectory[str],
        confined: Confined | None,
        setup: Copied,
    ) -> None:
        self.setup = setup
        self.launch = launch
        self.session_id = session_id
        self.blank = blank
        """It holds nobody's history, and has been sent no message."""
        self.began = False
        """The CLI has taken a message, so its session exists."""
        self.last_message = ""
        """The id of the last message of its latest turn."""
        self.ran_ahead = False
        """A message came too late to join its latest turn, and it may have begun to answer it."""
        self.is_planning = launch.permissions.plans is not None
        self._stamp = launch.stamp()
        self._child = child
        self._scratch = scratch
        self._confined = confined
        temporary = _temporary_folder(launch, scratch.name)
        permissions = launch.permissions.also_reading(Path(scratch.name, PLUGINS), temporary)
        self._background = launch.background or Background()
        self._tasks = CliTasks(self._background, launch.session, self._send)
        admit = self._tasks.admit if launch.background else None
        self._control = Control(permissions, self._send, self._emit, self._note_allowed, admit)
        self._held = HeldLines()
        self._initialized = False
        if confined:
            confined.connect(self._send_initialize)
        self._hosted = HostedTools(launch.tools, self._control.succeed, self._emit)
        self._ready = asyncio.Event()
        self._idling: asyncio.Task[None] | None = None
        self._ended = False
        self._ending: asyncio.Task[None] | None = None
        """Set if it has ended itself between turns."""
        self._is_in_use = False
        self._closing = asyncio.Lock()
        # Of the running turn:
        self._deadline: Deadline | None = None
        self._cause: Cause | None = None
        """Why cauce has interrupted it."""
        self._unsent: Json | None = None
        """Its message, while it only attends to subagents."""
        self._joining = Joining(launch.steering, self._send)
        self._backlog: deque[SessionEvent] = deque()
        """Events that come from no line of the CLI's."""

    @classmethod
    async def start(cls, launch: Launch, resume: Resume | None) -> Self:
        session_id = resume.session if resume and not resume.is_fork else str(uuid.uuid4())
        scratch = tempfile.TemporaryDirectory(prefix="cauce-")
        launcher, confined = launch.launcher, None
        setup = Copied(flags=[], commands=[], notices=[])
        try:
            if launch.sandbox and launch.upstream:
                confined = Confined(launch, launch.sandbox, launch.upstream, Path(scratch.name))
                launcher = confined.launcher
            if launch.setup:
                setup = await asyncio.to_thread(launch.setup.copy_to, Path(scratch.name))
            argv = launch.argv(session_id, resume, Path(scratch.name)) + setup.flags
            env = launch.env
            if temporary := _temporary_folder(launch, scratch.name):
                temporary.mkdir()
                env = env | {"CLAUDE_CODE_TMPDIR": str(temporary)}
            child = await start_cli(launcher, argv, launch.workdir, env, INSTALL, sweep=True)
        except BaseException:
            scratch.cleanup()
            raise
        return cls(launch, session_id, not resume, child, scratch, confined, setup)

    @property
    def alive(self) -> bool:
        return not (self._ended or self._ending) and self._child.exit_code is None

    @property
    def holds_work(self) -> bool:
        return self.alive and self._tasks.any_running

    def suits(self, launch: Launch, resume: Resume | None) -> bool:
        """Whether it can stand in for a process that would be started with these."""
        right_session = Resume(self.session_id) == resume if resume else self.blank
        if not (right_session and self.alive and self.launch == launch):
            return False
        return self.began or self._stamp == launch.stamp()

    def note_in_use(self, is_in_use: bool) -> None:
        """While a turn holds it, it does not end itself."""
        self._is_in_use = is_in_use
        self._child.wake()

    def initialize(self) -> None:
        """Have the CLI load now. Until its first turn, a task answers its requests."""
        self._send_initialize()
        self._idling = asyncio.create_task(self._idle())

    async def wait_until_ready(self) -> None:
        """After `initialize`. It also returns when a turn takes the process."""
        if not await is_set_within(self._ready, READY_SECS):
            await self.close()
        if not self.alive:
            raise StartError(f"Claude Code did not start. {self._child.stderr_tail}")

    async def ask(
        self, prompt: Prompt, spent_before: float | None = 0.0, allowance: float | None = None
    ) -> AsyncGenerator[SessionEvent, None]:
        """Events ending in a `Final`. Unless the turn ends in good order, so does the process."""
        settings = self.launch.settings
        meter = Meter(settings.price, spent_before, allowance)
        self._deadline = deadline = Deadline(settings.timeout)
        reader = self._begin_turn(prompt, meter)
        try:
            await self._stop_idling()
            with (
                suppress(TurnInterrupted),
                deadline,
                pausing_for(self.launch.sandbox, deadline),
                self.launch.steering.waking(self._child.wake),
                self._background.watched_by(self._child.wake),
            ):
                async with aclosing(self._follow(reader, meter, deadline)) as events:
                    async for event in events:
                        yield event
            if not self._is_over(reader):
                self.interrupt("timeout")  # Unless it was interrupted for another cause.
                # A CLI that has taken no message has nothing to wind up, and may be hung.
                grace_secs = INTERRUPT_GRACE_SECS if self.began else 0
                with suppress(TurnInterrupted), Deadline(grace_secs) as grace:
                    async with aclosing(self._follow(reader, meter, grace)) as events:
                        async for event in events:
                            yield event
            await self._end_calls()
            self._take_usage()
            for line in self._held.end_turn(self._tasks.any_subagent):
                self._backlog += reader.feed(line)
            while self._backlog:
                yield self._backlog.popleft()
            final = self._final(reader, prompt)
            if not prompt.attends:
                self.last_message = reader.last_message
        finally:
            self._deadline = None
            await self._end_calls()
            # A stop ends a sandbox, and with it the daemons that its commands have left there.
            is_stopped = self._cause is not None and self._confined is not None
            is_unsound = reader.result is None or self._cause in ("timeout", "silence")
            self.ran_ahead = reader.result is not None and self._joining.is_unsettled
            if is_unsound or is_stopped or self.ran_ahead:
                await self.close()
            elif self.launch.background:
                self._idling = asyncio.create_task(self._idle())
        rest, final = meter.settle(final)
        if rest != Usage():
            yield rest
        yield final

    def answer(self, answer: Answer) -> None:
        if self._deadline:
            self._control.answer(answer)
            self._hosted.settle(answer.request_id)
            self._deadline.pause(self._waiting)
            self._child.wake()

    def interrupt(self, cause: Cause = "cancelled") -> None:
        if self._deadline and not self._cause:
            self._cause = cause
            self._deadline.stop()
            self._control.refuse()
            if cause != "cancelled":  # The process will end, so its tasks get no follow-up.
                self._tasks.close()
            self._send(control_request("stop", "interrupt", {"cancel_queued": True}))

    async def close(self) -> None:
        async with self._closing:
            if self._ended:
                return
            self._ended = True
            self._tasks.close()
            try:
                await self._child.end(None if self.began else UNBEGUN_GRACE_SECS)
            finally:
                self._scratch.cleanup()
                await self._stop_idling()
                if self._confined:
                    await self._confined.close()

    def _send_initialize(self, request_id: str = "ready") -> None:
        self._initialized = True
        hooks: Json = dict(self._confined.hooks) if self._confined else {}
        if self.launch.background:
            hooks |= HOOKS
        self._send(control_request(request_id, "initialize", {"hooks": hooks} if hooks else {}))

    def _begin_turn(self, prompt: Prompt, meter: Meter) -> TurnReader:
        if self._confined:
            self._confined.proxy.begin_turn(meter)
        if (self._confined or self.launch.background) and not self._initialized:
            self._send_initialize()
        self.blank, self._cause = False, None
        self._control.begin_turn()
        message_id = str(uuid.uuid4())
        self._joining = Joining(self.launch.steering, self._send)
        self._held.begin_turn()
        if prompt.attends:
            self._unsent = user_message(message_id, prompt)
        else:
            self._tasks.expect(message_id)
            self._send(user_message(message_id, prompt))
        return TurnReader(message_id)

    async def _follow(
        self, reader: TurnReader, meter: Meter, deadline: Deadline
    ) -> AsyncGenerator[SessionEvent, None]:
        """The turn's events, until it is over. Raises `TurnInterrupted` at the deadline.

        A request is served only after its line's events were taken, so a call is stored first.
        """
        while not self._is_over(reader):
            deadline.check()
            deadline.pause(self._waiting and not self._cause)
            self._take_usage()
            if not (self._cause or reader.result):
                self._joining.hand_over()
            self._end_attending_if_due()
            if self._backlog:
                yield self._backlog.popleft()
            elif (data := self._held.release() or self._take_line()) is None:
                await self._wait_for_news(deadline)
            elif data:
                events = reader.feed(data)
                if reader.result:
                    self._held.pause()
                self.began |= reader.init is not None
                for event in events:
                    if type(event) is PreExecutedToolResult:
                        denied = event.id in self._control.denied or event.id in self._hosted.denied
                        yield replace(event, denied=denied)
                    elif type(event) is not Usage:
                        yield event
                    elif not self._confined:
                        yield await meter.count(event, reader.model)
                if not reader.result and (steered := self._joining.feed(data)):
                    reader.take_in(steered.message)
                    yield steered
                self._serve(data)

    def _take_line(self) -> Json | None:
        """None if no line is waiting. Empty for one that is damaged, or is held back."""
        if (line := self._child.take()) is None:
            return None
        data = wire.decode(line) or {}
        if not self.launch.background:
            return data
        self._tasks.feed(data)
        if not self._held.hold(data):
            return data
        if self._held.is_overfull:
            self._tasks.stop_subagents(_UNATTENDED)
        return {}

    def _end_attending_if_due(self) -> None:
        """A turn that only serves subagents ends when its message is sent."""
        has_work = self._tasks.any_subagent or self._held
        must_make_way = self._background.others_wait or self._background.ended
        if self._unsent and (self._cause or must_make_way or not has_work):
            self._held.pause()
            self._send(self._unsent)
            self._unsent = None

    def _note_allowed(self, call: ToolCall) -> None:
        if call.name == PLAN_TOOL:
            self.is_planning = False
        if self._confined:
            self._confined.note_allowed(call)

    def _take_usage(self) -> None:
        """In a sandbox the proxy counts, since the CLI is not alone in making requests."""
        if self._confined:
            self._backlog += self._confined.proxy.take_usage()

    async def _wait_for_news(self, deadline: Deadline) -> None:
        silence_was_expected = self._expects_silence
        heard = await deadline.within(self._child.wait(SILENCE_SECS))
        if not (heard or silence_was_expected or self._expects_silence):
            self.interrupt("silence")

    @property
    def _expects_silence(self) -> bool:
        if self._unsent:  # A subagent's answers are not streamed, nor its tools' progress.
            return True
        sandbox = self.launch.sandbox
        return self._waiting or self._hosted.busy or (sandbox is not None and sandbox.is_asking)

    def _is_over(self, reader: TurnReader) -> bool:
        if self._child.finished or missing_tools(reader, self.launch.permissions):
            return True
        # A background subagent's call that the turn has taken up is seen through, prompt and all.
        serves_subagent = self._tasks.any_subagent and (
            self._control.is_deciding or self._hosted.busy
        )
        return reader.result is not None and (self._cause is not None or not serves_subagent)

    async def _end_calls(self) -> None:
        await self._hosted.cancel()
        await self._control.end_turn()
        if self._confined:
            await self._confined.end_turn(self._tasks.any_subagent)

    async def _idle(self) -> None:
        """Reads on between turns, and ends the process if it has no more to do."""
        while not self._child.finished and (self._is_in_use or not self._tasks.process_should_end):
            if (data := self._take_line()) is None:
                await self._child.wait()
                continue
            if data.get("type") == "control_response":
                self._ready.set()
            self._serve(data)
        self._ready.set()
        if self.launch.background and self.began:
            self._ending = asyncio.create_task(self.close())

    async def _stop_idling(self) -> None:
        self._ready.set()
        idling, self._idling = self._idling, None
        if idling:
            idling.cancel()
            await asyncio.wait([idling])

    def _serve(self, data: Json) -> None:
        if data.get("type") == "control_response" and self._confined:
            self._confined.note_response(wire.text(wire.table(data, "response"), "request_id"))
        if data.get("type") not in ("control_request", "control_cancel_request"):
            return
        request = wire.table(data, "request")
        if request.get("subtype") == "mcp_message":
            self._hosted.feed(wire.text(data, "request_id"), request)
        elif request.get("callback_id") == HOOK_ID:
            self._control.succeed(wire.text(data, "request_id"), self._tasks.answer_hook(request))
        elif request.get("subtype") == "hook_callback" and self._confined:
            respond = partial(self._control.succeed, wire.text(data, "request_id"))
            self._confined.answer_hook(request, respond)
        else:
            self._control.feed(data)

    @property
    def _waiting(self) -> bool:
        """Whether a person is being asked. The timeout does not count that time."""
        return self._control.waiting or self._hosted.waiting

    def _emit(self, event: SessionEvent) -> None:
        self._backlog.append(event)
        self._child.wake()

    def _final(self, reader: TurnReader, prompt: Prompt) -> Final:
        ending = Ending(
            self.session_id,
            self._cause,
            missing_tools(reader, self.launch.permissions),
            is_over_budget=self._confined is not None and self._confined.proxy.stopped_at_budget,
            attends=prompt.attends,
            silence_secs=SILENCE_SECS,
        )
        return ending.final(reader, self._child)

    def _send(self, line: Json) -> None:
        self._child.write(wire.encode(line))
        if self.launch.background:
            self._child.wake()  # It may have been all that the turn still waited for.


ClaudeLease = Lease[LiveProcess, Launch, Resume]


def _temporary_folder(launch: Launch, scratch: str) -> Path | None:
    """For the output of background tasks, which then goes with the process. A sandbox has /tmp."""
    return Path(scratch, _TEMPORARY) if launch.background and not launch.sandbox else None
