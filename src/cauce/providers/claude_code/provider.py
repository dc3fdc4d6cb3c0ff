"""The `claude-code` provider."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from cauce.config.files import system_prompt
from cauce.core.errors import ConfigError, StartError
from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    FileSent,
    Final,
    Question,
    RequestWithdrawn,
    StreamEvent,
    Usage,
)
from cauce.core.messages import Message, Part, PreExecutedToolCall, TextPart, ToolCall, flatten
from cauce.core.provider import (
    CompletionRequest,
    CompletionResult,
    Provider,
    ProviderSpec,
    SessionSpec,
    collect,
)
from cauce.core.session import NOBODY, Answer, Session
from cauce.core.settings import WORKTREE
from cauce.core.tools import Tools, ToolSpec
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.providers.claude_code.environment import cli_env, payer
from cauce.providers.claude_code.hosted import cli_name
from cauce.providers.claude_code.installed import check_version, logged_in
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.live import LiveProcess
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.pool import Pool
from cauce.providers.claude_code.session import ClaudeSession, content_blocks
from cauce.providers.claude_code.settings import ClaudeCodeSettings

_REFILL_AFTER_SECS = 0.25


class ClaudeCode(Provider):
    settings_type = ClaudeCodeSettings
    supports_streaming = True
    supports_streaming_tool_events = True

    def __init__(self, spec: ProviderSpec[ClaudeCodeSettings]) -> None:
        self._spec = spec
        self._settings = spec.settings
        self._rules = ToolRules(spec.settings)
        self._system_prompt = system_prompt(spec.settings)
        self._version: str | None = None
        self._pool = Pool(pool := spec.settings.pool)
        self._blanks: list[LiveProcess] = []
        self._refilling: asyncio.Task[None] | None = None
        self.linger_secs = pool.idle_timeout
        self.spares_wanted = min(1 if pool.warm is None else pool.warm, pool.max)

    async def __aenter__(self) -> Self:
        if self._settings.pool.warm:
            self._refill(await self._stateless(CompletionRequest(messages=[])), 0)
        return self

    @property
    def processes(self) -> dict[str, int]:
        return self._pool.counts

    async def start(self) -> str:
        env = cli_env(self._settings, self._spec.boundary, self._spec.environ)
        self._version = self._version or await check_version(self._settings.binary, env)
        return payer(self._settings, env, self._spec.environ)

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self.stream(request))

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """A process for this request alone. The CLI has no setting for `temperature`."""
        theirs = _CallersTools(request.tools)
        process = await self._process_for(await self._stateless(request, theirs))
        content = content_blocks([flatten(request.messages, None)], request.messages)
        try:
            async with aclosing(process.ask(content)) as events:
                async for event in events:
                    if isinstance(event, ApprovalRequest | Question):
                        process.answer(Answer(event.id, False, NOBODY))
                    elif isinstance(event, Final):
                        await process.close()
                        yield theirs.hand_over(event)
                    elif isinstance(event, PreExecutedToolCall) and theirs.claim(event):
                        yield theirs.calls[-1]
                    elif isinstance(event, RequestWithdrawn):
                        if theirs.calls:
                            process.interrupt()
                    elif not isinstance(event, Checkpoint | FileSent) and not theirs.calls:
                        yield event
        finally:
            try:
                await process.close()
            finally:
                self._pool.give_back(process)

    async def check(self) -> str:
        pays = await self.start()
        if "own login" in pays and not await logged_in(self._spec.environ, self._settings.binary):
            raise StartError(
                "Claude Code is not logged in. Run `claude auth login`, or set `api_key_env`."
            )
        return f"version {self._version}. {pays}"

    async def price(self, usage: Usage) -> Usage:
        return usage  # The CLI reports its own cost.

    def open_session(self, spec: SessionSpec) -> Session:
        return ClaudeSession(self._pool, partial(self._launch, spec))

    async def close(self) -> None:
        if self._refilling:
            self._refilling.cancel()
            await asyncio.wait([self._refilling])
        await self._pool.close()

    async def _stateless(self, request: CompletionRequest, tools: Tools | None = None) -> Launch:
        if self._settings.working_dir == WORKTREE:
            raise ConfigError("a worktree needs a conversation. Name a folder.", ("working_dir",))
        folder = Path(self._settings.working_dir or ".")
        launch = await self._launch(SessionSpec(folder, tools if request.tools else None))
        limit = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_tokens)}
        return replace(
            launch,
            persist=False,
            system_prompt=request.system_prompt or launch.system_prompt,
            env=launch.env | limit if request.max_tokens else launch.env,
        )

    async def _process_for(self, launch: Launch) -> LiveProcess:
        """Blank processes are made like the last request's, as the next is probably alike."""
        process = None
        while self._blanks and process is None:
            blank = self._blanks.pop(0)
            if blank.launch == launch and not blank.outdated and self._pool.take(blank):
                process = blank
            else:
                await self._pool.end(blank)
        process = process or await self._pool.start(launch, None)
        if self._settings.pool.warm and not launch.tools:
            self._refill(launch, _REFILL_AFTER_SECS)
        return process

    def _refill(self, launch: Launch, after: float) -> None:
        async def refill() -> None:
            await asyncio.sleep(after)
            with suppress(StartError):  # The next request will say what is wrong.
                while len(self._blanks) < self.spares_wanted and self._pool.has_room:
                    self._blanks.append(blank := await self._pool.start(launch, None))
                    self._pool.give_back(blank)
                    await blank.warm_up()

        if self._refilling is None or self._refilling.done():
            self._refilling = asyncio.create_task(refill())

    async def _launch(self, spec: SessionSpec) -> Launch:
        await self.start()
        hosted = frozenset(cli_name(tool.name) for tool in (spec.tools.specs if spec.tools else []))
        return Launch(
            self._spec.model,
            self._settings,
            Permissions(Judge(self._rules, self._spec.boundary, spec.workdir.resolve()), hosted),
            cli_env(self._settings, self._spec.boundary, self._spec.environ),
            self._system_prompt,
            spec.tools,
        )


class _CallersTools:
    """The tools of a request. The caller runs them, so the first call ends the CLI's turn."""

    def __init__(self, specs: list[ToolSpec]) -> None:
        self.specs = specs
        self.calls: list[ToolCall] = []

    def claim(self, call: PreExecutedToolCall) -> bool:
        if ours := any(call.name == spec.name for spec in self.specs):
            self.calls.append(ToolCall(call.id, call.name, call.arguments))
        return ours

    async def run(self, call: ToolCall) -> AsyncGenerator[RequestWithdrawn, None]:
        yield RequestWithdrawn(call.id)

    def hand_over(self, final: Final) -> Final:
        if not self.calls:
            return final
        parts: list[Part] = [*([TextPart(final.content)] if final.content else []), *self.calls]
        messages = [Message("assistant", parts)]
        return Final(final.content, "tool_calls", final.usage, None, final.metadata, messages)
