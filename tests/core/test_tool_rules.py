from pathlib import Path

import pytest

from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.core.shell import command_prefixes
from cauce.core.tool_rules import ToolRules

WORK = Path("/work")


def rules(allowed=None, ask=None, working_dir="/work"):
    return ToolRules(ModelSettings(allowed_tools=allowed, ask_tools=ask, working_dir=working_dir))


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git status && git commit -m 'a; b'", "allow"),
        ("npm test -- --watch", "allow"),
        ("git push", "ask"),
        ("git -C . push origin", "ask"),
        ("gitk", "deny"),
        ("git status; rm -rf x", "deny"),
        ("git log | sh", "deny"),
        ("git log > out", "deny"),
        ('git log "$(id)"', "deny"),
        ("git log `id`", "deny"),
        ("git status & id", "deny"),
        ("git status\nid", "deny"),
        ("", "deny"),
    ],
)
def test_a_rule_covers_every_command_of_a_line(command, verdict):
    assert rules(["git", "Bash(npm test:*)"], ["git(push *)"]).judge_command(command) == verdict


@pytest.mark.parametrize(
    ("tool", "path", "verdict"),
    [
        ("Read", "/work/a", "allow"),
        ("Write", "/work/a", "ask"),
        ("Read", "/workshop/a", "ask"),
        ("Read", "/work/.env", "deny"),
        ("Write", "/work/.ENV", "deny"),
    ],
)
def test_the_default_tools(tool, path, verdict):
    assert rules().judge_file(tool, Path(path), WORK, Boundary((WORK / ".env",))) == verdict


def test_without_a_working_dir_there_are_no_default_tools():
    assert rules(working_dir=None).tools == []
    assert rules(allowed=[]).tools == []


@pytest.mark.parametrize(
    "command", ["bash -c 'git push'", "git {push,origin}", "git pu''sh >/dev/null"]
)
def test_a_rule_that_asks_sees_through_plain_disguises(command):
    assert rules(["bash"], ["Bash(git push:*)"]).judge_command(command) == "ask"


def test_a_path_that_asks_does_so_for_every_tool_of_its_kind():
    guarded = rules(["read_file", "write_file"], ["Edit(ci/**)", "Read(ci/**)"])
    assert {guarded.judge_file(t, WORK / "ci/a", WORK, Boundary()) for t in ("Write", "Grep")} == {
        "ask"
    }


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("git commit -m x && ls -l", ["git commit", "ls"]),
        ("setsid ls", ["setsid ls"]),
        ("if true; then ls; fi", []),
        ("ls $(id)", []),
    ],
)
def test_what_always_would_cover(command, prefixes):
    assert command_prefixes(command) == prefixes
