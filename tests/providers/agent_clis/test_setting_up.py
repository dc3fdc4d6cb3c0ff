"""Finding the CLIs, choosing their keys, and refusing one that no longer keeps its word."""

import json
import re
import sys
from pathlib import Path

import pytest

from cauce import ConfigError, Final, Message, default_registry
from cauce.app.setup import read_config
from cauce.core.errors import StartError
from cauce.core.session import PastTurn, Turn
from cauce.providers.agent_cli.known import KNOWN
from cauce.providers.agent_cli.memory import MAX_RETOLD_CHARS, Memory, latest_turns_that_fit
from tests.support.agent_clis import CODEX, GEMINI, OPENCODE, installed
from tests.support.command import cauce, make_repository, write_config
from tests.support.model_server import KEY
from tests.support.tools import shell

TOP = Path(__file__).parents[3]


def changed(folder, name, old, new):
    """The real CLI, without the arguments that hold `old`, and with `new` for it in its input."""
    script = folder / "changed"
    script.write_text(
        f"#!{sys.executable}\nimport subprocess, sys\n"
        f"argv = [{installed(name).name!r}, *(a for a in sys.argv[1:] if {old!r} not in a)]\n"
        "cli = subprocess.Popen(argv, stdin=subprocess.PIPE, text=True, bufsize=1)\n"
        f"for line in sys.stdin: cli.stdin.write(line.replace({old!r}, {new!r}))\n"
        "cli.stdin.close(); cli.wait()\n"
    )
    script.chmod(0o755)
    return str(script)


def test_the_tested_versions_are_those_of_the_tests_and_the_manual():
    for cli in KNOWN:
        assert f".tools/{cli.model}-{cli.tested}\n" in (TOP / "Makefile").read_text()
        assert cli.tested in (TOP / "docs/agent-clis.md").read_text()


async def test_init_offers_a_cli_that_it_finds_and_names_its_version(isolated, work):
    make_repository(work)
    ran = await cauce(work, "init", "--channel", "web", env=isolated(GEMINI))
    assert "gemini-cli: gemini is on PATH, in version 0.72.0, which cauce was tested" in ran.out


async def test_from_init_to_an_answer(isolated, model, tmp_path, work):
    env = isolated(GEMINI)
    env = {key: value for key, value in env.items() if not key.startswith(("OPEN", "ANTH"))}
    make_repository(work)
    await cauce(work, "init", "--channel", "web", "--model", GEMINI, env=env)
    assert "sandbox: true" in (work / "cauce.yaml").read_text()
    del env["GEMINI_API_KEY"]  # It is in the .env now.
    ran = await cauce(work, "doctor", env=env)
    assert re.search(r"ok +agent .*tested with\. Gemini CLI bills .*GEMINI_API_KEY", ran.out)
    model.will(shell(GEMINI, "echo hi")).will("Hello.")
    assert (await cauce(work, "run", "hi", env=env)).out == "Hello.\n"


async def test_init_keeps_the_key_of_the_vendor_that_the_model_names(isolated, work):
    make_repository(work)
    options = ("--channel", "web", "--model", "opencode/openai/gpt-5.5")
    await cauce(work, "init", *options, env=isolated(OPENCODE))
    assert re.findall(r"\w+_API_KEY", (work / ".env").read_text()) == ["OPENAI_API_KEY"]


async def test_init_keeps_that_key_too_for_an_alias_that_it_adds(isolated, work, tmp_path):
    make_repository(work)
    (desk := tmp_path / "desk").mkdir()
    first = {"name": "first", "model": "ollama/small"}
    write_config(desk, agents=[first], aliases={"big": "opencode/openai/gpt-5.5"})
    options = ("--add", "--config", str(desk / "cauce.yaml"), "--model", "big")
    await cauce(work, "init", *options, env=isolated(OPENCODE))
    assert re.findall(r"\w+_API_KEY", (desk / ".env").read_text()) == ["OPENAI_API_KEY"]


@pytest.mark.parametrize("policy", ["never", "gone"])
async def test_a_codex_without_the_policy_does_not_start(policy, start_agent, isolated, tmp_path):
    isolated(CODEX)
    binary = changed(tmp_path, CODEX, ':"untrusted"', f':"{policy}"')
    with pytest.raises(StartError, match=r"no longer has the policy.*codex@0\.172"):
        await start_agent(CODEX, binary=binary)


async def test_a_codex_that_acts_unasked_all_the_same_is_ended(talk_to, isolated, model, tmp_path):
    isolated(CODEX)
    binary = changed(tmp_path, CODEX, '"input":', '"approvalPolicy":"never","input":')
    talk = await talk_to(CODEX, binary=binary)
    model.otherwise = lambda seen: [shell(CODEX, "true")]
    assert "without asking, and was ended" in (await talk.say("go")).error


async def test_a_gemini_cli_that_keeps_its_tools_is_ended(talk_to, isolated, model, tmp_path):
    isolated(GEMINI)
    binary = changed(tmp_path, GEMINI, "policy=", "")
    talk = await talk_to(GEMINI, binary=binary, accept_no_sandbox=True)
    model.will(shell(GEMINI, "touch a")).will(shell(GEMINI, "ls"))
    model.otherwise = lambda seen: ["Done."]
    assert "had turned off, and was ended" in (await talk.say("go", allow=True)).error
    assert not talk.asked and not (tmp_path / "work/a").exists()


async def test_codex_uses_its_login_but_not_the_rest_of_its_folder(
    start_agent, isolated, monkeypatch, tmp_path
):
    isolated(CODEX)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(ConfigError, match="no key and no login"):
        await start_agent(CODEX)
    (own := Path.home() / ".codex").mkdir(exist_ok=True)
    (own / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": KEY}))
    (own / "config.toml").write_text("not TOML, so it would not start")
    await start_agent(CODEX)
    assert (tmp_path / "state/agent-clis/codex-login/.codex/auth.json").samefile(own / "auth.json")


def test_no_key_address_or_binary_passes_to_another_cli(tmp_path):
    settings = {"api_key_env": "ANTHROPIC_API_KEY", "binary": "claude-next"}
    others = {"base_url": "http://127.0.0.1:1", "models": ["codex", "opencode", "claude-code/opus"]}
    agents = [
        {"name": "a", "model": "claude-code", "model_config": settings | others},
        {"name": "moved", "model": "gemini-cli", "model_config": settings},
    ]
    write_config(tmp_path, agents=agents)
    config = read_config(tmp_path / "cauce.yaml")
    found = [(m.settings.binary, m.settings.key_variable) for m in config.agent("a").alternatives]
    assert found == [
        ("codex", "OPENAI_API_KEY"),
        ("opencode", None),
        ("claude-next", "ANTHROPIC_API_KEY"),
    ]
    assert [each.settings.base_url for each in config.agent("a").alternatives[:2]] == [None, None]
    assert config.agent("moved").settings.key_variable == "GEMINI_API_KEY"


async def test_opencode_sends_no_vendor_the_key_of_another(isolated):
    isolated(OPENCODE)
    settings = {"api_key_env": "OPENAI_API_KEY", "sandbox": True}
    async with default_registry().build(OPENCODE, settings) as provider:
        assert "the API key in ANTHROPIC_API_KEY" in await provider.start()


def test_a_session_is_kept_through_one_passing_failure_and_no_other():
    memory, down = Memory("any"), Final(finish_reason="error", fault="down")

    def after(*finals):
        state = {}
        for final in finals:
            turn = Turn("t", Message("user", "hi"), state=state)
            state = state | memory.taken(turn, "one", []) | memory.ended(turn, final, False)
        return memory.session_in(state)

    assert after(Final(), down) == after(down, Final(), down) == "one"
    assert after(down, down) is after(Final(finish_reason="error")) is None


def test_a_history_that_is_too_long_to_tell_again_loses_its_oldest_turns():
    turns = [PastTurn(str(n), [Message("user", "x" * (MAX_RETOLD_CHARS // 3))]) for n in range(4)]
    assert latest_turns_that_fit(turns) == turns[2:]
    assert latest_turns_that_fit(turns[:2]) == turns[:2]
