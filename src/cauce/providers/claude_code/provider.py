"""The `claude-code` provider."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from cauce.config.files import system_prompt
from cauce.core.errors import CauceError, StartError
from cauce.core.events import (
    ApprovalRequest,
    Final,
    Question,
    RequestWithdrawn,
    StreamEvent,
    Usage,
)
from cauce.core.messages import PreExecutedToolCall, flatten
from cauce.core.processes import Sandbox
from cauce.core.provider import (
    CompletionRequest,
    CompletionResult,
    Provider,
    ProviderSpec,
    SessionSpec,
    collect,
)
from cauce.core.session import (
    NOBODY,
    Adopted,
    Answer,
    OwnCommand,
    PastTurn,
    Session,
    TerminalSession,
)
from cauce.core.tools import Tools
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.prices import load_prices
from cauce.process.launcher import PlainLauncher
from cauce.process.pool import Pool
from cauce.providers.agent_cli.callers_tools import CallersTools
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.agent_cli.notes import project_folders
from cauce.providers.agent_cli.settings import folder_for_a_request, require_sandbox
from cauce.providers.claude_code import history, transcripts
from cauce.providers.claude_code.environment import cli_env, config_folder, payer, with_attachments
from cauce.providers.claude_code.hosted import cli_name
from cauce.providers.claude_code.installed import (
    can_add_hooks,
    can_have_tasks,
    check_user_setup,
    check_version,
    logged_in,
)
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.lines import Prompt, content_blocks
from cauce.providers.claude_code.live import LiveProcess
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.session import ClaudeSession
from cauce.providers.claude_code.settings import ClaudeCodeSettings
from cauce.providers.claude_code.stateless import RequestLeases
from cauce.providers.claude_code.upstream import ClaudeUpstream
from cauce.providers.claude_code.user_setup import UserSetup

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
        self._can_have_tasks = False
        self._upstream: ClaudeUpstream | None = None
        if spec.settings.base_url and not spec.settings.sandbox:
            log.warning("without `sandbox`, claude-code ignores `base_url`")
        limits = spec.settings.pool
        self._pool: Pool[LiveProcess] = Pool(limits.max, limits.idle_timeout)
        self.linger_secs = limits.idle_timeout
        self.spares_wanted = limits.spares_wanted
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
        if self._settings.user_setup:
            check_user_setup(self._version)
        self._can_have_tasks = can_have_tasks(self._version, self._settings.background is True)
        if self._settings.sandbox and self._upstream is None:
            self._upstream = ClaudeUpstream(self._settings, env, self._environ)
            await load_prices(self._settings.price)
        return payer(self._settings, env, self._environ)

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self.stream(request))

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """A process for this request alone. The CLI has no setting for `temperature`."""
        callers_tools = CallersTools(request.tools)
        launch = await self._launch_for(request, callers_tools)
        images = [image for message in request.messages for image in message.images]
        content = content_blocks(images, flatten(request.messages, None))
        async with (
            self._requests.process(launch) as process,
            aclosing(process.ask(Prompt(content))) as events,
        ):
            async for event in events:
                if isinstance(event, ApprovalRequest | Question):
                    process.answer(Answer(event.id, False, NOBODY))
                elif isinstance(event, Final):
                    await process.close()
                    yield callers_tools.hand_over(event)
                elif isinstance(event, PreExecutedToolCall) and callers_tools.claim(event):
                    yield callers_tools.calls[-1]
                elif isinstance(event, RequestWithdrawn):
                    if callers_tools.calls:
                        process.interrupt()
                elif isinstance(event, StreamEvent) and not callers_tools.calls:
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
        return ClaudeSession(
            Lease(self._pool, LiveProcess.start), partial(self._launch, spec), spec
        )

    async def own_commands(self, folder: Path) -> list[OwnCommand]:
        setup = self._setup_in(folder.resolve(), None)
        commands = await asyncio.to_thread(setup.commands) if setup else []
        return [OwnCommand(each.name, each.description) for each in commands]

    async def terminal_sessions(self, project: Path, most: int) -> list[TerminalSession]:
        folder = config_folder(self._own_environ)
        return await asyncio.to_thread(transcripts.terminal_sessions, folder, project, most)

    async def adopt(self, session: TerminalSession) -> Adopted:
        if not (messages := await asyncio.to_thread(transcripts.conversation, session)):
            raise CauceError("Nothing was said in that session, or it is gone.")
        turn = PastTurn(uuid.uuid4().hex, messages)
        return Adopted(
            turn, history.adopted(turn.id, history.Resume(session.id, file=str(session.path)))
        )

    async def close(self) -> None:
        await self._requests.close()
        await self._pool.close()
        if self._upstream:
            await self._upstream.connections.close()

    @property
    def _own_environ(self) -> dict[str, str]:
        """The agent's `env` may name another folder for the CLI."""
        return {**self._environ, **self._settings.env}

    def _setup_in(self, workdir: Path, sandbox: Sandbox | None) -> UserSetup | None:
        if not self._settings.user_setup:
            return None
        repository = project_folders(workdir)[-1]

        def may_read(path: Path) -> bool:
            """A copy is read unasked, so none is made of what a tool could not read so."""
            if self._boundary.protects(path):
                return False
            if not path.is_relative_to(repository):
                return True
            is_guarded = self._rules.has_narrower_rule("Read", path, workdir)
            return not is_guarded and (sandbox is None or sandbox.can_read(path))

        return UserSetup.of(self._own_environ, workdir, may_read)

    async def _launch_for(self, request: CompletionRequest, tools: Tools | None = None) -> Launch:
        folder = folder_for_a_request(self._settings)
        launch = await self._launch(SessionSpec(folder, tools if request.tools else None))
        limit = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(request.max_tokens)}
        return replace(
            launch,
            persist=False,
            system_prompt=request.system_prompt or launch.system_prompt,
            env=launch.env | limit if request.max_tokens else launch.env,
        )

    async def _launch(self, spec: SessionSpec) -> Launch:
        require_sandbox(self._settings, spec.sandbox)
        await self.start()
        workdir = spec.workdir.resolve()
        judge = Judge.within(
            spec.sandbox, self._rules, self._boundary, workdir, self._environ, spec.switch
        )
        hosted = spec.tools.specs if spec.tools else []
        setup = self._setup_in(workdir, spec.sandbox)
        env = cli_env(self._settings, self._boundary, self._environ)
        return Launch(
            self._launcher,
            self._model,
            self._settings,
            Permissions(judge, frozenset(cli_name(tool.name) for tool in hosted)),
            with_attachments(env) if setup else env,
            self._system_prompt,
            spec.tools,
            sandbox=spec.sandbox,
            upstream=self._upstream,
            can_add_hooks=can_add_hooks(self._version or "0"),
            can_have_tasks=self._can_have_tasks,
            steering=spec.steering,
            setup=setup,
        )
