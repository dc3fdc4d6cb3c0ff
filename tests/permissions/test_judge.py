"""Rulings on actions, and how the two kinds of tools come by theirs."""

import asyncio
import threading
from pathlib import Path

import pytest

from cauce.core.messages import ToolCall
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.permissions import trusted
from cauce.permissions.actions import Fetch, ReadPath, RunCommand, SendPath, UseTool, WritePath
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.providers.claude_code.calls import action_of
from tests.support.tools import both_kinds, own, write
from tests.support.waiting import until

WORK = Path("/work")
ALLOWED = ["read_file", "write_file", "git", "WebFetch", "send_file", "WebSearch", "Agent"]
ASKED = ["bash", "Edit(ci/**)", "WebFetch(domain:*.example.org)", "Agent(Explore)", "Skill"]


def judge_in(workdir=WORK, **environ):
    rules = ToolRules(ModelSettings(allowed_tools=ALLOWED, ask_tools=ASKED))
    return Judge(rules, Boundary(protected=(WORK / ".env",)), workdir, environ)


@pytest.mark.parametrize(
    ("action", "verdict"),
    [
        (RunCommand("git status"), "allow"),
        (ReadPath("Read", WORK / "a", "Read"), "allow"),
        (ReadPath("Grep", WORK / ".env", "Grep"), "deny"),
        (WritePath("Write", WORK / "a"), "allow"),
        (WritePath("NotebookEdit", WORK / "a"), "deny"),
        (SendPath(WORK / "a"), "allow"),
        (SendPath(WORK / ".env"), "deny"),
        (SendPath(Path("/elsewhere")), "deny"),
        (Fetch("example.com"), "allow"),
        (UseTool("WebSearch"), "allow"),
        (UseTool("ToolSearch"), "deny"),
    ],
)
def test_what_needs_no_person(action, verdict):
    assert judge_in().ruling(action).verdict == verdict


@pytest.mark.parametrize(
    ("action", "grants"),
    [
        (RunCommand("ls -l"), ["ls …"]),
        (ReadPath("Read", Path("/elsewhere"), "Read"), []),
        (WritePath("Write", WORK / "ci/a"), ["edits of ci/a"]),
        (Fetch("docs.example.org"), ["WebFetch(domain:docs.example.org)"]),
        (UseTool("Skill"), ["Skill"]),
        (UseTool("Agent"), []),
    ],
)
def test_what_asks_and_what_always_would_grant(action, grants):
    ruling = judge_in().ruling(action)
    assert (ruling.verdict, [grant.label for grant in ruling.grants]) == ("ask", grants)


@pytest.mark.parametrize(
    ("tool", "arguments", "action"),
    [
        ("Bash", {"command": "ls"}, RunCommand("ls")),
        ("Read", {"file_path": " ~/a "}, ReadPath("Read", Path("/people/me/a"), "Read")),
        ("Grep", {"pattern": "x"}, ReadPath("Grep", WORK, "Grep")),
        ("Glob", {"path": "a", "pattern": "b/*.py"}, ReadPath("Glob", WORK / "a/b", "Glob")),
        ("Glob", {"pattern": "~/*"}, ReadPath("Glob", Path("/people/me"), "Glob")),
        ("Glob", {"pattern": "*/../../*"}, ReadPath("Glob", Path("/"), "Glob")),
        ("Edit", {"file_path": "a/../b"}, WritePath("Edit", WORK / "b")),
        ("NotebookEdit", {"notebook_path": "a"}, WritePath("NotebookEdit", WORK / "a")),
        ("WebFetch", {"url": "https://A.example\\@b.example/"}, Fetch("a.example")),
        ("Skill", {"file_path": "a"}, UseTool("Skill")),
    ],
)
def test_claude_codes_calls_as_actions(tool, arguments, action):
    assert action_of(ToolCall("1", tool, arguments), judge_in(HOME="/people/me")) == action


@pytest.mark.parametrize(
    ("variable", "path", "reason"),
    [
        ("PATH", "there/ls", trusted.SHELL),
        ("CLAUDE_CONFIG_DIR", "there/settings.json", trusted.AGENT_CLI),
        ("XDG_CONFIG_HOME", "there/git/config", trusted.GIT),
        ("HOME", "there/.config/git/config", trusted.GIT),
    ],
)
def test_only_the_environment_that_it_is_given_counts(
    variable, path, reason, tmp_path, monkeypatch
):
    action, there = WritePath("Write", tmp_path / path), str(tmp_path / "there")
    assert judge_in(tmp_path, **{variable: there}).ruling(action).reason == reason
    monkeypatch.setenv(variable, there)
    assert judge_in(tmp_path).ruling(action).verdict == "allow"


@both_kinds
async def test_nothing_is_judged_on_the_event_loop(name, talk_to, model, work, monkeypatch):
    threads, ruling = [], Judge.ruling

    def noting(self, action):
        threads.append(threading.current_thread())
        return ruling(self, action)

    monkeypatch.setattr(Judge, "ruling", noting)
    talk = await talk_to(name, ask_tools=["write_file", "send_file"])
    model.will(write(name, work / "a")).will(own(name, "send_file", path="a")).will("ok")
    await talk.say("go", allow=True)
    assert [result.is_error for result in talk.results] == [False, False]
    assert threads and threading.current_thread() not in threads


@both_kinds
async def test_a_slow_disk_does_not_hold_up_a_stop(name, talk_to, model, work, monkeypatch):
    judging, go, ruling = threading.Event(), threading.Event(), Judge.ruling

    def slow(self, action):
        judging.set()
        go.wait(60)
        return ruling(self, action)

    monkeypatch.setattr(Judge, "ruling", slow)
    talk = await talk_to(name, allowed_tools=["write_file"])
    model.will(write(name, work / "a"))
    turn = asyncio.create_task(talk.say("go"))
    try:
        await until(judging.is_set)
        await talk.session.interrupt()
        await until(turn.done, 30)
    finally:
        go.set()
    assert turn.result().finish_reason == "cancelled" and not (work / "a").exists()
