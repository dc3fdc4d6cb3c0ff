"""A record of the long-lived programs that cauce starts."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from cauce.core.processes import Child
from cauce.process.launcher import PlainLauncher


@dataclass
class Launched:
    """One `claude` process that holds a session."""

    argv: list[str]
    cwd: Path
    child: Child

    @property
    def resumed(self):
        return "--resume" in self.argv

    @property
    def session_id(self):
        return self.argv[self.argv.index("--resume" if self.resumed else "--session-id") + 1]

    @property
    def alive(self):
        return self.child.exit_code is None


@pytest.fixture
def launched(monkeypatch):
    """The `claude` sessions' processes, in the order of their starts."""
    found, start = [], PlainLauncher.start

    async def recording(self, argv, **options):
        child = await start(self, argv, **options)
        if "--input-format" in argv:
            found.append(Launched(list(argv), options["cwd"], child))
        return child

    monkeypatch.setattr(PlainLauncher, "start", recording)
    return found
