"""The `claude-code` provider."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from cauce.config.files import system_prompt
from cauce.core.errors import ConfigError, StartError
from cauce.core.events import (
    ApprovalRequest,
    Final,
    Question,
    RequestWithdrawn,
    StreamEvent,
    Usage,
)
from cauce.core.messages import PreExecutedToolCall, flatten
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
from cauce.core.tools import Tools
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.prices import load_prices
from cauce.process.launcher import PlainLauncher
from cauce.process.pool import Pool
from cauce.providers.claude_code.environment import cli_env, payer
from cauce.providers.claude_code.history import content_blocks
from cauce.providers.claude_code.hosted import cli_name
from cauce.providers.claude_code.installed import can_add_hooks, check_version, logged_in
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.lease import Lease
from cauce.providers.claude_code.live import LiveProcess
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.session import ClaudeSession
from cauce.providers.claude_code.settings import ClaudeCodeSettings
from cauce.providers.claude_code.stateless import CallersTools, RequestLeases
from cauce.providers.claude_code.upstream import Upstream

log = logging.getLogger(__name__)


class ClaudeCode(Provider):
    """Runs the user's own `claude` program. Whoever built it owns it, and closes it."""

    settings_type = ClaudeCodeSettings
    supports_streaming = True
    supports_streaming_tool_events = True
    supports_sandbox = True
    supports_undo = True
    supports_modes = True

    def __init__(self, spec: ProviderSpec[ClaudeCodeSettings]) -> None:
        self._model = spec.model
        self._settings = spec.settings
        self._boundary = spec.boundary
        self._environ = spec.environ
        self._launcher = spec.launcher or PlainLauncher()
        self._rules = ToolRules(spec.settings)
        self._system_prompt = system_prompt(spec.settings)
        self._version: str | None = None
        self._upstream: Upstream | None = None
        if spec.settings.base_url and not spec.settings.sandbox:
            log.warning("without `sandbox`, claude-code ignores `base_url`")
        limits = spec.settings.pool
        self._pool: Pool[LiveProcess] = Pool(limits.max, limits.idle_timeout)
        self.linger_secs = limits.idle_timeout
        self.spares_wanted = min(1 if limits.warm is None else limits.warm, limits.max)
        self._requests = RequestLeases(self._pool, min(limits.warm or 0, limits.max))

    async def __aenter__(self) -> Self:
        if self._settings.pool.warm:
            self._requests.expect(await self._launch_for(CompletionRequest(messages=[])))
        return self

    @property
    def processes(self) -> dict[str, int]:
        return self._pool.counts

    async def start(self) -> str:
        env = cli_env(self._settings, self._boundary, self._environ)
        if self._version is None:
            outside = self._boundary.outside_env(self._environ) if self._settings.sandbox else env
            self._version = await check_version(self._launcher, self._settings.binary, outside)
        if self._settings.sandbox and self._upstream is None:
            self._upstream = Upstream(self._settings, env, self._environ)
            await load_prices(self._settings.price)
        return payer(self._settings, env, self._environ)

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self.stream(request))

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """A process for this request alone. The CLI has no setting for `temperature`."""
        theirs = CallersTools(request.tools)
        launch = await self._launch_for(request, theirs)
        content = content_blocks([flatten(request.messages, None)], request.messages)
        async with (
            self._requests.process(launch) as process,
            aclosing(process.ask(content)) as events,
        ):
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
                elif isinstance(event, StreamEvent) and not theirs.calls:
                    yield event

    async def check(self) -> str:
        pays = await self.start()
        if "own login" in pays and not await logged_in(
            self._environ, self._settings.binary, self._launcher
        ):
            raise StartError(
                "Claude Code is not logged in. Run `claude auth login`, or set `api_key_env`."
            )
        return f"version {self._version}. {pays}"

    async def price(self, usage: Usage) -> Usage:
        return usage  # The CLI reports its own cost.

    def open_session(self, spec: SessionSpec) -> Session:
        return ClaudeSession(Lease(self._pool), partial(self._launch, spec), spec.switch)

    async def close(self) -> None:
        await self._requests.close()
        await self._pool.close()
        if self._upstream:
            await self._upstream.connections.close()

    async def _launch_for(self, request: CompletionRequest, tools: Tools | None = None) -> Launch:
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

    async def _launch(self, spec: SessionSpec) -> Launch:
        if self._settings.sandbox and spec.sandbox is None:
            raise ConfigError("a sandbox needs a conversation, as in `cauce.serve`.", ("sandbox",))
        await self.start()
        workdir = spec.workdir.resolve()
        judge = Judge.within(
            spec.sandbox, self._rules, self._boundary, workdir, self._environ, spec.switch
        )
        hosted = spec.tools.specs if spec.tools else []
        return Launch(
            self._launcher,
            self._model,
            self._settings,
            Permissions(judge, frozenset(cli_name(tool.name) for tool in hosted)),
            cli_env(self._settings, self._boundary, self._environ),
            self._system_prompt,
            spec.tools,
            sandbox=spec.sandbox,
            upstream=self._upstream,
            can_add_hooks=can_add_hooks(self._version or "0"),
            steering=spec.steering,
        )
