"""cauce's verdict on each of the CLI's tool calls.

The CLI runs what it deems harmless without asking, and `--allowedTools Read` opens the whole
disk. So it is told to ask about every call, and the answer comes from cauce's own rules.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from cauce.core import wire
from cauce.core.events import ApprovalRequest
from cauce.core.rules import Boundary, Verdict, ask_to_change, ask_to_run, ask_to_use
from cauce.core.tool_rules import CLAUDE_TOOLS, READERS, WRITERS, ToolRules
from cauce.core.wire import Json

QUESTION_TOOL = "AskUserQuestion"

_JUDGED_BY_PATTERN = ("Bash", "WebFetch", *READERS, *WRITERS)
_SHOWN_FILE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Permissions:
    rules: ToolRules
    boundary: Boundary
    workdir: Path
    hosted: frozenset[str] = frozenset()
    """Tools that cauce runs, and checks when it does."""

    @cached_property
    def built_in_tools(self) -> list[str]:
        names = [name for name in self.rules.tools if name in CLAUDE_TOOLS]
        return list(dict.fromkeys([*names, QUESTION_TOOL]))

    def cli_settings(self) -> Json:
        # Patterns that cauce cannot read, such as `Agent(Explore)`, are the CLI's to apply.
        theirs = [r for r in self.rules.rules if r.pattern and r.tool not in _JUDGED_BY_PATTERN]
        left = {rule.tool for rule in theirs}
        ask = [tool for tool in self.rules.tools if tool in CLAUDE_TOOLS and tool not in left]
        ask += [rule.written for rule in theirs if rule.verdict == "ask"]
        # A search of a folder skips the files that a `Read` rule denies.
        hidden = [re.sub(r"[\\*?\[\]()]", r"\\\g<0>", str(p)) for p in self.boundary.protected]
        return {
            "permissions": {
                "ask": [*ask, "mcp__*"],
                "allow": [rule.written for rule in theirs if rule.verdict == "allow"],
                "deny": [f"Read(/{path}{below})" for path in hidden for below in ("", "/**")],
            }
        }

    def judge(self, tool: str, arguments: Json) -> Verdict:
        if tool in self.hosted:
            return "allow"
        if tool == "Bash":
            return self.rules.judge_command(wire.text(arguments, "command"))
        try:
            if tool in (*READERS, *WRITERS):
                path = self._reach(tool, arguments)
                return self.rules.judge_file(tool, path, self.workdir, self.boundary)
            if tool == "WebFetch":
                host = urlsplit(wire.text(arguments, "url").replace("\\", "/")).hostname
                return self.rules.judge(tool, lambda rule: fnmatchcase(f"domain:{host}", rule))
        except (OSError, ValueError, RuntimeError):
            return "deny"
        asks = any(rule.tool == tool and rule.verdict == "ask" for rule in self.rules.rules)
        return "ask" if asks else self.rules.judge(tool)

    def request(self, request_id: str, tool: str, arguments: Json) -> ApprovalRequest:
        if tool == "Bash":
            return ask_to_run(request_id, tool, wire.text(arguments, "command"))
        if tool not in (*READERS, *WRITERS):
            return ask_to_use(request_id, tool, arguments)
        path = self._reach(tool, arguments)
        if tool == "Write":
            new = wire.text(arguments, "content")
            return ask_to_change(request_id, tool, path, self.workdir, _present_text(path), new)
        if tool == "Edit":
            old, new = wire.text(arguments, "old_string"), wire.text(arguments, "new_string")
            every = bool(arguments.get("replace_all"))
            return ask_to_change(request_id, tool, path, self.workdir, old, new, every)
        inside = path.is_relative_to(self.workdir)
        return ask_to_use(request_id, tool, {**arguments, "reaches": str(path)}, inside)

    def _reach(self, tool: str, arguments: Json) -> Path:
        """The file or folder that a file tool really touches."""
        key = {"Glob": "path", "Grep": "path", "NotebookEdit": "notebook_path"}.get(tool)
        path = self.workdir / Path(wire.text(arguments, key or "file_path").strip()).expanduser()
        if tool == "Glob":
            pattern = wire.text(arguments, "pattern")
            fixed, *wild = re.split(r"[*?\[{]", pattern, maxsplit=1)
            path = Path("/") if ".." in "".join(wild) else path / Path(fixed).expanduser()
        return path.resolve()


def _present_text(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size <= _SHOWN_FILE_BYTES:
            return path.read_text(errors="replace")
    except OSError:
        pass
    return "(a file that cannot be shown)" if path.is_file() else ""
