"""An ACP agent's tool calls, put together from their updates. Only this knows their keys."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cauce.core import wire
from cauce.core.events import ApprovalRequest
from cauce.core.messages import PreExecutedToolCall
from cauce.core.requests import ask_to_change, ask_to_patch
from cauce.core.rules import Ruling
from cauce.core.wire import Json
from cauce.permissions.judge import Judge
from cauce.providers.agent_cli import reviews

WRITING = ("edit", "delete", "move")
_READING = ("read", "search")


@dataclass
class AgentCall:
    """What is known so far of one call. The client owns it for that turn."""

    id: str
    command_is_title: bool = False
    is_cauces: bool = False
    """It calls one of cauce's tools, which reports and judges it."""
    is_told: bool = False
    kind: str = "other"
    status: str = "pending"
    title: str = ""
    input: Json = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    content: list[Json] = field(default_factory=list)
    exit_code: int = 0

    def merge(self, update: Json) -> None:
        """OpenCode asks about a path outside the folder as `other`, under the call's own id."""
        if self.kind == "other":
            self.kind = wire.text(update, "kind") or self.kind
        self.status = wire.text(update, "status") or self.status
        self.title = wire.text(update, "title") or self.title
        self.input = self.input | wire.table(update, "rawInput")
        places = [wire.text(each, "path") for each in wire.tables(update, "locations")]
        self.locations = list(filter(None, places)) or self.locations
        if "content" in update:
            self.content = wire.tables(update, "content")
        metadata = wire.table(wire.table(update, "rawOutput"), "metadata")
        self.exit_code = wire.number(metadata, "exit") or self.exit_code

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str:
        if self.kind != "execute":
            return ""
        return self.title if self.command_is_title else wire.text(self.input, "command")

    @property
    def paths(self) -> list[str]:
        in_diffs = [wire.text(diff, "path") for diff in self._diffs]
        return list(dict.fromkeys([*in_diffs, *self.locations]))

    @property
    def result(self) -> tuple[str, bool]:
        """Its text, and whether it is an error."""
        texts = [wire.text(wire.table(each, "content"), "text") for each in self.content]
        if self.exit_code:
            texts.append(f"[exit code {self.exit_code}]")
        return "\n".join(filter(None, texts)), self.status == "failed" or bool(self.exit_code)

    def event(self) -> PreExecutedToolCall:
        """Under the names that the rules, the receipt and the room know."""
        if self.command:
            return PreExecutedToolCall(self.id, "Bash", {"command": self.command})
        if self.paths and self.kind in ("read", "edit"):
            return PreExecutedToolCall(self.id, self.kind.title(), {"file_path": self.paths[0]})
        if self.kind == "search":
            pattern = wire.text(self.input, "pattern") or self.title
            return PreExecutedToolCall(self.id, "Grep", {"pattern": pattern})
        return PreExecutedToolCall(self.id, self.kind, {"task": self.title, **self.input})

    def review(self, judge: Judge) -> reviews.Review:
        """Of the call as it is now. A later update changes nothing in what a person has seen."""
        if self.command:
            folder = wire.text(self.input, "workdir") or wire.text(self.input, "cwd")
            return partial(reviews.review_command, judge, self.command, folder)
        if self.kind in WRITING and self.paths:
            changes = [self._change(path, judge) for path in self.paths]
            return partial(reviews.review_changes, judge, changes)
        if self.kind in _READING and self.paths:
            return partial(reviews.review_reads, judge, self.paths)
        arguments = {"title": self.title, "input": self.input} if self.title or self.input else {}
        return partial(reviews.review_unknown, judge, "the agent's tool", arguments)

    @property
    def _diffs(self) -> list[Json]:
        return [each for each in self.content if each.get("type") == "diff"]

    def _change(self, written: str, judge: Judge) -> reviews.FileChange:
        diffs = [diff for diff in self._diffs if wire.text(diff, "path") == written]
        old = "\n".join(wire.text(diff, "oldText") for diff in diffs)
        new = "\n".join(wire.text(diff, "newText") for diff in diffs)
        unknown = f"@@ {self.kind}: the agent does not show the change @@"

        def show(path: Path, ruling: Ruling) -> ApprovalRequest:
            if not diffs:
                return ask_to_patch("", "Edit", path, judge.workdir, unknown, ruling)
            before, present = old, reviews.present_text(path, judge)
            # The agent may call a file new that is not.
            if not old or _replaces_other_text(diffs, present):
                before = present
            return ask_to_change("", "Edit", path, judge.workdir, before, new, ruling)

        return reviews.FileChange(written, show)


def _replaces_other_text(diffs: list[Json], present: str) -> bool:
    """For a file that is moved onto another, the agent gives the old text of the one that moves."""
    if present in ("", reviews.NOT_SHOWN):
        return False
    in_file = _without_spaces(present)
    return any(_without_spaces(wire.text(diff, "oldText")) not in in_file for diff in diffs)


def _without_spaces(text: str) -> str:
    return "".join(text.split())
