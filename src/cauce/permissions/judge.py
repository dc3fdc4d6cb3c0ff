"""Rules on a command, a read or a write. Claude Code's tools and cauce's own all come here."""

from dataclasses import dataclass
from pathlib import Path

from cauce.core.grants import Grant
from cauce.core.rules import Boundary, Ruling
from cauce.permissions.tool_rules import ToolRules
from cauce.permissions.trusted import why_trusted


@dataclass(frozen=True)
class Judge:
    """One model's rules, in one folder. All paths arrive with their links resolved."""

    rules: ToolRules
    boundary: Boundary
    workdir: Path

    def command(self, line: str) -> Ruling:
        verdict = self.rules.judge_command(line)
        if verdict != "ask":
            return Ruling(verdict)
        return Ruling(verdict, self.rules.command_grants(line))

    def read(self, tool: str, path: Path, called: str) -> Ruling:
        """`tool` is the name in the rules, and `called` the one that the model used."""
        verdict = self.rules.judge_file(tool, path, self.workdir, self.boundary)
        outside = not path.is_relative_to(self.workdir)
        if outside or self.rules.has_narrower_rule(tool, path, self.workdir):
            return Ruling(verdict)
        return Ruling(verdict, (Grant("tool", called),))

    def write(self, tool: str, path: Path) -> Ruling:
        verdict = self.rules.judge_file(tool, path, self.workdir, self.boundary)
        if verdict == "deny":
            return Ruling(verdict)
        if reason := why_trusted(path, self.workdir, self.boundary):
            return Ruling("ask", reason=reason)
        if not path.is_relative_to(self.workdir):
            return Ruling(verdict)
        if self.rules.has_narrower_rule(tool, path, self.workdir):
            return Ruling(verdict, (Grant("file", str(path.relative_to(self.workdir))),))
        return Ruling(verdict, (Grant("edits"),))
