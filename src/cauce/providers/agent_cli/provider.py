"""What the providers for Codex and for ACP agents have in common."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cauce.config.files import system_prompt
from cauce.core.events import StreamEvent, Usage
from cauce.core.provider import (
    CompletionRequest,
    CompletionResult,
    Provider,
    ProviderSpec,
    SessionSpec,
    collect,
)
from cauce.core.session import Session
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.prices import load_prices, priced
from cauce.process.launcher import PlainLauncher
from cauce.process.pool import Pool
from cauce.providers.agent_cli.access import Access, find_access
from cauce.providers.agent_cli.callers_tools import CallersTools
from cauce.providers.agent_cli.client import Client
from cauce.providers.agent_cli.installed import version_of
from cauce.providers.agent_cli.known import Cli
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.agent_cli.memory import Memory
from cauce.providers.agent_cli.notes import project_notes, readable_within
from cauce.providers.agent_cli.process import CliProcess
from cauce.providers.agent_cli.session import CliSession
from cauce.providers.agent_cli.settings import CliSettings, folder_for_a_request, require_sandbox
from cauce.providers.agent_cli.stateless import answer_once
from cauce.providers.agent_cli.upstream import PLACEHOLDER, Upstream
from cauce.providers.agent_cli.vendors import Vendor

log = logging.getLogger(__name__)


class CliProvider(Provider):
    """Runs the user's own copy of a CLI. Whoever built it owns it, and closes it."""

    supports_streaming = True
    supports_streaming_tool_events = True
    supports_sandbox = True
    supports_undo = True
    supports_modes = True
    wants_native_tools = True
    cli: Cli
    notes: tuple[str, ...] = ()
    """The repository's files of instructions that the CLI does not load as cauce runs it."""

    def __init__(self, spec: ProviderSpec[Any], command: list[str]) -> None:
        self.settings: CliSettings = spec.settings
        self.model = spec.model
        self.environ = spec.environ
        self.rules = ToolRules(spec.settings)
        self._command = command
        self._boundary = spec.boundary
        self._launcher = spec.launcher or PlainLauncher()
        self._system_prompt = system_prompt(spec.settings)
        self._access: Access | None = None
        self._upstream: Upstream | None = None
        self._version: str | None = None
        self._starting = asyncio.Lock()
        limits = self.settings.pool
        self._pool: Pool[CliProcess] = Pool(limits.max, limits.idle_timeout)
        self.linger_secs = limits.idle_timeout
        self.spares_wanted = limits.spares_wanted
        if self.settings.max_turns:
            log.warning("%s ignores `max_turns`. Use `budget` or `timeout`.", self.cli.model)

    @abstractmethod
    def client(self, launch: Launch, scratch: Path) -> Client: ...

    @abstractmethod
    def fit_to_rules(self, launch: Launch) -> Launch:
        """Decides which of cauce's tools it is offered, and how it is held to the rules."""

    def vendor(self) -> Vendor | None:
        """Whose API it uses. None if only the CLI's own login can tell."""
        return self.cli.vendors[0]

    @property
    def processes(self) -> dict[str, int]:
        return self._pool.counts

    async def start(self) -> str:
        async with self._starting:
            if self._version is None:
                access = find_access(self.cli, self.vendor(), self.settings, self.environ)
                self._access = access
                if access and self.settings.sandbox and not self._upstream:
                    keys = [access.key or PLACEHOLDER]
                    self._upstream = Upstream(access.url, keys, access.vendor.apis, self.environ)
                await load_prices(self.settings.price)
                self._version = await self.probe()
        if self._access and self._access.key:
            return f"{self.cli.title} bills the API key in {self._access.vendor.key_variable}."
        if self._access:
            return f"{self.cli.title} uses {self._access.url}, with no key."
        return f"{self.cli.title} is given no key, so it uses any login of its own."

    async def probe(self) -> str:
        """Returns its version. Raises `StartError` if it will not do."""
        env = self._boundary.outside_env(self.environ)
        return await version_of(self._launcher, self._command[0], env, self.cli.install)

    async def check(self) -> str:
        pays = await self.start()
        return f"{self.cli.about(self._version)}. {pays}" if self._version else pays

    async def price(self, usage: Usage) -> Usage:
        """The proxy sees each request's model, and estimates a price that a budget needs."""
        if self.settings.sandbox and self.vendor():
            return usage
        return await priced(usage, self.model.rpartition("/")[2], self.settings.price)

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self.stream(request))

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """A process for this request alone. It heeds neither `temperature` nor `max_tokens`."""
        callers_tools = CallersTools(request.tools)
        launch = await self._launch_for(request, callers_tools)
        async with self._new_lease().for_one_request(launch) as process:
            await process.wait_until_ready()
            async with aclosing(answer_once(process, request, callers_tools)) as events:
                async for event in events:
                    yield event

    def open_session(self, spec: SessionSpec) -> Session:
        return CliSession(self._new_lease(), partial(self._launch, spec), Memory(self.cli.model))

    async def close(self) -> None:
        await self._pool.close()
        if self._upstream:
            await self._upstream.connections.close()

    async def started_once(self, folder: Path) -> None:
        """Start a process in `folder`, outside any sandbox, and end it with no message sent."""
        launch = await self._launch_in(SessionSpec(folder), None)
        env = self._boundary.outside_env(self.environ)
        process = await CliProcess.start(self.client, replace(launch, env=env), None)
        try:
            await process.wait_until_ready()
        finally:
            await process.close()

    def _new_lease(self) -> Lease[CliProcess, Launch, str]:
        return Lease(self._pool, partial(CliProcess.start, self.client))

    async def _launch_for(self, request: CompletionRequest, callers_tools: CallersTools) -> Launch:
        spec = SessionSpec(folder_for_a_request(self.settings), callers_tools)
        return await self._launch(spec, request.system_prompt)

    async def _launch(self, spec: SessionSpec, instructions: str | None = None) -> Launch:
        require_sandbox(self.settings, spec.sandbox)
        await self.start()
        return self.fit_to_rules(await self._launch_in(spec, instructions))

    async def _launch_in(self, spec: SessionSpec, instructions: str | None) -> Launch:
        workdir = spec.workdir.resolve()
        judge = Judge.within(
            spec.sandbox, self.rules, self._boundary, workdir, self.environ, spec.switch
        )
        texts = [instructions or self._system_prompt]
        if self.settings.working_dir:
            may_read = readable_within(spec.sandbox, self._boundary)
            texts += await asyncio.to_thread(project_notes, workdir, self.notes, may_read)
        return Launch(
            cli=self.cli,
            command=self._command,
            model=self.model,
            settings=self.settings,
            launcher=self._launcher,
            session=spec,
            judge=judge,
            env=self._boundary.command_env(self.settings, self.environ),
            access=self._access,
            upstream=self._upstream,
            instructions="\n\n".join(filter(None, texts)),
            offered=list(spec.tools.specs) if spec.tools else [],
        )
