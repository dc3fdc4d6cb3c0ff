"""cauce's verdict on each of the CLI's tool calls.

The CLI runs what it deems harmless without asking, and `--allowedTools Read` opens the whole
disk. So it is told to ask about every call, and the answer comes from cauce's own rules.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cauce.core import wire
from cauce.core.background import Background
from cauce.core.events import CHECKLIST_TOOL, ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import ask_about_plan
from cauce.core.wire import Json
from cauce.permissions.actions import Action, ReadPath, RunCommand, WritePath
from cauce.permissions.judge import Judge
from cauce.permissions.programs import may_change_folder
from cauce.permissions.tool_rules import CLAUDE_TOOLS, READERS, WRITERS, Rule
from cauce.providers.claude_code.calls import action_of, request_for, starts_task

QUESTION_TOOL = "AskUserQuestion"
PLAN_TOOL = "ExitPlanMode"
STOP_TOOL = "TaskStop"

_JUDGED_BY_PATTERN = ("Bash", "WebFetch", "Agent", *READERS, *WRITERS)
_NO_PLAN_FILE = "The agent has written no plan file. Its plan is what it has said above."
# The CLI would make a worktree with its own git, which runs hooks and asks nobody.
_NO_ISOLATION = "A subagent works in this folder. Call it again without `isolation`."


@dataclass(frozen=True)
class Review:
    """What the rules say of one call. With no refusal and no request, it may run."""

    refusal: str = ""
    request: ApprovalRequest | None = None
    moves_shell: bool = False
    """It may leave the CLI's shell in another folder."""


@dataclass(frozen=True)
class Permissions:
    """A model's rules as they apply to the CLI in one folder. It is a value, part of a `Launch`."""

    judge: Judge
    hosted: frozenset[str] = frozenset()
    """Tools that cauce runs, and checks when it does."""
    plans: Path | None = None
    """Set if the CLI starts in plan mode: the folder in which it keeps its plans."""
    skills: Path | None = None
    """The copies of the skills that it was given, whose files it may read."""
    background: Background | None = None
    temporary: Path | None = None
    """Outside a sandbox, the folder below which it keeps the output of its background tasks."""

    @property
    def workdir(self) -> Path:
        return self.judge.workdir

    @property
    def left_to_cli(self) -> list[Rule]:
        """The rules whose patterns cauce cannot read, such as `Skill(deploy)`."""
        rules = self.judge.rules
        return [rule for rule in rules if rule.pattern and rule.tool not in _JUDGED_BY_PATTERN]

    @property
    def allows_any_search(self) -> bool:
        return self.judge.rules.judge("WebSearch") == "allow"

    @cached_property
    def granted_tools(self) -> list[str]:
        """Those of the CLI's own that a rule names."""
        return [name for name in self.judge.rules.tools if name in CLAUDE_TOOLS]

    @cached_property
    def built_in_tools(self) -> list[str]:
        checklist = [CHECKLIST_TOOL] if self.granted_tools else []
        has_tasks = self.background and {"Bash", "Agent"} & set(self.granted_tools)
        stop = [STOP_TOOL] if has_tasks else []
        return list(dict.fromkeys([*self._judged_tools, *checklist, *stop, QUESTION_TOOL]))

    @property
    def _judged_tools(self) -> list[str]:
        if self.plans is None:
            return self.granted_tools
        return list(dict.fromkeys([*self.granted_tools, "Write", "Edit", PLAN_TOOL]))

    def also_reading(self, skills: Path, temporary: Path | None) -> "Permissions":
        return replace(self, skills=skills.resolve(), temporary=temporary and temporary.resolve())

    def cli_settings(self) -> Json:
        theirs = self.left_to_cli
        their_tools = {rule.tool for rule in theirs}
        ask = [tool for tool in self._judged_tools if tool not in their_tools]
        ask += [rule.written for rule in theirs if rule.verdict == "ask"]
        # A search of a folder skips the files that a `Read` rule denies.
        protected = self.judge.boundary.protected
        hidden = [re.sub(r"[\\*?\[\]()]", r"\\\g<0>", str(path)) for path in protected]
        settings: Json = {
            "permissions": {
                "ask": [*ask, "mcp__*"],
                "allow": [rule.written for rule in theirs if rule.verdict == "allow"],
                "deny": [f"Read(/{path}{below})" for path in hidden for below in ("", "/**")],
            }
        }
        if self.plans:
            # Otherwise, in plan mode, the CLI has a model rule on calls in cauce's place.
            settings["useAutoModeDuringPlan"] = False
        if self.judge.sandboxed:
            settings["skipWebFetchPreflight"] = True  # That would ask a host that nobody listed.
        return settings

    def review(self, call: ToolCall) -> Review:
        """It looks at the disk, so it is called off the event loop."""
        if call.name in self.hosted or call.name in (CHECKLIST_TOOL, STOP_TOOL):
            return Review()
        if call.name == PLAN_TOOL:
            plan = wire.text(call.arguments, "plan").strip() or _NO_PLAN_FILE
            return Review(request=ask_about_plan(call.id, plan))
        if call.name == "Agent" and call.arguments.get("isolation"):
            return Review(_NO_ISOLATION)
        starts_command = call.name == "Bash" and starts_task(call)
        if self.background and starts_command and (refusal := self.background.refusal):
            return Review(refusal)
        try:
            action = action_of(call, self.judge)
            if self._writes_plan(action) or self._reads_skill(action) or self._reads_task(action):
                return Review()
            ruling = self.judge.ruling(action)
        except (OSError, ValueError, RuntimeError):
            return Review(self.judge.rules.refusal(call.name))
        if ruling.verdict == "deny":
            return Review(self.judge.refusal(action))
        moves_shell = isinstance(action, RunCommand) and may_change_folder(action.line)
        if ruling.verdict == "allow":
            return Review(moves_shell=moves_shell)
        request = request_for(call, action, ruling, self.judge)
        return Review(request=request, moves_shell=moves_shell)

    def note_allowed(self, call: ToolCall) -> None:
        if call.name == PLAN_TOOL:
            self.judge.switch.approve_plan()

    def _writes_plan(self, action: Action) -> bool:
        if self.plans is None or not isinstance(action, WritePath):
            return False
        return action.path.suffix == ".md" and action.path.parent == self.plans

    def _reads_task(self, action: Action) -> bool:
        if self.temporary is None or not isinstance(action, ReadPath):
            return False
        return action.path.is_relative_to(self.temporary) and action.path.match("tasks/*.output")

    def _reads_skill(self, action: Action) -> bool:
        if self.skills is None or not isinstance(action, ReadPath):
            return False
        return action.path.is_relative_to(self.skills)
