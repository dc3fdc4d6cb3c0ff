"""Looks for a secret in commits: in their messages, their files' names and the lines they add.

Each commit counts, since a secret that a later one removes is published all the same.
"""

import asyncio
import re
from typing import NamedTuple

from cauce.output.patches import path_in, unquoted
from cauce.output.scanner import Scanner
from cauce.workspace.git import Git

MAX_SCANNED_BYTES = 64 << 20

_LOG = (
    *("log", "--patch", "--cc", "--text", "--unified=0", "--no-color", "--no-ext-diff", "--root"),
    *("--no-textconv", "--no-relative", "--submodule=short", "--find-renames"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
    "--format=commit %H%n%w(0,1,1)%an %ae%n%B",
)
# No line of a message or a file can begin like this, since each has a space or a sign before it.
_HEADING = re.compile(r"(?m)^(?:commit ([0-9a-f]{40,64})|diff --(?:git|cc) (.*))$")
_ADDED = re.compile(r"(?m)^(?:\+\+?| \+)(.*)$")


class Finding(NamedTuple):
    """Where a secret is. It never holds the secret."""

    commit: str
    path: str
    """Empty for the commit's message."""


async def secret_in(git: Git, revisions: list[str], scanner: Scanner) -> Finding | None:
    log = await git.output(*_LOG, *revisions, "--", max_output=MAX_SCANNED_BYTES)
    return await asyncio.to_thread(
        _first_in, log.replace(b"\0", b"").decode(errors="replace"), scanner
    )


def _first_in(log: str, scanner: Scanner) -> Finding | None:
    _, *parts = _HEADING.split(log)
    commit = ""
    for new_commit, names, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        commit = new_commit or commit
        if new_commit and scanner.find(text):
            return Finding(commit, "")
        if names:
            header, _, hunks = text.partition("\n@@")
            is_merge = hunks.startswith("@")
            path = unquoted(names) if is_merge else path_in(names + header)
            found = scanner.find("\n".join([names, *_ADDED.findall(hunks)]))
            if _is_binary(hunks):  # Random bytes hold things that look like assignments.
                found = [span for span in found if span.kind != "value"]
            if found:
                return Finding(commit, path)
    return None


def _is_binary(decoded: str) -> bool:
    """Text in an older encoding has a few bytes that are no UTF-8. Binary data has many."""
    return decoded.count("\ufffd") > len(decoded) // 5
