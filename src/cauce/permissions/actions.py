"""What a tool call would do, in terms that belong to no model and no CLI.

Whoever knows a tool's arguments translates its calls to these. In each, `tool` is the name that
rules use, and a path has its links resolved.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal


@dataclass(frozen=True)
class RunCommand:
    """Run a line in a shell."""

    line: str
    tool: ClassVar[str] = "Bash"


@dataclass(frozen=True)
class ReadPath:
    """Read a file (`Read`), list a folder (`Glob`) or search in either (`Grep`)."""

    tool: Literal["Read", "Glob", "Grep"]
    path: Path
    called: str
    """The name that the model used, which is what `always` would grant."""


@dataclass(frozen=True)
class WritePath:
    """Write a whole file (`Write`), or change a part of one."""

    tool: Literal["Write", "Edit", "NotebookEdit"]
    path: Path


@dataclass(frozen=True)
class SendPath:
    """Put a file in the room."""

    path: Path
    tool: ClassVar[str] = "send_file"


@dataclass(frozen=True)
class Fetch:
    """Fetch a page from a host."""

    host: str
    tool: ClassVar[str] = "WebFetch"


@dataclass(frozen=True)
class StartSubagent:
    """Hand a task to a subagent, each of whose calls is an action of its own."""

    name: str
    tool: ClassVar[str] = "Agent"


@dataclass(frozen=True)
class UseTool:
    """Call a tool of which cauce knows only the name."""

    tool: str


Action = RunCommand | ReadPath | WritePath | SendPath | Fetch | StartSubagent | UseTool
