"""What an agent may do unasked, what it must ask for, and what it never gets.

The same rules serve Claude Code's tools and cauce's own. Paths arrive with links resolved.
"""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from cauce.core.events import ApprovalRequest
from cauce.core.settings import ModelSettings
from cauce.core.shell import command_prefixes

Verdict = Literal["allow", "ask", "deny"]

_DIFFED_LINES = 3000

_PLAIN_ENV = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE"}
    | {"SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
    | {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"}
    | {"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"}
)


@dataclass(frozen=True)
class Boundary:
    """What belongs to cauce, or to another agent, and is kept from this one."""

    protected: tuple[Path, ...] = ()
    """Resolved files and folders that file tools refuse: the `.env` and the store."""
    withheld: frozenset[str] = frozenset()
    """Variables that no child process inherits: channel tokens and other agents' keys."""

    def judge_path(self, path: Path, workdir: Path, granted: Verdict) -> Verdict:
        """The verdict on a file tool that the config has `granted`, given where it reaches."""
        if granted == "deny" or self.protects(path):
            return "deny"
        return granted if path.is_relative_to(workdir) else "ask"

    def protects(self, path: Path) -> bool:
        # Some file systems ignore letter case.
        folded = Path(str(path).casefold())
        return any(folded.is_relative_to(str(each).casefold()) for each in self.protected)

    def command_env(self, settings: ModelSettings, environ: Mapping[str, str]) -> dict[str, str]:
        """The environment of a command run for the agent, built from an allow-list."""
        inherited = {
            name: value
            for name, value in environ.items()
            if name in settings.pass_env
            or ((name in _PLAIN_ENV or name.startswith("LC_")) and name not in self.withheld)
        }
        return inherited | settings.env


def ask_to_run(request_id: str, tool: str, command: str) -> ApprovalRequest:
    scopes = [f"{prefix} …" for prefix in command_prefixes(command)]
    return ApprovalRequest(request_id, tool, "Run this command?", command, "sh", scopes)


def ask_to_change(
    request_id: str, tool: str, path: Path, workdir: Path, old: str, new: str, every: bool = False
) -> ApprovalRequest:
    """`old` and `new` are the whole file, or the text that an edit replaces, once or `every` time.

    Outside the working directory, a file tool asks every time.
    """
    inside = path.is_relative_to(workdir)
    name = str(path.relative_to(workdir) if inside else path).replace("\n", "\\n")
    before, after = old.split("\n") if old else [], new.split("\n") if new else []
    lines = [
        f"--- {name}",
        f"+++ {name}{' (every occurrence)' * every}",
        *_difference(before, after),
    ]
    scopes = ["edits in the working directory"] * inside
    return ApprovalRequest(request_id, tool, "Change this file?", "\n".join(lines), "diff", scopes)


def ask_to_use(
    request_id: str, tool: str, arguments: Mapping[str, Any], inside: bool = True
) -> ApprovalRequest:
    detail = msgspec.json.format(msgspec.json.encode(arguments)).decode()
    return ApprovalRequest(request_id, tool, f"Use {tool}?", detail, "json", [tool] * inside)


def _difference(before: list[str], after: list[str]) -> list[str]:
    if min(len(before), len(after)) <= _DIFFED_LINES:
        return list(difflib.unified_diff(before, after, lineterm=""))[2:]
    # difflib can take quadratic time, so a long file gets one hunk, from first change to last.
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    gone, come = before[head : len(before) - tail], after[head : len(after) - tail]
    place = f"@@ -{head + 1},{len(gone)} +{head + 1},{len(come)} @@"
    return [place, *(f"-{line}" for line in gone), *(f"+{line}" for line in come)]


def _shared(one: list[str], other: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
