from pathlib import Path

import pytest

from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.permissions.tool_rules import ToolRules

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
    "command",
    [
        "test -v 'a[$(touch m)]'",
        "test -v 'a[_]'",
        "test -v a*",
        "printf -v 'a[`touch m`]' x",
        "printf -v PATH .",
        "read 'a[$(touch m)]'",
        "let _",
        "git pu{s..s}h",
        "git {push,status}",
        "g?t status",
        "git status\rid",
        "git sta\\\ntus",
        "git $'status'",
    ],
)
def test_a_line_that_cannot_be_judged_matches_no_allow_pattern_and_every_ask_pattern(command):
    patterns = ["git", *(f"Bash({name}:*)" for name in ("test", "printf", "read", "let", "g?t"))]
    assert rules(patterns, ["git(push *)"]).judge_command(command) == "deny"
    assert rules(patterns, ["bash"]).judge_command(command) == "ask"
    assert rules(["bash"], ["Bash(deploy:*)"]).judge_command(command) == "ask"
    assert rules(["bash"]).judge_command(command) == "allow"
    assert rules(patterns, ["bash"]).command_grants(command) == ()


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git pu?h", "ask"),
        ("git p[u]sh", "ask"),
        ("git *", "ask"),
        ("git add *.py src/*", "allow"),
        ("git log HEAD@{1} 2>&1 # why", "allow"),
        ("test -f setup.py", "allow"),
    ],
)
def test_a_glob_asks_only_if_it_could_become_what_a_rule_asks_for(command, verdict):
    assert rules(["git", "Bash(test:*)"], ["git(push *)"]).judge_command(command) == verdict


@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("git commit -m x && ls -l", ["git commit …", "ls …"]),
        ("git status && touch a", ["touch …"]),
        ("setsid ls", ["setsid ls"]),
        ("git log --output=x", ["git log --output=x"]),
        ("if true; then ls; fi", []),
        ("ls $(id)", []),
    ],
)
def test_what_always_would_cover(command, labels):
    grants = rules(["git(status)"], ["bash"]).command_grants(command)
    assert [grant.label for grant in grants] == labels


def covers(granted, command, ask=()):
    judged = rules(ask=["bash", *ask])
    wanted = judged.command_grants(command)
    return bool(wanted) and set(wanted) <= set(judged.command_grants(granted))


@pytest.mark.parametrize(
    ("granted", "other"),
    [
        ("rm tmp.txt", "rm -rf deploy"),
        ("rm tmp.txt", "cd deploy && rm tmp.txt"),
        ("cd a; rm x", "cd b; rm x"),
        ("/bin/mv a b", "/bin/mv deploy b"),
        ("git push", "git push -uf origin main"),
        ("git push", "git push --forc"),
        ("git push", "git push origin +main"),
        ("git push", "git push origin :main"),
        ("git push", "git push *"),
        ("git reset a.py", "git reset --hard"),
        ("git checkout -b fix", "git checkout ."),
        ("git branch", "git branch -D main"),
        ("git stash", "git stash drop"),
        ("git clean -n", "git clean -fdx"),
        ("docker volume ls", "docker volume rm data"),
        ("kubectl delete pod a", "kubectl delete namespace b"),
        ("aws s3 ls", "aws s3 rm s3://a --recursive"),
        ("tar tf a.tar", "tar xf a.tar --to-command=id"),
        ("git grep x", "git grep '-Otouch m' x"),
        ("git clone a", "git clone -u 'touch m' a"),
        ("psql -c 'select 1'", "psql -c 'DROP TABLE a'"),
        ("curl example.org", "curl -X DELETE example.org"),
    ],
)
def test_a_grant_covers_a_destructive_command_only_as_it_was_shown(granted, other):
    assert covers(granted, granted) and covers(other, other) and not covers(granted, other)


@pytest.mark.parametrize(("pattern", "narrower"), [(".*", True), ("*.*", True), ("./**", False)])
def test_which_path_rules_are_narrower_than_the_folder(pattern, narrower):
    asking = rules(ask=[f"Edit({pattern})"])
    assert asking.has_narrower_rule("Edit", WORK / ".npmrc", WORK) == narrower


def test_a_grant_gives_way_to_a_narrower_rule_and_not_to_a_wider_one():
    narrower = ["Bash(npm publish --tag latest *)"]
    assert covers("npm publish", "npm publish --tag next", narrower)
    assert not covers("npm publish", "npm publish --dry-run --tag latest", narrower)
    assert not covers("npm publish --tag latest a", "npm publish --tag latest b", narrower)
    assert covers("git push", "git push origin fix", ["git(push *)", "git"])
