"""`allowed_tools` and `ask_tools`, read once and applied to every call of every model.

Names are held in Claude Code's terms (`Bash`, `Edit(docs/**)`), of which cauce's four are
shorthand. Where several rules match a call, the most specific decides, and of equals, ask.
"""

import difflib
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cauce.core.errors import ConfigError
from cauce.core.rules import Boundary, Verdict
from cauce.core.settings import ModelSettings
from cauce.core.shell import simple_commands

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Write", "Edit", "NotebookEdit")

_SHORTHAND = {"read_file": READERS, "write_file": ("Write", "Edit"), "git": ("Bash",)}
CLAUDE_TOOLS = (
    *("Bash", *READERS, *WRITERS, "WebFetch", "WebSearch", "Agent", "Task", "AskUserQuestion"),
    *("Skill", "ToolSearch"),
)
_NATIVE = {name.lower(): name for name in CLAUDE_TOOLS} | {"task": "Agent"}
_RULE = re.compile(r"([\w.-]+)(?:\((.+)\))?", re.DOTALL)


class Rule(NamedTuple):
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
    def __init__(self, settings: ModelSettings) -> None:
        added = {name: name for name in map(function_name, settings.tools)}
        added |= {name: f"mcp__{name}" for name in settings.mcp_servers}
        allowed, asking = settings.allowed_tools or [], settings.ask_tools or []
        if settings.allowed_tools is None and settings.ask_tools is None:
            allowed = ["read_file"] if settings.working_dir else []
            asking = [*(["write_file", "bash"] if settings.working_dir else []), *added]
        own = {name.lower(): tool for name, tool in added.items()}
        own |= {name.lower(): delegate_name(name) for name in settings.delegates}
        own["send_file"] = "send_file"
        if taken := own.keys() & {"bash", *_SHORTHAND}:
            raise ConfigError(f"`{taken.pop()}` is the name of a built-in tool. Choose another.")
        self.rules = [
            # Naming a delegate grants it: its own rules guard what it does.
            *_read(settings.delegates, "allow", "delegates", own),
            *_read(allowed, "allow", "allowed_tools", own),
            *_read(asking, "ask", "ask_tools", own),
        ]
        granted = {rule.tool for rule in self.rules}
        for rule in [each for each in self.rules if each.pattern and each.verdict == "ask"]:
            # `Edit(docs/**)` guards those files, whichever tool reaches for them.
            siblings = next((group for group in (READERS, WRITERS) if rule.tool in group), ())
            self.rules += [rule._replace(tool=tool) for tool in siblings if tool in granted]
        self.tools = list(dict.fromkeys(rule.tool for rule in self.rules))

    def refusal(self, tool: str) -> str:
        """What the model reads after a verdict of `deny`."""
        granted = ", ".join(dict.fromkeys(r.written for r in self.rules if r.tool == tool))
        hint = " Use plain words and quotes: no $(...), variables or redirections."
        refusal = f"This agent's rules do not permit this call. Granted: {granted or 'none'}."
        return refusal + hint * (tool == "Bash")

    def judge(self, tool: str, matches: Callable[[str], bool] = lambda pattern: False) -> Verdict:
        """The verdict on a call, given which patterns it matches."""
        return _decide(
            rule
            for rule in self.rules
            # `mcp__server` stands for all of that server's tools.
            if (tool == rule.tool or tool.startswith(f"{rule.tool}__"))
            and (not rule.pattern or matches(rule.pattern))
        )

    def judge_command(self, line: str) -> Verdict:
        commands = simple_commands(line)
        if commands is None:
            return self._judge_words([line], plain=False)
        verdicts = {self._judge_words(words, plain=True) for words in commands}
        return "deny" if "deny" in verdicts else "ask" if "ask" in verdicts else "allow"

    def judge_file(self, tool: str, path: Path, workdir: Path, boundary: Boundary) -> Verdict:
        """`path` and `workdir` are resolved."""
        granted = self.judge(tool, lambda pattern: covers(pattern, path, workdir))
        return boundary.judge_path(path, workdir, granted)

    def _judge_words(self, words: list[str], plain: bool) -> Verdict:
        bash = [rule for rule in self.rules if rule.tool == "Bash"]
        matching = [r for r in bash if not r.pattern or (plain and _runs(r.pattern, words))]
        if _decide(matching) == "allow":
            # `env git -C x push` is no way around a rule that asks for `git push`.
            matching += [r for r in bash if r.verdict == "ask" and _mentions(r.pattern, words)]
        return _decide(matching)


def _decide(rules: Iterable[Rule]) -> Verdict:
    best = max(
        rules, key=lambda r: (len(r.tool + r.pattern.rstrip(" :*")), r.verdict), default=None
    )
    return best.verdict if best else "deny"


def _runs(pattern: str, words: list[str]) -> bool:
    line, pattern = " ".join(words), re.sub(r":\*$", " *", pattern).replace("[", "[[]")
    return fnmatchcase(line, pattern) or fnmatchcase(line, pattern.removesuffix(" *"))


def _mentions(pattern: str, words: list[str]) -> bool:
    rest = iter(re.findall(r"[\w.-]+", re.sub(r"""['"\\]""", "", " ".join(words))))
    return all(word in rest for word in re.findall(r"[\w.-]+", pattern))


def covers(pattern: str, path: Path, workdir: Path) -> bool:
    """As in Claude Code: `//` opens an absolute path, and a bare name matches at any depth."""
    if pattern.startswith("//"):
        name, pattern = path.as_posix(), pattern[1:]
    elif path.is_relative_to(workdir):
        name = path.relative_to(workdir).as_posix()
        pattern = re.sub(r"^\.?/", "", pattern) if "/" in pattern.rstrip("/") else f"**/{pattern}"
    else:
        return False
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removesuffix("/**").rstrip("/"))
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    expression = "".join(wild.get(piece) or re.escape(piece) for piece in pieces)
    return bool(re.fullmatch(f"{expression}(?:/.*)?", name, re.DOTALL))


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
