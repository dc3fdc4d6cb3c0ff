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
from cauce.core.grants import Grant
from cauce.core.requests import ask_to_change, ask_to_replace, ask_to_run, ask_to_use, edited
from cauce.core.rules import Ruling
from cauce.core.wire import Json
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import CLAUDE_TOOLS, READERS, WRITERS

QUESTION_TOOL = "AskUserQuestion"

_JUDGED_BY_PATTERN = ("Bash", "WebFetch", *READERS, *WRITERS)
_SHOWN_FILE_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Permissions:
    judge: Judge
    hosted: frozenset[str] = frozenset()
    """Tools that cauce runs, and checks when it does."""

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    @cached_property
    def built_in_tools(self) -> list[str]:
        names = [name for name in self.judge.rules.tools if name in CLAUDE_TOOLS]
        return list(dict.fromkeys([*names, QUESTION_TOOL]))

    def cli_settings(self) -> Json:
        # Patterns that cauce cannot read, such as `Agent(Explore)`, are the CLI's to apply.
        rules, protected = self.judge.rules, self.judge.boundary.protected
        theirs = [r for r in rules.rules if r.pattern and r.tool not in _JUDGED_BY_PATTERN]
        left = {rule.tool for rule in theirs}
        ask = [tool for tool in rules.tools if tool in CLAUDE_TOOLS and tool not in left]
        ask += [rule.written for rule in theirs if rule.verdict == "ask"]
        # A search of a folder skips the files that a `Read` rule denies.
        hidden = [re.sub(r"[\\*?\[\]()]", r"\\\g<0>", str(p)) for p in protected]
        return {
            "permissions": {
                "ask": [*ask, "mcp__*"],
                "allow": [rule.written for rule in theirs if rule.verdict == "allow"],
                "deny": [f"Read(/{path}{below})" for path in hidden for below in ("", "/**")],
            }
        }

    def ruling(self, tool: str, arguments: Json) -> Ruling:
        if tool in self.hosted:
            return Ruling("allow")
        if tool == "Bash":
            return self.judge.command(wire.text(arguments, "command"))
        try:
            if tool in READERS:
                return self.judge.read(tool, self._reach(tool, arguments), tool)
            if tool in WRITERS:
                return self.judge.write(tool, self._reach(tool, arguments))
            if tool == "WebFetch":
                return self._fetching(wire.text(arguments, "url"))
        except (OSError, ValueError, RuntimeError):
            return Ruling("deny")
        # The CLI asks about a pattern of its own only if it matches, and does not say which.
        asking = self._asking_patterns(tool)
        if any(asking):
            return Ruling("ask")
        return Ruling("ask" if asking else self.judge.rules.judge(tool), (Grant("tool", tool),))

    def request(
        self, request_id: str, tool: str, arguments: Json, ruling: Ruling
    ) -> ApprovalRequest:
        if tool == "Bash":
            return ask_to_run(request_id, tool, wire.text(arguments, "command"), ruling)
        if tool not in (*READERS, *WRITERS):
            return ask_to_use(request_id, tool, arguments, ruling)
        path = self._reach(tool, arguments)
        if tool not in ("Write", "Edit"):
            return ask_to_use(request_id, tool, {**arguments, "reaches": str(path)}, ruling)
        before, after = _present_text(path), wire.text(arguments, "content")
        if tool == "Edit":
            old, new = wire.text(arguments, "old_string"), wire.text(arguments, "new_string")
            every = bool(arguments.get("replace_all"))
            if (result := _after_edit(before, old, new, every)) is None:
                return ask_to_replace(request_id, tool, path, self.workdir, old, new, every, ruling)
            after = result
        return ask_to_change(request_id, tool, path, self.workdir, before, after, ruling)

    def _asking_patterns(self, tool: str) -> list[str]:
        """An empty one stands for the whole tool."""
        rules = self.judge.rules.rules
        return [rule.pattern for rule in rules if rule.tool == tool and rule.verdict == "ask"]

    def _fetching(self, url: str) -> Ruling:
        domain = "domain:" + str(urlsplit(url.replace("\\", "/")).hostname)
        verdict = self.judge.rules.judge("WebFetch", lambda pattern: fnmatchcase(domain, pattern))
        guarded = any(fnmatchcase(domain, each) for each in self._asking_patterns("WebFetch"))
        return Ruling(verdict, (Grant("tool", f"WebFetch({domain})" if guarded else "WebFetch"),))

    def _reach(self, tool: str, arguments: Json) -> Path:
        """The file or folder that a file tool really touches."""
        key = {"Glob": "path", "Grep": "path", "NotebookEdit": "notebook_path"}.get(tool)
        path = self.workdir / Path(wire.text(arguments, key or "file_path").strip()).expanduser()
        if tool == "Glob":
            pattern = wire.text(arguments, "pattern")
            fixed, *wild = re.split(r"[*?\[{]", pattern, maxsplit=1)
            path = Path("/") if ".." in "".join(wild) else path / Path(fixed).expanduser()
        return path.resolve()


def _after_edit(text: str, old: str, new: str, every: bool) -> str | None:
    """The file as the CLI's `Edit` leaves it. None if that cannot be told.

    The CLI also finds text whose quotation marks or line endings differ, and takes a deleted
    text's line end with it.
    """
    if not old:
        return new
    if 0 < text.count("\r\n") < text.count("\n"):
        return None
    if not new and not old.endswith("\n") and edited(text, f"{old}\n", "")[1]:
        old += "\n"
    result, count = edited(text, old, new)
    return result if count == 1 or (count and every) else None


def _present_text(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size <= _SHOWN_FILE_BYTES:
            return path.read_bytes().decode(errors="replace")
    except OSError:
        pass
    return "(a file that cannot be shown)" if path.is_file() else ""
