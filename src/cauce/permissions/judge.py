"""The ruling on an action. An agent CLI's tools and cauce's own all come here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from cauce.core.environment import Environment
from cauce.core.grants import Grant
from cauce.core.modes import PLAN_FIRST, ModeSwitch
from cauce.core.processes import Sandbox
from cauce.core.rules import Boundary, Ruling, Verdict
from cauce.permissions.actions import (
    Action,
    Fetch,
    ReadPath,
    RunCommand,
    SendPath,
    StartSubagent,
    UseTool,
    WritePath,
)
from cauce.permissions.files import with_home
from cauce.permissions.patterns import covers
from cauce.permissions.tool_rules import ToolRules
from cauce.permissions.trusted import why_trusted

# A subagent or a skill acts only through further calls, each of which comes here too.
_CHANGE_NOTHING = ("WebSearch", "ToolSearch", "Agent", "Skill")


@dataclass(frozen=True)
class Judge:
    """One model's rules in one folder. It is a value, which a session's tools share.

    `resolve` and `ruling` look at the disk, so they are called off the event loop.
    """

    rules: ToolRules
    boundary: Boundary
    workdir: Path
    environ: Environment = field(repr=False, compare=False)
    """The service's. It says where the home folder, commands and other programs' settings are."""
    sandboxed: bool = False
    """Then a path outside the folder leads only to what the sandbox shows."""
    switch: ModeSwitch = field(default_factory=ModeSwitch, compare=False)

    @classmethod
    def within(
        cls,
        sandbox: Sandbox | None,
        rules: ToolRules,
        boundary: Boundary,
        workdir: Path,
        environ: Environment,
        switch: ModeSwitch,
    ) -> Self:
        if sandbox:
            environ = {**environ, "HOME": str(sandbox.home)}
        return cls(rules, boundary, workdir, environ, sandbox is not None, switch)

    def resolve(self, written: str | Path) -> Path:
        """Where a path leads. Raises `OSError`, `ValueError` or `RuntimeError` if nowhere."""
        return (self.workdir / with_home(written, self.environ)).resolve()

    def ruling(self, action: Action) -> Ruling:
        """What the rules say, as the room's mode changes it. No mode allows what they deny."""
        if self._waits_for_plan(action):
            return Ruling("deny")
        ruling, asking = self._by_the_rules(action), self.switch.mode.asking
        if ruling.verdict == "deny" or not isinstance(action, RunCommand | WritePath):
            return ruling
        if asking == "ask":
            return Ruling("ask", reason=ruling.reason)  # It names no grant, so none covers it.
        if asking == "auto" and not ruling.reason and self._auto_allows(action):
            return Ruling("allow")
        return ruling

    def refusal(self, action: Action) -> str:
        """What the model reads after a verdict of `deny`."""
        return PLAN_FIRST if self._waits_for_plan(action) else self.rules.refusal(action.tool)

    def _waits_for_plan(self, action: Action) -> bool:
        if not self.switch.mode.planning or isinstance(action, ReadPath | SendPath | Fetch):
            return False
        return action.tool not in _CHANGE_NOTHING

    def _auto_allows(self, action: RunCommand | WritePath) -> bool:
        if isinstance(action, RunCommand):
            return self.sandboxed and not self.rules.pattern_asks_for(action.line)
        patterns = [each for each in self.rules.asking_patterns(action.tool) if each]
        if action.path.is_relative_to(self.workdir):
            return not any(covers(each, action.path, self.workdir) for each in patterns)
        return self.sandboxed and not patterns

    def _by_the_rules(self, action: Action) -> Ruling:
        match action:
            case RunCommand():
                return self._on_command(action)
            case ReadPath():
                return self._on_read(action)
            case WritePath():
                return self._on_write(action)
            case SendPath():
                return self._on_send(action)
            case Fetch():
                return self._on_fetch(action)
            case StartSubagent():
                return self._on_subagent(action)
            case UseTool():
                return self._on_use(action)

    def _on_command(self, action: RunCommand) -> Ruling:
        verdict = self.rules.judge_command(action.line)
        if verdict != "ask":
            return Ruling(verdict)
        return Ruling(verdict, self.rules.command_grants(action.line))

    def _on_read(self, action: ReadPath) -> Ruling:
        tool, path = action.tool, action.path
        verdict = self._on_path(tool, path)
        outside = not path.is_relative_to(self.workdir)
        if outside or self.rules.has_narrower_rule(tool, path, self.workdir):
            return Ruling(verdict)
        return Ruling(verdict, (Grant("tool", action.called),))

    def _on_write(self, action: WritePath) -> Ruling:
        tool, path = action.tool, action.path
        verdict = self._on_path(tool, path)
        if verdict == "deny":
            return Ruling(verdict)
        if reason := self._why_trusted(path):
            return Ruling("ask", reason=reason)
        if not path.is_relative_to(self.workdir):
            return Ruling(verdict)
        if self.rules.has_narrower_rule(tool, path, self.workdir):
            return Ruling(verdict, (Grant("file", str(path.relative_to(self.workdir))),))
        return Ruling(verdict, (Grant("edits"),))

    def _on_path(self, tool: str, path: Path) -> Verdict:
        verdict = self.rules.judge_file(tool, path, self.workdir, self.boundary)
        # Inside, a path such as /proc/self/cwd/x can lead back to a file that a pattern guards.
        if verdict == "ask" and self.sandboxed and not self.rules.asking_patterns(tool):
            return "allow"
        return verdict

    def _why_trusted(self, path: Path) -> str | None:
        """Such a file is as good as a command, which a sandbox may allow anyway."""
        commands = self.rules.judge("Bash")
        is_lifted = commands == "ask" and self.switch.mode.asking == "auto"
        if self.sandboxed and (commands == "allow" or is_lifted):
            return None
        return why_trusted(path, self.workdir, self.boundary, self.environ)

    def _on_send(self, action: SendPath) -> Ruling:
        if self.boundary.protects(action.path) or not action.path.is_relative_to(self.workdir):
            return Ruling("deny")
        return Ruling(self.rules.judge(action.tool), (Grant("tool", action.tool),))

    def _on_fetch(self, action: Fetch) -> Ruling:
        domain = f"domain:{action.host}"
        return self._by_pattern(action.tool, domain, lambda pattern: fnmatchcase(domain, pattern))

    def _on_subagent(self, action: StartSubagent) -> Ruling:
        def matches(pattern: str) -> bool:
            return fnmatchcase(_plain_name(action.name), _plain_name(pattern))

        return self._by_pattern(action.tool, action.name, matches)

    def _by_pattern(self, tool: str, target: str, matches: Callable[[str], bool]) -> Ruling:
        """If an ask rule's pattern matches the target, a grant covers only that target."""
        verdict = self.rules.judge(tool, matches)
        if any(map(matches, self.rules.asking_patterns(tool))):
            return Ruling(verdict, (Grant("tool", f"{tool}({target})"),))
        return Ruling(verdict, (Grant("tool", tool),))

    def _on_use(self, action: UseTool) -> Ruling:
        asking = self.rules.asking_patterns(action.tool)
        if any(asking):
            return Ruling("ask")  # Any pattern may be the one that matches, so nothing is granted.
        verdict = "ask" if asking else self.rules.judge(action.tool)
        return Ruling(verdict, (Grant("tool", action.tool),))


def _plain_name(subagent: str) -> str:
    """The name in lower case, without its plugin's prefix, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]", "", subagent.rpartition(":")[2].casefold())
