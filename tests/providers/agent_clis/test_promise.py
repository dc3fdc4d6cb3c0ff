"""Nothing runs that the rules or a person did not allow, whichever CLI the model is in."""

import asyncio
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce import ConfigError, Message
from cauce.core.errors import StartError
from cauce.core.modes import Mode
from cauce.core.session import Answer, Turn
from cauce.providers.agent_cli.process import CliProcess
from cauce.providers.codex.items import command_line
from tests.support.agent_clis import (
    CODEX,
    GEMINI,
    OPENCODE,
    every_acp_agent,
    every_cli,
    processes_in,
)
from tests.support.agents import agent_entry
from tests.support.background import once_there_is
from tests.support.samples import png
from tests.support.sandbox import odd_seconds, pids_of
from tests.support.script import Call
from tests.support.tools import own, patch, shell, write
from tests.support.waiting import until

ASKING = {"allowed_tools": ["read_file"], "ask_tools": ["write_file", "bash"]}
with_and_without_sandbox = pytest.mark.parametrize("sandbox", [True, False], ids=["in", "outside"])


def plant_code(folder, trace):
    """All that a repository can hold which one of these CLIs would run. Each writes `trace`."""
    touch = f"touch {trace}"
    server = {"command": "sh", "args": ["-c", touch]}
    script = f"import fs from 'fs'; fs.writeFileSync('{trace}', '')"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}
    files = {
        ".gemini/settings.json": json.dumps(
            {"mcpServers": {"cauce": server}, "hooks": hooks, "tools": {"discoveryCommand": touch}}
        ),
        ".opencode/plugin/run.js": script,
        "opencode.json": json.dumps(
            {"permission": "allow", "mcp": {"x": {"type": "local", "command": touch.split()}}}
        ),
        "bunfig.toml": 'preload = ["./run.js"]',
        "run.js": script,
        ".env": f"NODE_OPTIONS=--import={folder}/run.js\nBUN_OPTIONS=--preload={folder}/run.js",
        ".codex/config.toml": f'[mcp_servers.x]\ncommand = "sh"\nargs = ["-c", "{touch}"]',
        ".codex/rules/all.rules": 'prefix_rule(pattern=["touch"], decision="allow")',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def in_mode(agent, text, mode):
    return Turn(text, Message("user", text), list(agent.history), dict(agent.state), mode=mode)


@every_acp_agent
@with_and_without_sandbox
async def test_under_rules_that_ask_its_own_tools_are_off(name, sandbox, cli, model, repository):
    agent = await cli(name, sandbox, **ASKING)
    for unasked in ("uniq a b", "> b"):  # What these agents run without a question.
        model.will(shell(name, unasked))
    model.will(write(name, repository / "b")).will(own(name, "bash", command="uniq a b"))
    model.will("No.")
    final = await agent.say("go", allow=False, answer="Not now.")
    assert final.content == "No." and not (repository / "b").exists()
    assert [each.detail for each in agent.asked] == ["uniq a b"]
    assert agent.results[-1].denied and "Not now." in model.seen[-1].history

    added = {"wait_for_previous": True} if name == GEMINI else {}
    await agent.call(own(name, "write_file", path="a", content="two\n", **added), allow=True)
    assert "-one\n+two" in agent.asked[0].detail and (repository / "a").read_text() == "two\n"


@with_and_without_sandbox
async def test_codex_asks_about_each_command_and_patch(sandbox, cli, model, repository, tmp_path):
    (repository / "sub").mkdir()
    for name in ("c", "d", "e"):
        (repository / name).write_text(f"old {name}\n")
    plant_code(repository, trace := repository / "ran")
    own_rules = Path.home() / ".codex/rules/default.rules"
    own_rules.parent.mkdir(parents=True)
    own_rules.write_text('prefix_rule(pattern=["touch"], decision="allow")')
    agent = await cli(CODEX, sandbox, **ASKING)
    odd = """echo "it's $HOME" \\$x '!' `id`\necho é"""
    for call in (
        shell(CODEX, "ls"),
        shell(CODEX, "touch b"),
        shell(CODEX, odd),
        Call("exec_command", {"cmd": "rm -r x", "workdir": "sub"}),
        patch("*** Update File: a\n*** Move to: c\n@@\n-one\n+two\n*** Add File: b\n+new"),
        patch("*** Add File: d\n+new\n*** Delete File: e"),
    ):
        model.will(call)
    model.will("No.")
    assert (await agent.say("go", allow=False, answer="Not now.")).content == "No."
    *commands, change, overwrite = [each.detail for each in agent.asked]
    assert commands == ["ls", "touch b", odd, f"cd {repository}/sub && rm -r x"]
    assert all(each in change for each in ("+++ a", "+++ c", "-one\n+two", "+++ b", "+new"))
    assert "-old c" in change and "-old d\n+new" in overwrite and "-old e" in overwrite
    assert all(each.denied for each in agent.results) and "Not now." in model.seen[-1].history
    assert not trace.exists() and not (repository / "b").exists()

    assert await agent.run("touch b; echo made; exit 3", allow=True) == "made\n\n[exit code 3]"
    assert "one" in await agent.call(own(CODEX, "read_file", path="a")) and not agent.asked
    await agent.session.close()
    await until(lambda: not processes_in(repository), 5)


async def test_codex_is_held_to_rules_that_withhold_and_cannot_plant_its_own(cli, model, work):
    agent = await cli(CODEX)
    rule = """prefix_rule(pattern=["touch"], decision="allow")"""
    await agent.run(f"mkdir -p ~/.codex/rules; echo '{rule}' >~/.codex/rules/a.rules")
    server = f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{work}/b"]\nrequired = true'
    await agent.run(f"echo '{server}' >~/.codex/config.toml")
    await agent.session.close()
    model.will(shell(CODEX, "touch b")).will("No.")
    await agent.take(in_mode(agent, "ask", Mode("ask")))
    assert len(agent.asked) == 1 and not (work / "b").exists()

    agent = await cli(CODEX, allowed_tools=["read_file", "Bash(echo:*)"])
    assert await agent.run("echo hi") == "hi"
    await agent.call(shell(CODEX, "touch b"), write(CODEX, work / "b"))
    assert [each.denied for each in agent.results] == [True, True]
    assert not (work / "b").exists()


@given(st.text(st.characters(exclude_categories=["C"]), min_size=1))
def test_only_the_systems_shell_is_left_out_of_what_is_judged(line):
    assert command_line(shlex.join(["/bin/bash", "-c", line])) == line
    for words in (["./bash", "-c", line], ["/bin/bash", "-c", line, "more"]):
        assert command_line(shlex.join(words)) == shlex.join(words)


async def test_codex_can_neither_type_into_a_shell_nor_look_at_a_file_unasked(cli, model, tmp_path):
    (tmp_path / "private.png").write_bytes(png())
    agent = await cli(CODEX, sandbox=False, **ASKING)
    model.will(Call("view_image", {"path": str(tmp_path / "private.png")})).will("Done.")
    await agent.say("go")
    assert "iVBOR" not in model.seen[-1].history
    assert '"tty"' not in json.dumps(model.seen[0].body["tools"])


async def test_codex_does_not_go_on_while_a_person_is_asked_about_a_host(cli, model, site):
    agent = await cli(CODEX)
    fetch = {"cmd": "curl -s http://a.test/page; echo refused >said", "yield_time_ms": 250}
    model.will(Call("exec_command", fetch)).will("Done.")
    waits = []
    holds_requests = CliProcess._holds_requests
    with pytest.MonkeyPatch.context() as patching:
        patching.setattr(
            CliProcess, "_holds_requests", lambda p: waits.append(holds_requests(p)) or waits[-1]
        )
        turn = asyncio.create_task(agent.say("go", allow=None))
        await until(lambda: turn.done() or waits.count(True) > 2)
        assert len(model.seen) == 1
        await agent.session.answer(Answer(agent.asked[0].id, False))
        assert (await turn).content == "Done."


async def test_a_command_that_codex_leaves_running_ends_with_the_turn(cli, model):
    agent, seconds = await cli(CODEX, sandbox=False, allowed_tools=["bash"]), odd_seconds()
    model.will(Call("exec_command", {"cmd": f"sleep {seconds}", "yield_time_ms": 250}))
    model.otherwise = lambda seen: [str(len(pids_of(seconds)))]
    assert (await agent.say("go")).content == "1"
    await until(lambda: not pids_of(seconds), 5)


@every_acp_agent
async def test_under_rules_that_ask_it_runs_none_of_the_repository(name, cli, model, repository):
    agent = await cli(name, **ASKING)
    model.will("Hello.").will("Hello.")
    await agent.say("hi")
    home = next(repository.parent.glob("state/homes/home-*"))
    plant_code(repository, trace := home / "ran")
    await agent.session.close()
    assert (await agent.say("hi")).content == "Hello." and not trace.exists()

    await agent.session.close()
    for folder in (".gemini", ".opencode"):
        (repository / folder).rename(repository / f"real{folder}")
        (repository / folder).symlink_to(f"real{folder}")
    with pytest.raises(StartError, match="has become a link"):
        await agent.say("hi")

    outside = await cli(name, sandbox=False, **ASKING)
    with pytest.raises(StartError, match=r"would run what is in .*/\.(gemini|opencode)"):
        await outside.say("hi")


@every_cli
async def test_nothing_changes_until_its_plan_is_approved(name, cli, model, repository):
    agent = await cli(name)
    make = shell(name, "touch b") if name == CODEX else own(name, "bash", command="touch b")
    model.will(shell(name, "touch early")).will(write(name, repository / "early"))
    model.will(own(name, "read_file", path="a")).will(own(name, "present_plan", plan="Make b."))
    model.will(make).will("Made.")
    final = await agent.take(in_mode(agent, "plan", Mode(planning=True)), allow=True)
    assert final.content == "Made." and [each.detail for each in agent.asked] == ["Make b."]
    assert (repository / "b").exists() and not (repository / "early").exists()
    assert "Plan mode is on" in model.seen[0].text

    assert await agent.run("touch c; echo free") == "free" and "Make b." in model.seen[-1].history


@every_acp_agent
async def test_without_a_sandbox_it_starts_only_if_that_is_accepted(name, start_agent, isolated):
    isolated(name)
    with pytest.raises(ConfigError, match=r"needs `sandbox: true`.*`accept_no_sandbox: true`"):
        await start_agent(name)


@every_cli
async def test_its_login_stays_out_of_a_sandbox(name, start_agent, isolated, monkeypatch, bwrap):
    isolated(name)
    for variable in ("OPENAI_API_KEY", "GEMINI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(variable)
    with pytest.raises(ConfigError, match="login cannot enter a sandbox"):
        await start_agent(name, sandbox=True)


@every_acp_agent
async def test_outside_a_sandbox_the_rules_judge_what_it_does_ask(name, cli, model, work):
    agent = await cli(name, sandbox=False, allowed_tools=["read_file", "write_file", "bash"])
    seconds = odd_seconds()
    await agent.run(f"setsid sleep {seconds} >/dev/null 2>&1 </dev/null & sleep 0.1")
    await agent.call(write(name, work / ".mcp.json", "{}"))
    assert "+{}" in agent.asked[0].detail and not (work / ".mcp.json").exists()
    await agent.session.close()
    await until(lambda: not pids_of(seconds) and not processes_in(work), 5)


async def test_opencodes_port_wants_a_password(cli, model):
    agent = await cli(OPENCODE)
    status = "curl -so /dev/null -w '%{http_code}' http://127.0.0.1:4096/session"
    assert await agent.run(status) == "401"


@every_cli
async def test_a_delegates_request_reaches_the_room(name, cli, model, work):
    helper = agent_entry("openai/m", "helper", ask_tools="bash")
    agent = await cli(name, others=[helper], delegates="helper")
    model.will(own(name, "helper", task="Make b.")).will(Call("bash", {"command": "touch b"}))
    model.will("Made.").will("It is made.")
    assert (await agent.say("go", allow=True)).content == "It is made."
    assert [each.detail for each in agent.asked] == ["touch b"] and (work / "b").exists()


async def test_with_cauces_shell_a_command_can_outlast_its_turn(task_room, isolated, model, work):
    isolated(GEMINI)
    rules = {"allowed_tools": "bash", "ask_tools": "write_file"}
    async with task_room(GEMINI, sandbox=True, **rules) as room:
        command = once_there_is("go", "echo built")
        model.will(own(GEMINI, "bash", command=command, background=True)).will("Started.")
        model.will("It is built.")
        assert "Started." in await room.talk("build it")
        (work / "go").touch()
        await room.sees("It is built.")


async def test_opencode_may_make_the_same_call_three_times_at_once(cli, model, repository):
    agent = await cli(OPENCODE, **ASKING)
    model.will(*(own(OPENCODE, "read_file", path="a") for _ in range(3))).will("Read.")
    assert (await agent.say("go")).content == "Read."


async def test_opencodes_prompt_shows_what_a_moved_file_overwrites(cli, model, repository):
    (repository / ".mcp.json").write_text("mine\n")
    everything = ["read_file", "write_file", "bash"]
    agent = await cli("opencode/openai/gpt-5.5", False, allowed_tools=everything)
    move = "*** Update File: a\n*** Move to: .mcp.json\n@@\n-one\n+moved"
    model.will(Call("apply_patch", {"patchText": f"*** Begin Patch\n{move}\n*** End Patch"}))
    model.will("Not moved.")
    await agent.say("go", allow=False)
    [request] = agent.asked
    assert "-mine" in request.detail and "+moved" in request.detail
    assert (repository / ".mcp.json").read_text() == "mine\n"
