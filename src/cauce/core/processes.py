"""The contract of the launcher, through which cauce starts every program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Completed:
    """A command that has ended."""

    returncode: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    dropped: int
    """Bytes cut from the start of the output to keep it under the cap."""

    @property
    def ok(self) -> bool:
        return self.returncode == 0 and not self.timed_out


class Launcher(Protocol):
    """Starts programs. A service has one."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        max_output: int = 1024 * 1024,
        merge_stderr: bool = False,
        tether: bool = True,
        sweep: bool = False,
    ) -> Completed:
        """Run `argv` to its end, keeping the last `max_output` bytes of each stream."""
