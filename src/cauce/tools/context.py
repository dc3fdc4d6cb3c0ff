"""Where the built-in tools work, and under which rules."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.processes import Launcher, Sandbox
from cauce.core.rules import Ruling
from cauce.core.tools import Denied, ToolError
from cauce.permissions.actions import Action
from cauce.permissions.judge import Judge


@dataclass(frozen=True)
class ToolContext:
    """What the built-in tools of one model in one folder share. It is a value."""

    judge: Judge
    env: dict[str, str]
    """The environment of a command."""
    launcher: Launcher
    sandbox: Sandbox | None = None
    """The file tools run in cauce, and keep to what a command there could read and write."""

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    def resolve(self, written: str, to_write: bool = False) -> Path:
        """The path with its links resolved. It must then be opened through `nofollow`."""
        try:
            path = self.judge.resolve(written)
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"Not a usable path: {error}") from None
        if not self.can_read(path):
            raise ToolError(f"{written} is out of reach. For the sandbox's /tmp, use a command.")
        if to_write and self.sandbox and not self.sandbox.can_write(path):
            raise ToolError(f"{written} is read-only in the sandbox.")
        return path

    def can_read(self, path: Path) -> bool:
        return self.sandbox is None or self.sandbox.can_read(path)

    def ruling(self, action: Action) -> Ruling:
        return self.judge.ruling(action)

    def permit(self, action: Action) -> Ruling:
        """The ruling, which is to allow or to ask. Raises `ToolError` if it is to deny."""
        ruling = self.judge.ruling(action)
        if ruling.verdict == "deny":
            raise Denied(self.judge.refusal(action))
        return ruling
