"""What the lines of a Claude session file mean. It does no I/O.

Each message names the one before it in `parentUuid`. Going back leaves a dead branch in the file.
Much that has the type `user` is the CLI's own: tool results, reminders and summaries.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal

from cauce.core import wire
from cauce.core.messages import Message
from cauce.core.shortening import start_of
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import blocks_of, is_synthetic

MAX_CONVERSATION_CHARS = 200_000
MAX_MESSAGE_CHARS = 50_000
_TITLE_KEYS = ("customTitle", "aiTitle", "lastPrompt")
_CLI_TEXT = ("<local-command-", "<bash-std", "<task-notification>", "[Request interrupted by user")
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")


def title(first_message: Json, last_lines: Iterable[Json]) -> str:
    """The person's title, or else the CLI's, or else something that the person said."""
    latest = {}
    for line in last_lines:
        latest.update({key: text for key in _TITLE_KEYS if (text := wire.text(line, key))})
    for key in _TITLE_KEYS:
        if key in latest:
            return latest[key]
    return _said(first_message) or "(no title)"


def is_part_of_turn(line: Json) -> bool:
    """True of a model's answer and of a prompt typed at a terminal.

    A prompt that came through a pipe may be cauce's own, stopped before any answer.
    """
    if line.get("isSidechain"):
        return False
    if line.get("type") == "assistant":
        return not is_synthetic(line)
    return line.get("type") == "user" and line.get("entrypoint") == "cli" and bool(_said(line))


def messages(lines: Iterable[Json]) -> list[Message]:
    """The end of the branch that was written last. It opens with the person, and they alternate."""
    spoken = [(_role(line), text) for line in _last_branch(lines) if (text := _said(line))]
    merged = [
        Message(role, start_of("\n\n".join(text for _, text in run), MAX_MESSAGE_CHARS))
        for role, run in groupby(spoken, key=lambda each: each[0])
    ]
    chars = sum(len(message.text) for message in merged)
    for at, message in enumerate(merged):
        if message.role == "user" and chars <= MAX_CONVERSATION_CHARS:
            return merged[at:]
        chars -= len(message.text)
    return []


def _last_branch(lines: Iterable[Json]) -> list[Json]:
    by_id, leaf = {}, ""
    for line in lines:
        if wire.text(line, "uuid") and not line.get("isSidechain"):
            by_id[line["uuid"]] = line
            if line.get("type") in ("user", "assistant"):
                leaf = line["uuid"]
    branch = []
    while leaf in by_id:
        branch.append(line := by_id.pop(leaf))
        # A compaction begins a new chain, which names the old one by the second key.
        leaf = wire.text(line, "parentUuid") or wire.text(line, "logicalParentUuid")
    return branch[::-1]


def _role(line: Json) -> Literal["user", "assistant"]:
    return "user" if line.get("type") == "user" else "assistant"


def _said(line: Json) -> str:
    """The words of the person or the model, if the line has any."""
    if line.get("type") not in ("user", "assistant") or is_synthetic(line):
        return ""
    if line.get("isMeta") or line.get("isCompactSummary"):
        return ""
    text = wire.text(wire.table(line, "message"), "content")
    text = text or "\n\n".join(wire.text(block, "text") for block in blocks_of(line, "text"))
    if line["type"] == "user" and text.startswith(_CLI_TEXT):
        return ""
    if line["type"] == "user" and text.startswith("<command-"):
        text = " ".join(_COMMAND.findall(text))
    return text.strip()
