"""A config on its way in. Whatever can fail is done first, and only then does any of it apply."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cauce.config.load import Config
from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.output.fences import literal

log = logging.getLogger(__name__)


@dataclass
class ReloadReport:
    """What a reload has done, in short sentences with no secret in them."""

    applied: list[str] = field(default_factory=list)
    needs_restart: list[str] = field(default_factory=list)
    """The keys and modules that have changed, and go on as they were until a restart."""
    warnings: list[str] = field(default_factory=list)

    def masked(self, mask: Callable[[str], str]) -> "ReloadReport":
        parts = (self.applied, self.needs_restart, self.warnings)
        return ReloadReport(*([mask(line) for line in lines] for lines in parts))

    def write_to_log(self) -> None:
        """The warnings are there already."""
        if self.needs_restart:
            log.warning("needs a restart: %s", ", ".join(self.needs_restart))
        log.info("reloaded: %s", "; ".join(self.applied) or "nothing has changed that applies now")

    @property
    def markdown(self) -> str:
        lines = ["Reloaded." if self.applied else "Reloaded. Nothing has changed that applies now."]
        if self.applied:
            lines.append("\n".join(f"- {literal(each)}" for each in self.applied))
        if self.needs_restart:
            lines.append(f"⚠ Needs a restart: {literal(', '.join(self.needs_restart))}.")
        lines += [f"⚠ {literal(each)}" for each in self.warnings]
        return "\n\n".join(lines)


class Change:
    """One start or reload. Each part of the service adds what it has got ready."""

    def __init__(self, is_start: bool = False) -> None:
        self.is_start = is_start
        self.is_committed = False
        self.report = ReloadReport()
        self.undo = AsyncExitStack()
        """Takes back what was got ready, if a later part fails."""
        self.after_going_back: list[Callable[[], object]] = []
        """What puts the process back, if the earlier config returns after the commit."""
        self._steps: list[Callable[[], object]] = []

    def warn(self, warning: str) -> None:
        log.warning("%s", warning)
        self.report.warnings.append(warning)

    def leave_out(self, error: CauceError) -> None:
        if (warning := f"Still left out: {error}") not in self.report.warnings:
            log.error("%s", error)
            self.report.warnings.append(warning)

    @contextmanager
    def blame(self, config: Config, *path: str | int) -> Iterator[None]:
        """At a reload, give file and line to a failure to start. A `ConfigError` has its own."""
        try:
            yield
        except CauceError as error:
            if self.is_start or isinstance(error, ConfigError):
                raise
            raise StartError(config.at(path, str(error))) from None

    def on_commit(self, step: Callable[[], object]) -> None:
        """A step neither waits nor fails, so that no message meets half of a config."""
        self._steps.append(step)

    def commit(self) -> None:
        self.is_committed = True
        self.undo.pop_all()
        for step in self._steps:
            step()


Reread = Callable[[Path, Change], Config]
"""Reads the config again. What it does to the process, it takes back through `Change.undo`."""
