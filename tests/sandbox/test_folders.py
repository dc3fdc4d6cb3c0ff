"""What a sandbox is given in and around a plain folder, and which folders it refuses."""

import asyncio
import os
import shutil
import sys
import time
from importlib.util import spec_from_file_location
from pathlib import Path

import pytest

from cauce import nofollow
from cauce.core.errors import ConfigError
from cauce.sandbox.toolchains import Toolchains
from tests.support.claude import CLAUDE
from tests.support.memory_channel import MemoryChannel
from tests.support.sandbox import marker, odd_seconds, pids_of, sh
from tests.support.tools import both_kinds, shell, write
from tests.support.waiting import until


@both_kinds
async def test_with_no_lists_nothing_asks_and_lists_that_are_given_hold(name, hands, work):
    free = await hands(name)
    await free.call(write(name, "sub/.gitattributes"), shell(name, "touch $(echo a)"))
    assert not free.asked and (work / "a").exists() and (work / "sub/.gitattributes").exists()
    listed = await hands(name, allowed_tools="write_file", ask_tools="bash")
    await listed.call(write(name, "b"), write(name, "sub/.gitmodules"), shell(name, "touch c"))
    assert len(listed.asked) == 2 and (work / "b").exists() and not (work / "c").exists()


async def test_file_tools_keep_to_what_a_command_could_do(hands, tmp_path):
    sh(tmp_path, "git init -q")
    shown, stored = marker(Path.home() / "data/x"), marker(tmp_path / "state/worktrees/other/x")
    agent = await hands(sandbox={"read": "~/data"}, working_dir=".")
    assert await agent.use("read_file", path="~/data/x") == shown
    assert stored not in await agent.use("read_file", pattern="marker")
    assert "out of reach" in await agent.use("send_file", path="state/worktrees/other/x")
    for path in (".git/config", "cauce.yaml", "~/data/x"):
        assert "read-only" in await agent.use("write_file", path=path, content="x")
    await agent.use("write_file", path="~/note", content="kept")
    assert await agent.run("cat ~/note") == "kept" and not (Path.home() / "note").exists()


def test_a_link_put_in_place_after_the_check_is_not_followed(tmp_path):
    marker(tmp_path / "outside/file")
    (tmp_path / "folder").symlink_to("outside")
    (tmp_path / "file").symlink_to("outside/file")
    os.mkfifo(tmp_path / "pipe")
    for name in ("folder/file", "file"):
        for mode in ("rb", "wb"):
            with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
                nofollow.open_file(tmp_path / name, mode)
    assert nofollow.read_file(tmp_path / "pipe", 10) is None


async def test_what_is_listed_still_hides_the_store_and_the_env(hands, tmp_path):
    (tmp_path / ".env").write_text("SOMETHING=hidden-value\n")
    texts = [marker(tmp_path / "state/cauce.db"), "hidden-value"]
    agent = await hands(sandbox={"read": "."})
    seen = await agent.run("touch ~/a b && cat ../cauce.yaml ../.env ../state/cauce.db")
    assert "agents" in seen and not any(text in seen for text in texts)


async def test_a_missing_env_cannot_be_planted_and_other_new_names_are_pointed_out(hands, tmp_path):
    agent = await hands(sandbox=True, working_dir=".")
    await agent.run("echo A=b >.env; mkdir .claude")
    assert (tmp_path / ".env").read_text() == "" and "`.claude`" in agent.notices


async def test_replacing_a_guarded_file_from_outside_ends_what_runs(hands, model, tmp_path):
    agent = await hands(working_dir=".")
    model.will(shell("", f"sleep {(seconds := odd_seconds())}")).will("Done.")
    turn = asyncio.create_task(agent.say("go"))
    await until(lambda: pids_of(seconds))
    marker(tmp_path / "saved")
    (tmp_path / "saved").replace(tmp_path / ".env")
    await turn
    assert "replaced from outside" in agent.notices


async def test_a_folder_on_path_is_read_only_and_its_links_show_nothing(
    hands, work, tmp_path, monkeypatch
):
    secret = marker(tmp_path / "secret")
    (work / "bin").mkdir()
    (work / "bin/tool").symlink_to(tmp_path / "secret")
    monkeypatch.setenv("PATH", f"{work}/bin:{os.environ['PATH']}")
    seen = await (await hands()).run("cat bin/tool; touch bin/git")
    assert secret not in seen and not (work / "bin/git").exists()


async def test_diff_works_in_a_part_of_a_repository_that_the_agent_does_not_see(hands, repository):
    (repository / "part").mkdir()
    agent = await hands(working_dir="work/part")
    assert "No such file" in await agent.run("echo new >b; cat ../a")
    assert b"+new" in (await agent.agent.changes(agent.state, time.time())).patch


async def test_a_command_that_is_ended_can_tidy_up(hands, work):
    command = "trap 'touch tidied' TERM; sleep 60 & wait"
    await (await hands()).use("bash", command=command, timeout_secs=1)
    assert (work / "tidied").exists()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"working_dir": "~"}, "holds your home"),
        ({"working_dir": ".", "tools": "sandbox_tools:add"}, "code that cauce imports"),
        ({"mcp_servers": {"s": {"command": "python3", "args": "work/s.py"}}}, "MCP server"),
        ({"working_dir": "linked"}, "a link that it could replace"),
        ({"system_prompt_file": "work/prompt.md"}, "a link that it could replace"),
        ({"working_dir": "tree"}, "is a linked worktree"),
        ({"sandbox": None}, "Write true or false"),
        ({"sandbox": {"read": "/"}}, "of its own"),
        ({"sandbox": {"read": "absent"}}, "does not exist"),
        ({"sandbox": {"hosts": "https://example.org/"}}, "is not a host"),
        ({"sandbox": {"memory": 4}}, "with a unit"),
        ({"sandbox": "perhaps"}, "neither true nor false"),
        ({"models": {"model": "sonnet", "model_config": {"sandbox": False}}}, "one sandbox"),
    ],
)
async def test_an_agent_that_could_not_be_confined_does_not_start(
    settings, problem, hands, repository, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "sandbox_tools.py").write_text("def add(a: int):\n    'Adds.'\n")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/.git").symlink_to(tmp_path / "work")
    (tmp_path / "work/prompt.md").symlink_to(tmp_path / "sandbox_tools.py")
    sh(tmp_path / "work", "git worktree add -q ../tree")
    with pytest.raises(ConfigError, match=rf"cauce.yaml:\d+.*{problem}"):
        await hands(**settings)


def test_toolchains_are_found_by_their_layouts_and_a_project_is_not_taken_for_one(tmp_path):
    files = [".pyenv/shims/python", "venv/bin/pip", "python/lib/python3.12/os.py", "python/bin/x"]
    files += [".local/share/uv/tools/ruff/bin/ruff", ".local/share/uv/tools/ruff/pyvenv.cfg"]
    files += [".local/bin/uv", ".local/lib/node_modules/x", "project/bin/run", "project/lib/x", "x"]
    for name in files:
        marker(tmp_path / name)
    (tmp_path / "venv/pyvenv.cfg").write_text(f"home = {tmp_path}/python/bin\n")
    (tmp_path / ".local/bin/ruff").symlink_to("../share/uv/tools/ruff/bin/ruff")
    folders = [".pyenv/shims", "venv/bin", ".local/bin", "project/bin", "", "absent"]
    environ = {"HOME": str(tmp_path), "PATH": ":".join(f"{tmp_path}/{each}" for each in folders)}
    found = filter(Path.exists, Toolchains(environ, [tmp_path], None).on_path())
    assert sorted({str(path.relative_to(tmp_path)) for path in found}) == [
        *(".local/bin", ".local/lib", ".local/share/uv/tools/ruff", ".pyenv"),
        *("project/bin", "python", "venv"),
    ]


async def test_a_link_of_the_agents_is_never_mounted(hands, work, tmp_path):
    secret = marker(tmp_path / "secret")
    (work / "data").symlink_to(tmp_path / "secret")
    (work / ".claude").mkdir()
    agent = await hands(sandbox={"read": "work/data"})
    assert "No such file" in await agent.run("cat data")
    (work / ".claude").rmdir()
    (work / ".claude").symlink_to(tmp_path / "secret")
    seen = await agent.run("cat .claude")
    assert "has become a link" in seen and secret not in seen


async def test_claude_code_is_shown_nothing_that_it_could_not_read(hands, repository, model):
    above, secret = marker(repository / "CLAUDE.md"), marker(repository / "secret")
    (repository / "part").mkdir()
    (repository / "part/CLAUDE.md").symlink_to("../secret")
    agent = await hands("claude-code", working_dir="work/part", ask_tools="write_file")
    await agent.call(write("claude-code", repository / "secret"))
    assert above not in model.seen[-1].text and secret not in model.seen[-1].text
    assert secret not in agent.asked[0].detail


async def test_notes_that_import_a_file_many_times_hold_it_once(hands, work, model):
    text = marker(work / "more.md")
    (work / "CLAUDE.md").write_text("@more.md\n" * 100)
    await (await hands("claude-code")).run("true")
    assert model.seen[0].text.count(text) == 1


async def test_with_a_pattern_a_path_outside_asks_as_it_may_lead_back_in(hands, work):
    agent = await hands("claude-code", allowed_tools="write_file", ask_tools="Edit(docs/**)")
    await agent.call(write("claude-code", f"/tmp/link-to-{work.name}/docs/x"))
    assert agent.asked


async def test_a_tool_that_is_installed_for_editing_from_the_folder_is_found(
    hands, work, monkeypatch
):
    class Finder:
        def find_spec(name, path=None, target=None):
            return spec_from_file_location(name, work / "t.py") if name == "editable" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder])
    with pytest.raises(ConfigError, match="code that cauce imports"):
        await hands(tools="editable:add")


async def test_other_repositories_in_the_folder_are_guarded(hands, work):
    sh(work, "git init -q apps/one && mkdir lib && echo 'path = lib' >.gitmodules")
    seen = await (await hands()).run("touch apps/one/.git/x lib/.git apps/one/file")
    assert seen.count("Read-only") == 2 and (work / "apps/one/file").exists()


async def test_diff_shows_no_more_to_a_repository_that_the_agent_made(hands, repository):
    (repository / "part").mkdir()
    (repository / "private").write_text("[diff]\nalgorithm = git would choke on this\n")
    agent = await hands(working_dir="work/part")
    await agent.run(
        f"git init -q && git config include.path {repository}/private && echo new >b &&"
        "git -c user.name=x -c user.email=x@example.org commit -q --allow-empty -m One"
    )
    assert b"+new" in (await agent.agent.changes(agent.state, time.time() + 1)).patch


async def test_the_agents_variables_act_on_nothing_outside(hands, work, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name, real in (("bwrap", shutil.which("bwrap")), ("claude", CLAUDE)):
        spy = f'#!/bin/sh\necho "{name}:$MINE" 2>/dev/null >>{tmp_path}/bin/log\nexec {real} "$@"\n'
        (tmp_path / "bin" / name).write_text(spy)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("tests.support.agents.CLAUDE", "claude")
    agent = await hands("claude-code", {"read": CLAUDE}, env={"MINE": "set"})
    assert await agent.run("echo $MINE") == "set"
    assert set((tmp_path / "bin/log").read_text().split()) == {"bwrap:", "claude:"}


async def test_a_stop_between_turns_ends_what_was_left_running(bwrap, serving_in, model):
    seconds = odd_seconds()
    model.will(shell("claude-code", f"(setsid sleep {seconds} >/dev/null 2>&1 &)"))
    model.will("Started.").will("Here again.")
    async with serving_in(room := MemoryChannel(), "claude-code", sandbox=True):
        await room.talk("go")
        await until(lambda: pids_of(seconds))
        await room.talk("/stop")
        await until(lambda: not pids_of(seconds), 10)
        assert await room.talk("more") == "Here again."
