"""A live process of Codex or of an ACP agent, which takes one message at a time."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Self

from cauce.core.errors import StartError
from cauce.core.events import SessionEvent
from cauce.core.processes import AgentCli, Child, pausing_for
from cauce.core.session import Answer
from cauce.process.deadline import TurnInterrupted
from cauce.providers.agent_cli.api_proxy import OVER_BUDGET, ApiProxy
from cauce.providers.agent_cli.client import Client, Prompt
from cauce.providers.agent_cli.installed import start_cli
from cauce.providers.agent_cli.launch import BLANK, Launch
from cauce.providers.agent_cli.meter import Meter
from cauce.providers.agent_cli.rpc import Connection, Exited, RpcError
from cauce.providers.agent_cli.tool_server import ToolServer
from cauce.providers.agent_cli.turn import Ending, LiveTurn
from cauce.providers.http.failure import Failure
from cauce.waiting import cancel_all, wait_for

READY_SECS = 90.0
SILENCE_SECS = 360.0
"""Codex sits out a stalled stream for 300 s before it tries again."""
CANCEL_GRACE_SECS = 1.0
MAX_API_FAILURES = 4
"""In a row. OpenCode would try again without end."""

MakeClient = Callable[[Launch, Path], Client]


class CliProcess:
    """One process and the CLI's session in it. The provider's `Pool` owns it."""

    holds_work = False

    def __init__(
        self,
        client: Client,
        resume: str | None,
        child: Child,
        proxy: ApiProxy | None,
        parts: AsyncExitStack,
    ) -> None:
        self.session_id = resume
        self.blank = resume is None
        """It holds nobody's history, and has been sent no message."""
        self._client = client
        self._launch = client.launch
        self._child = child
        self._proxy = proxy
        self._parts = parts
        self._opening: asyncio.Task[StartError | None] | None = None
        self._has_ended = False
        self._closing = asyncio.Lock()
        self._failures = 0
        if proxy:
            proxy.on_answer = self._note_answer
            proxy.must_wait = self._holds_requests

    @classmethod
    async def start(cls, make_client: MakeClient, launch: Launch, resume: str | None) -> Self:
        async with AsyncExitStack() as parts:
            scratch = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="cauce-")))
            client = make_client(launch, scratch)
            parts.push_async_callback(client.tasks.close)
            tools = ToolServer(launch, client.run_tool)
            parts.push_async_callback(tools.close)
            await tools.start(scratch)
            (scratch / BLANK).mkdir()
            program = await asyncio.to_thread(client.program)
            launcher, proxy = launch.launcher, None
            if launch.session.sandbox:
                if launch.upstream:
                    proxy = ApiProxy(launch.upstream, may_always_search=False)
                    parts.push_async_callback(proxy.close)
                cli = AgentCli(
                    binary=program.argv[0],
                    prompts=scratch,
                    env=program.env,
                    api=proxy.service if proxy else None,
                    scripts=_files_among(launch.command[1:]),
                    read_only=launch.workdir if launch.is_read_only else None,
                    covered=dict.fromkeys(program.hidden, scratch / BLANK),
                )
                launcher = launch.session.sandbox.for_agent_cli(cli)
            env, remedy = launch.env | program.env, launch.cli.install
            child = await start_cli(launcher, program.argv, launch.workdir, env, remedy, sweep=True)
            client.rpc = Connection(child, client)
            parts.push_async_callback(client.rpc.close)
            parts.push_async_callback(child.end)
            return cls(client, resume, child, proxy, parts.pop_all())

    @property
    def alive(self) -> bool:
        return not self._has_ended and self._client.rpc.is_open and self._child.exit_code is None

    @property
    def is_planning(self) -> bool:
        return self._launch.mode.planning

    @property
    def holds_too_much(self) -> bool:
        """It was given a message that its turn has not taken in."""
        return bool(self._client.joining)

    def suits(self, launch: Launch, resume: str | None) -> bool:
        right_session = self.session_id == resume if resume else self.blank
        return right_session and self.alive and self._launch == launch

    def note_in_use(self, is_in_use: bool) -> None:
        """It never ends itself, so this changes nothing."""

    def initialize(self) -> None:
        self._opening = self._opening or self._client.tasks.spawn(self._open())

    async def wait_until_ready(self) -> None:
        """Raises `StartError`."""
        self.initialize()
        assert self._opening
        await asyncio.wait([self._opening])
        error = self._exited() if self._opening.cancelled() else self._opening.result()
        if error:
            await self.close()
            raise error

    async def ask(
        self, prompt: Prompt, allowance: float | None = None
    ) -> AsyncGenerator[SessionEvent, None]:
        """Events ending in a `Final`. Unless the turn ends in good order, so does the process.

        That also ends a command that is still running, which no CLI can be relied on to do.
        """
        launch = self._launch
        meter = Meter(
            launch.settings.price, launch.access.url if launch.access else None, allowance
        )
        self._client.turn = turn = LiveTurn(meter, launch.settings.timeout)
        self._client.api_failure, self.blank = None, False
        self._failures = 0
        ending = Ending("cancelled")

        async def see_through() -> None:
            nonlocal ending
            ending = await self._see_through(turn, prompt)

        try:
            async with aclosing(turn.events_of(see_through())) as events:
                async for event in events:
                    yield event
        finally:
            self._client.turn = None
            if ending.reason != "stop" or turn.open_calls or self.holds_too_much:
                await self.close()
        yield turn.final(ending)

    def answer(self, answer: Answer) -> None:
        if turn := self._client.turn:
            turn.answer(answer)

    def interrupt(self) -> None:
        if turn := self._client.turn:
            turn.cut_short(Ending("cancelled"))

    async def close(self) -> None:
        async with self._closing:
            self._has_ended = True
            await self._parts.aclose()

    async def _open(self) -> StartError | None:
        title = self._launch.cli.title
        try:
            self.session_id = await wait_for(self._client.open(self.session_id), READY_SECS)
        except StartError as error:
            return error
        except RpcError as error:
            return StartError(f"{title} did not start: {error}")
        except TimeoutError:
            return StartError(
                f"{title} did not start in {READY_SECS:g} s. {self._child.stderr_tail}"
            )
        except Exited:
            return self._exited()
        return None

    async def _see_through(self, turn: LiveTurn, prompt: Prompt) -> Ending:
        client, session = self._client, self._launch.session
        if self._proxy:
            self._proxy.begin_turn(turn.meter)
        prompting = asyncio.create_task(self._prompt(turn, prompt))
        try:
            with (
                turn.deadline,
                pausing_for(session.sandbox, turn.deadline),
                session.steering.waking(client.hand_over_steering),
            ):
                await turn.deadline.within(self._watch(turn, prompting))
        except TurnInterrupted as interruption:
            turn.cut_short(Ending(interruption.reason))
        finally:
            if turn.cut:
                client.cancel()  # So that its session records the stop.
                await asyncio.wait([prompting], timeout=CANCEL_GRACE_SECS)
            await cancel_all([prompting])
            if self._proxy:
                await self._proxy.end_turn()
                self._take_usage(turn)
        ending = turn.cut or prompting.result()
        if ending.reason == "stop" and self._proxy and self._proxy.ran_out:
            return Ending("max_tokens")  # The ACP agents do not say so.
        return ending

    async def _prompt(self, turn: LiveTurn, prompt: Prompt) -> Ending:
        try:
            return await self._client.prompt(turn, prompt)
        except RpcError as error:
            return self._client.failed(str(error), error.code if 400 <= error.code < 600 else 0)
        except Exited:
            return Ending("error", str(self._exited()), "down")

    async def _watch(self, turn: LiveTurn, prompting: asyncio.Task[Ending]) -> None:
        """Wait for the CLI's end of the turn. Silence is expected only while a call is open."""
        while not prompting.done():
            heard, had_call = self._client.rpc.heard, bool(turn.open_calls)
            await asyncio.wait([prompting], timeout=SILENCE_SECS)
            if not (prompting.done() or had_call or self._client.rpc.heard > heard):
                error = f"{self._launch.cli.title} was silent for {SILENCE_SECS:g} s. Try again."
                turn.cut_short(Ending("error", error, "down"))

    def _holds_requests(self) -> bool:
        """The proxy passes no request on while a person is asked, or once the turn is cut short.

        Codex waits only seconds for a call, and would then go on without the person's answer. Any
        CLI keeps asking its model until it has heard that its turn is over.
        """
        turn, sandbox = self._client.turn, self._launch.session.sandbox
        if turn and (turn.is_asking or turn.cut):
            return True
        return bool(sandbox and sandbox.is_asking)

    def _note_answer(self, failure: Failure | None) -> None:
        if (turn := self._client.turn) is None or self._proxy is None:
            return
        self._take_usage(turn)
        self._client.api_failure = failure
        if failure:
            self._failures += 1
            self._client.broken_answers += 1
        else:
            self._failures = 0
        if self._proxy.stopped_at_budget:
            turn.cut_short(Ending("error", OVER_BUDGET))
        elif failure and self._failures >= MAX_API_FAILURES:
            turn.cut_short(self._client.api_failed(failure))

    def _take_usage(self, turn: LiveTurn) -> None:
        for usage in self._proxy.take_usage() if self._proxy else []:
            turn.note(usage)

    def _exited(self) -> StartError:
        said = self._child.stderr_tail or "Try again."
        return StartError(f"{self._launch.cli.title} exited before it had answered. {said}")


def _files_among(arguments: list[str]) -> tuple[Path, ...]:
    return tuple(Path(each) for each in arguments if each.startswith("/") and Path(each).is_file())
