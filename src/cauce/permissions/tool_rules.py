"""`allowed_tools` and `ask_tools`, read once and applied to every call of every model.

Names are held in Claude Code's terms (`Bash`, `Edit(docs/**)`), of which cauce's four are
shorthand. Where several rules match a call, the most specific decides, and of equals, ask.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cauce.core.errors import ConfigError
from cauce.core.grants import Grant
from cauce.core.rules import Boundary, Verdict
from cauce.core.settings import ModelSettings
from cauce.permissions.patterns import covers, is_whole_folder, matches_command, may_match_command
from cauce.permissions.programs import command_prefix, is_destructive
from cauce.permissions.shell import Command, canonical_text, simple_commands

RULE_KEYS = ("allowed_tools", "ask_tools")
READERS = ("Read", "Glob", "Grep")
WRITERS = ("Write", "Edit", "NotebookEdit")
ALLOWED_BY_DEFAULT = ("read_file",)
ASKING_BY_DEFAULT = ("write_file", "bash")
"""Both hold for a model with a folder, no sandbox and neither list."""

_SHORTHAND = {"read_file": READERS, "write_file": ("Write", "Edit"), "git": ("Bash",)}
CLAUDE_TOOLS = (
    *("Bash", *READERS, *WRITERS, "WebFetch", "WebSearch", "Agent", "Task", "AskUserQuestion"),
    *("Skill", "ToolSearch", "TodoWrite"),
)
_NATIVE = {name.lower(): name for name in CLAUDE_TOOLS} | {"task": "Agent"}
_RULE = re.compile(r"([\w.-]+)(?:\((.+)\))?", re.DOTALL)


class Rule(NamedTuple):
    """One item of a list, for one tool. A shorthand such as `read_file` gives several."""

    tool: str
    pattern: str
    """Empty for the whole tool."""
    verdict: Verdict
    written: str


def function_name(reference: str) -> str:
    return reference.rpartition(":")[2]


def delegate_name(agent: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", agent.strip())[:50]


class ToolRules:
    """The rules of one model. It is a value, and knows no folder: see `Judge` for that."""

    def __init__(self, settings: ModelSettings) -> None:
        allowed, asking = _lists_of(settings)
        own = _own_names(settings)
        self._rules = [
            # Naming a delegate grants it: its own rules guard what it does.
            *_read(settings.delegates, "allow", "delegates", own),
            *_read(allowed, "allow", "allowed_tools", own),
            *_read(asking, "ask", "ask_tools", own),
        ]
        granted = {rule.tool for rule in self._rules}
        unlisted = [tool for tool in settings.implied_tools if tool not in granted]
        self._rules += _read(unlisted, "allow", "allowed_tools", own)
        for rule in [each for each in self._rules if each.pattern and each.verdict == "ask"]:
            # `Edit(docs/**)` guards those files, whichever tool reaches for them.
            siblings = next((group for group in (READERS, WRITERS) if rule.tool in group), ())
            self._rules += [rule._replace(tool=tool) for tool in siblings if tool in granted]
        self.tools = list(dict.fromkeys(rule.tool for rule in self._rules))
        self._bash = [rule for rule in self._rules if rule.tool == "Bash"]
        self._bash_guards = [r for r in self._bash if r.pattern and r.verdict == "ask"]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    @property
    def allows_all_work(self) -> bool:
        """Whether every command, edit and read in the folder runs unasked."""
        tools = ("Bash", "Read", "Write", "Edit")
        return all(self.judge(tool) == "allow" and not self.asking_patterns(tool) for tool in tools)

    def asking_patterns(self, tool: str) -> list[str]:
        """Those of the rules that ask for the tool. An empty one stands for the whole tool."""
        return [rule.pattern for rule in self._rules if (rule.tool, rule.verdict) == (tool, "ask")]

    def refusal(self, tool: str) -> str:
        """What the model reads after a verdict of `deny`."""
        granted = ", ".join(dict.fromkeys(r.written for r in self._rules if r.tool == tool))
        refusal = f"This agent's rules do not permit this call. Granted: {granted or 'none'}."
        if tool == "Bash":
            refusal += " Use plain words and quotes: no $(...), {a,b}, variables or redirections."
        return refusal

    def judge(self, tool: str, matches: Callable[[str], bool] = lambda pattern: False) -> Verdict:
        """The verdict on a call, given which patterns it matches."""
        return _decide(
            rule
            for rule in self._rules
            # `mcp__server` stands for all of that server's tools.
            if (tool == rule.tool or tool.startswith(f"{rule.tool}__"))
            and (not rule.pattern or matches(rule.pattern))
        )

    def judge_command(self, line: str) -> Verdict:
        commands = simple_commands(line)
        if commands is None:
            # It could be any command: no pattern allows it, and every pattern that asks applies.
            verdict = self.judge("Bash")
            return "ask" if verdict == "allow" and self._bash_guards else verdict
        verdicts = {self._judge_one(command) for command in commands}
        if "deny" in verdicts:
            return "deny"
        return "ask" if "ask" in verdicts else "allow"

    def command_grants(self, line: str) -> tuple[Grant, ...]:
        """What it takes to run a line unasked: a grant for each of its commands that asks."""
        asking = [each for each in simple_commands(line) or [] if self._judge_one(each) == "ask"]
        if any(map(is_destructive, asking)):
            # With the rest of the line, since a `cd` before it changes what it destroys.
            return (Grant("line", line.strip()),)
        return tuple(dict.fromkeys(map(self._grant_for, asking)))

    def pattern_asks_for(self, line: str) -> bool:
        """Whether a rule that was written with a pattern is among those that ask for the line."""
        patterns = [rule.pattern for rule in self._bash_guards if "(" in rule.written]
        commands = simple_commands(line)
        if commands is None:
            return bool(patterns)
        asking = [each for each in commands if self._judge_one(each) == "ask"]
        return any(may_match_command(pattern, each) for pattern in patterns for each in asking)

    def judge_file(self, tool: str, path: Path, workdir: Path, boundary: Boundary) -> Verdict:
        """`path` and `workdir` are resolved."""
        granted = self.judge(tool, lambda pattern: covers(pattern, path, workdir))
        return boundary.judge_path(path, workdir, granted)

    def has_narrower_rule(self, tool: str, path: Path, workdir: Path) -> bool:
        """Whether a rule asks for this path, and not for all of the folder."""
        asking = self.asking_patterns(tool)
        return any(covers(each, path, workdir) for each in asking if not is_whole_folder(each))

    def _judge_one(self, command: Command) -> Verdict:
        matching = [
            rule
            for rule in self._bash
            if not rule.pattern or matches_command(rule.pattern, command)
        ]
        if _decide(matching) == "allow":
            # `env git -C x push` is no way around a rule that asks for `git push`.
            matching += [
                rule for rule in self._bash_guards if may_match_command(rule.pattern, command)
            ]
        return _decide(matching)

    def _grant_for(self, command: Command) -> Grant:
        """A grant for the first words does not reach what a narrower rule asks for."""
        prefix = command_prefix(command)
        guards = [
            rule.pattern for rule in self._bash_guards if may_match_command(rule.pattern, command)
        ]
        if prefix and all(each.endswith("*") and matches_command(each, prefix) for each in guards):
            return Grant("prefix", canonical_text(prefix))
        return Grant("command", canonical_text(command))


def with_inherited_rules(
    settings: ModelSettings, inherited: Mapping[str, list[str] | None]
) -> ModelSettings:
    """The settings of a model under `models` or `fallback`, with the agent's `inherited` lists.

    It does not inherit a rule for a tool that it lacks, a rule that its own list has too, or a
    rule that allows a tool for which its own `ask_tools` always asks.
    """
    own = _own_names(settings)
    listed = {name.lower() for key in RULE_KEYS for name in getattr(settings, key) or []}
    asking = _read(settings.ask_tools or [], "ask", "ask_tools", own)
    always_asks = {rule.tool for rule in asking if not rule.pattern}

    def applies(name: str, key: str) -> bool:
        try:
            tools = {tool for tool, _ in _expand(name.strip(), own)}
        except ConfigError:
            return False
        if key == "allowed_tools":
            tools |= {"__".join(tool.split("__")[:2]) for tool in tools}  # An MCP tool's server.
            if tools & always_asks:
                return False
        return name.lower() not in listed

    for key, names in inherited.items():
        if names is not None:
            settings = replace(settings, **{key: [name for name in names if applies(name, key)]})
    return settings


def _lists_of(settings: ModelSettings) -> tuple[list[str], list[str]]:
    """What is allowed and what asks. The defaults hold only if neither list is written."""
    if settings.allowed_tools is not None or settings.ask_tools is not None:
        return settings.allowed_tools or [], settings.ask_tools or []
    added = list(_added(settings))
    if settings.sandbox:
        return ["read_file", "write_file", "bash", "git", "send_file"], added
    if settings.working_dir:
        return [*ALLOWED_BY_DEFAULT], [*ASKING_BY_DEFAULT, *added]
    return [], added


def _added(settings: ModelSettings) -> dict[str, str]:
    """Functions and MCP servers, each with its name in a rule."""
    functions = {name: name for name in map(function_name, settings.tools)}
    return functions | {name: f"mcp__{name}" for name in settings.mcp_servers}


def _own_names(settings: ModelSettings) -> dict[str, str]:
    own = {name.lower(): tool for name, tool in _added(settings).items()}
    own |= {name.lower(): delegate_name(name) for name in settings.delegates}
    own["send_file"] = "send_file"
    own.setdefault("schedule", "schedule")
    if taken := own.keys() & {"bash", *_SHORTHAND}:
        raise ConfigError(f"`{taken.pop()}` is the name of a built-in tool. Choose another.")
    return own


def _decide(rules: Iterable[Rule]) -> Verdict:
    best = max(rules, key=_precedence, default=None)
    return best.verdict if best else "deny"


def _precedence(rule: Rule) -> tuple[int, bool]:
    """The longer rule is the more specific. Of equals, the one that asks wins."""
    return len(rule.tool + rule.pattern.rstrip(" :*")), rule.verdict == "ask"


def _read(names: list[str], verdict: Verdict, key: str, own: dict[str, str]) -> list[Rule]:
    rules = []
    for index, written in enumerate(names):
        try:
            rules += [
                Rule(*each, verdict, written.strip()) for each in _expand(written.strip(), own)
            ]
        except ConfigError as error:
            raise error.under(key, index) from None
    return rules


def _expand(written: str, own: dict[str, str]) -> list[tuple[str, str]]:
    if written.lower() in own:
        return [(own[written.lower()], "")]
    found = _RULE.fullmatch(written.removesuffix("__*"))
    name, pattern = (found[1], (found[2] or "").strip()) if found else (written, "")
    pattern = "" if pattern == "*" else pattern
    if name.lower() == "git":
        return [("Bash", f"git {pattern or '*'}")]
    if name.lower() in _SHORTHAND:
        return [(tool, pattern) for tool in _SHORTHAND[name.lower()]]
    if name.lower() in _NATIVE:
        return [(_NATIVE[name.lower()], pattern)]
    if found and name.startswith("mcp__"):
        return [(name, pattern)]
    known = {"bash": "bash", **{each: each for each in (*_SHORTHAND, *own)}}
    close = difflib.get_close_matches(name.lower(), [*known, *_NATIVE], n=1)
    remedy = f"Did you mean `{(_NATIVE | known)[close[0]]}`? " if close else ""
    raise ConfigError(
        f"there is no tool `{written}`. {remedy}List one name an item: {', '.join(known)}, "
        "or a tool or rule of Claude Code, such as WebFetch or Bash(npm test:*)."
    )
