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

import msgspec

from cauce.config.files import system_prompt
from cauce.core.environment import secret
from cauce.core.errors import ConfigError
from cauce.core.events import ApprovalRequest, Final, StreamEvent, TextDelta, Usage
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
from cauce.permissions.files import with_home
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.prices import load_prices, priced
from cauce.process.launcher import PlainLauncher
from cauce.process.pool import Pool
from cauce.providers.agent_cli.callers_tools import CallersTools
from cauce.providers.agent_cli.client import Client, Prompt
from cauce.providers.agent_cli.installed import version_of
from cauce.providers.agent_cli.known import Cli
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.lease import Lease
from cauce.providers.agent_cli.memory import Memory
from cauce.providers.agent_cli.notes import project_notes
from cauce.providers.agent_cli.process import CliProcess
from cauce.providers.agent_cli.session import CliSession
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.agent_cli.upstream import PLACEHOLDER, Upstream
from cauce.providers.agent_cli.vendors import VENDORS, Access, Vendor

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
        self.spares_wanted = min(1 if limits.warm is None else limits.warm, limits.max)
        if self.settings.max_turns:
            log.warning("%s ignores `max_turns`. Use `budget` or `timeout`.", self.cli.model)

    @abstractmethod
    def client(self, launch: Launch, scratch: Path) -> Client: ...

    @abstractmethod
    def fitted(self, launch: Launch) -> Launch:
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
                self._access = access = self._find_access()
                if access and self.settings.sandbox and not self._upstream:
                    keys = [access.key or PLACEHOLDER]
                    self._upstream = Upstream(access.url, keys, access.vendor.apis, self.environ)
                await load_prices(self.settings.price)
                self._version = await self.try_out()
        if self._access and self._access.key:
            return f"{self.cli.title} bills the API key in {self._access.vendor.key_variable}."
        if self._access:
            return f"{self.cli.title} uses {self._access.url}, with no key."
        return f"{self.cli.title} is given no key, so it uses any login of its own."

    async def try_out(self) -> str:
        """Returns its version. Raises `StartError` if it will not do."""
        env = self._boundary.outside_env(self.environ)
        return await version_of(self._launcher, self._command[0], env, self.cli.install)

    async def check(self) -> str:
        pays = await self.start()
        return f"{self.cli.about(self._version)}. {pays}" if self._version else pays

    async def price(self, usage: Usage) -> Usage:
        """The proxy sees each request's model, and estimates a price that a budget needs."""
        if self.settings.sandbox:
            return usage
        return await priced(usage, self.model.rpartition("/")[2], self.settings.price)

    async def complete(self, request: CompletionRequest) -> CompletionResult:
        return await collect(self.stream(request))

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """A process for this request alone. It heeds neither `temperature` nor `max_tokens`."""
        theirs = CallersTools(request.tools)
        said: list[str] = []
        images = [image for message in request.messages for image in message.images]
        prompt = Prompt(flatten(request.messages, None), images)
        lease = self._new_lease()
        process = await lease.acquire(await self._launch_for(request, theirs), None)
        try:
            await process.wait_until_ready()
            async with aclosing(process.ask(prompt)) as events:
                async for event in events:
                    if isinstance(event, ApprovalRequest):
                        process.answer(Answer(event.id, False, NOBODY))
                    elif isinstance(event, PreExecutedToolCall) and theirs.claim(event):
                        process.interrupt()
                        yield theirs.calls[-1]
                    elif isinstance(event, Final) and theirs.calls:
                        yield theirs.hand_over(
                            msgspec.structs.replace(event, content="".join(said))
                        )
                    elif isinstance(event, StreamEvent) and not theirs.calls:
                        if isinstance(event, TextDelta):
                            said.append(event.text)
                        yield event
        finally:
            try:
                await lease.close()
            finally:
                lease.release(process)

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

    def _find_access(self) -> Access | None:
        """None if the CLI is to use its own login."""
        settings, vendor = self.settings, self.vendor()
        if vendor is None:
            return None
        is_another_vendors = any(each.key_variable == settings.key_variable for each in VENDORS)
        if settings.key_variable and (settings.base_url or not is_another_vendors):
            vendor = replace(vendor, key_variable=settings.key_variable)
        url = settings.base_url or vendor.url_in({**self.environ, **settings.env})
        if settings.api_key_env == vendor.key_variable:
            return Access(vendor, url, secret(self.environ, vendor.key_variable, "api_key_env"))
        key = self.environ.get(vendor.key_variable, "").strip()
        if key or settings.base_url:
            return Access(vendor, url, key)
        self.require_login(vendor.key_variable)
        return None

    def require_login(self, key_variables: str) -> None:
        """For a CLI that has no key."""
        remedy = f"Put an API key in `.env` as {key_variables}, or name one in `api_key_env`."
        if self.settings.sandbox:
            raise ConfigError(
                f"{self.cli.title}'s login cannot enter a sandbox, where every command could read "
                f"it. {remedy}",
                ("sandbox",),
            )
        if not with_home(f"~/{self.cli.login}", self.environ).is_file():
            raise ConfigError(f"{self.cli.title} has no key and no login. {remedy}")

    async def _launch_for(self, request: CompletionRequest, theirs: CallersTools) -> Launch:
        if self.settings.working_dir == WORKTREE:
            raise ConfigError("a worktree needs a conversation. Name a folder.", ("working_dir",))
        spec = SessionSpec(Path(self.settings.working_dir or "."), theirs)
        return await self._launch(spec, request.system_prompt)

    async def _launch(self, spec: SessionSpec, instructions: str | None = None) -> Launch:
        if self.settings.sandbox and spec.sandbox is None:
            raise ConfigError("a sandbox needs a conversation, as in `cauce.serve`.", ("sandbox",))
        await self.start()
        return self.fitted(await self._launch_in(spec, instructions))

    async def _launch_in(self, spec: SessionSpec, instructions: str | None) -> Launch:
        workdir = spec.workdir.resolve()
        judge = Judge.within(
            spec.sandbox, self.rules, self._boundary, workdir, self.environ, spec.switch
        )
        texts = [instructions or self._system_prompt]
        if self.settings.working_dir:
            texts += await asyncio.to_thread(self._project_notes, spec, workdir)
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

    def _project_notes(self, spec: SessionSpec, workdir: Path) -> list[str]:
        def may_read(file: Path) -> bool:
            is_in_sight = spec.sandbox is None or spec.sandbox.can_read(file)
            return is_in_sight and not self._boundary.protects(file)

        return project_notes(workdir, self.notes, may_read)
