"""Reloads of a service or a worker: one at a time, each whole or not at all, and each reported."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from cauce.app.change import Change, ReloadReport, Reread
from cauce.app.roster import Roster
from cauce.app.setup import read_config
from cauce.config import imports
from cauce.config.load import Config, secret_names
from cauce.config.secrets import configured_secrets
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.output.fences import literal
from cauce.output.scanner import Scanner
from cauce.tasks import Tasks

log = logging.getLogger(__name__)

Apply = Callable[[Config, Change], Awaitable[None]]
"""Gets everything ready, and commits the change."""

_KEPT = "The config was not reloaded, and the old one stays."


def read_again(path: Path, change: Change) -> Config:
    return read_config(path)


class Reloads:
    """Holds the config in force. The service or the worker owns it."""

    def __init__(
        self, config: Config, scanner: Scanner, roster: Roster, reread: Reread, apply: Apply
    ) -> None:
        self.config = config
        self._path = config.path and config.folder / config.path.name
        self._scanner = scanner
        self._roster = roster
        self._reread = reread
        self._apply = apply
        self._cluster: object = None
        """What the link to NATS was made from."""
        self._one_at_a_time = asyncio.Lock()
        self._tasks = Tasks()
        self._is_closed = False

    async def start(self) -> None:
        change = Change(is_start=True)
        async with self._one_at_a_time, change.undo:
            await self._put_in_force(self.config, change)

    async def reload(self) -> ReloadReport:
        """Raises a masked `CauceError` if the old config stays. Cancelling ends only the wait."""
        change = Change()
        if not self._is_closed:
            # Without the caller's context, what it starts is not logged as part of some turn.
            task = contextvars.Context().run(self._tasks.spawn, self._try_reload(change))
            await asyncio.wait([task])
            if not task.cancelled() and (error := task.result()):
                raise error
        if not change.is_committed:
            log.warning("the config was not reloaded, as cauce is ending")
            raise StartError("cauce is ending. Its next start reads the config.")
        return change.report.masked(self._scanner.mask)

    async def reload_for_a_room(self) -> str:
        """For `/reload`. Returns the report or the refusal, as Markdown."""
        try:
            return (await self.reload()).markdown
        except CauceError as error:
            return f"⚠ {_KEPT}\n\n{literal(str(error))}"

    async def go_back_to(self, old: Config, change: Change) -> None:
        """For a committed `change` under which no channel listens. Raises once `old` is in force.

        If `old` cannot start any more, as when its token is revoked, `change` stands.
        """
        way_back = Change()
        try:
            async with way_back.undo:
                await self._put_in_force(old, way_back)
        except CauceError as error:
            change.warn(f"The earlier config cannot start either: {error}")
            return
        change.is_committed = False
        for step in change.after_going_back:
            step()
        problems = ["No channel could listen under the new one.", *change.report.warnings]
        raise StartError(" ".join(problems))

    async def close(self) -> None:
        """A reload that is under way is undone, and no later one is begun."""
        self._is_closed = True
        await self._tasks.close()

    async def _try_reload(self, change: Change) -> CauceError | None:
        try:
            async with self._one_at_a_time, change.undo:
                await self._put_in_force(self._read(change), change)
        except CauceError as error:
            log.error("%s %s", _KEPT, error)
            kind = ConfigError if isinstance(error, ConfigError) else StartError
            return kind(self._scanner.mask(str(error)))
        except Exception:
            log.exception("a reload failed")
            return StartError("cauce hit a bug, which its log shows.")
        finally:
            if change.is_committed:
                change.report.write_to_log()
        return None

    def _read(self, change: Change) -> Config:
        if self._path is None:
            raise ConfigError("cauce was started without a config file. Write one, and restart.")
        old, config = self.config, self._reread(self._path, change)
        # At once, since an error may quote one of them. Masking too much does no harm.
        self._scanner.add_secrets(configured_secrets(config))
        self._keep_what_cannot_change(config, change.report)
        change.undo.callback(imports.forget_changed_modules())
        for module in imports.changed_libraries(config.functions):
            change.report.needs_restart.append(f"the module {module}")
        for name, value in config.overridden.items():
            if old.overridden.get(name) != value:
                change.warn(f"{name} of the `.env` is not used, as cauce was started with its own")
        return config

    async def _put_in_force(self, config: Config, change: Change) -> None:
        old, patterns = self.config.settings, config.settings.output.patterns
        with config.blame("output", "patterns"):
            Scanner((), patterns)
        if patterns != old.output.patterns:
            change.report.applied.append("output.patterns: changed")
        if config.settings.output.secrets_env != old.output.secrets_env:
            change.report.applied.append("output.secrets_env: changed")
        for key in ("log_format", "shutdown_grace"):
            if getattr(config.settings, key) != getattr(old, key):
                change.report.applied.append(f"{key}: changed")
        had_link = self._roster.nats is not None

        def commit() -> None:
            self.config = config
            self._scanner.add_secrets(configured_secrets(config))  # A module may have set some.
            self._scanner.set_patterns(patterns)
            if not had_link:
                self._cluster = _link_of(config)

        change.on_commit(commit)
        await self._apply(config, change)

    def _keep_what_cannot_change(self, config: Config, report: ReloadReport) -> None:
        old, settings = self.config, config.settings
        if config.state_dir != old.state_dir:
            report.needs_restart.append("state_dir")
            config.state_dir = old.state_dir
        if settings.monitoring != old.settings.monitoring and not self._roster.worker_dir:
            report.needs_restart.append("monitoring")
            settings = msgspec.structs.replace(settings, monitoring=old.settings.monitoring)
        if self._roster.nats and _link_of(config) != self._cluster:
            report.needs_restart.append("cluster")
            settings = msgspec.structs.replace(settings, cluster=old.settings.cluster)
        config.settings = settings


def _link_of(config: Config) -> object:
    """All that the link to NATS is made from. `capacity` is not, as it can change at a reload."""
    if (cluster := config.settings.cluster) is None:
        return None
    secrets = [config.environ.get(name) for name in secret_names(cluster)]
    return msgspec.structs.replace(cluster, capacity=1), secrets
