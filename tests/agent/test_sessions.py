"""One line of YAML apart, every model gives the same agent."""

import asyncio
import sys
from pathlib import Path

import pytest

from cauce import ConfigError, Notice, PreExecutedToolCall
from cauce.core.events import ApprovalRequest, Usage
from cauce.core.session import Answer, Turn
from tests.support.agents import APIS, agent_entry
from tests.support.script import Call, Cut, Fail, Think
from tests.support.sessions import only, shown
from tests.support.tools import both_kinds, own, shell
from tests.support.waiting import free_port, pid_in, running, until

every_model = pytest.mark.parametrize("name", [*APIS, "claude-code"])
here_and_over_nats = pytest.mark.parametrize("talk_to", ["here", "nats"], indirect=True)
MCP_SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")


@every_model
@here_and_over_nats
async def test_a_tool_runs_only_once_allowed(name, talk_to, model, work):
    talk = await talk_to(name)
    model.will(Think("Hm"), "Trying.", shell(name, "touch no")).will("Denied.")
    model.will(shell(name, "touch yes; echo made-it")).will("Done.")
    assert (await talk.say("go", allow=False)).content == "Denied."
    assert talk.asked[0].detail == "touch no" and talk.results[0].is_error
    final = await talk.say("again", allow=True)
    assert (final.content, final.usage.output) == ("Done.", 14)
    assert [path.name for path in work.iterdir()] == ["yes"]
    assert talk.results[0].content.strip() == "made-it" and "Denied." in model.seen[-1].history
    numbers = [event.seq for event in talk.events if event.seq]
    assert numbers == sorted(set(numbers)) and talk.events[-1].seq == numbers[-1]


@every_model
@here_and_over_nats
async def test_stop_ends_the_tool_and_leaves_a_valid_history(name, talk_to, model, work):
    talk = await talk_to(name, allowed_tools="bash")
    model.will(shell(name, "echo $$ > pid; exec sleep 300"), shell(name, "touch later")).will("ok")
    turn = asyncio.create_task(talk.say("go"))
    pid = await pid_in(work / "pid")
    await talk.session.interrupt()
    assert (await turn).finish_reason == "cancelled"
    await until(lambda: not running(pid), 10)
    assert (await talk.say("next")).content == "ok" and not (work / "later").exists()


@both_kinds
@here_and_over_nats
async def test_max_turns_bounds_the_loop(name, talk_to, model):
    model.otherwise = lambda seen: [shell(name, "true")]
    talk = await talk_to(name, allowed_tools="bash", max_turns=2)
    assert ((await talk.say("go")).finish_reason, len(model.seen)) == ("max_turns", 2)


@both_kinds
async def test_the_timeout_does_not_count_a_wait_for_a_person(name, talk_to, model):
    seconds = 3 if name == "claude-code" else 0.5
    talk = await talk_to(name, timeout=seconds)
    model.will(shell(name, "touch a; echo ran"), shell(name, "touch b; sleep 300"))
    turn = asyncio.create_task(talk.say("go", allow=None))
    await until(lambda: talk.asked)
    await asyncio.sleep(seconds)
    await talk.session.answer(Answer(talk.asked[0].id, True))
    await until(lambda: len(talk.asked) == 2)
    await talk.session.answer(Answer(talk.asked[1].id, True))
    assert (await turn).finish_reason == "timeout" and talk.results[0].content.strip() == "ran"


async def test_a_conversation_moves_through_every_model(talk_to, model):
    history, state = [], {}
    for number, name in enumerate(["claude-code", *APIS, "sonnet", "claude-code"]):
        talk = await talk_to(name, allowed_tools="bash")
        talk.history, talk.state = history, state
        call = shell(name, f"echo out{number}")
        call.id = "an id.that:Anthropic/refuses" if name == "ollama/m" else call.id
        model.will(Think("Hm"), call).will(f"answer{number}")
        assert (await talk.say("go")).content == f"answer{number}"
        assert all(f"answer{n}" in model.seen[-1].history for n in range(number))
        assert ("sealed" in model.seen[-1].text) == (name == "openai-responses/m")
        assert ('"sig"' in model.seen[-1].text) == (name in ("sonnet", "claude-code"))
        await talk.session.close()


@pytest.mark.parametrize("name", APIS)
@here_and_over_nats
async def test_a_call_from_a_cut_stream_never_runs(name, talk_to, model, work):
    talk = await talk_to(name, allowed_tools="bash")
    model.will("Ru", shell(name, "touch cut"), Cut()).will("Run.", shell(name, "touch whole"))
    model.will("Done.")
    await talk.say("go")
    assert shown(talk.events) == "Run.Done." and [p.name for p in work.iterdir()] == ["whole"]


async def test_mistakes_go_back_to_the_model(talk_to, model):
    talk = await talk_to("openai/m", allowed_tools=["bash"])
    calls = [Call("nope", {}), Call("bash", '{"command": '), Call("bash", {"cmd": "ls"})]
    model.will(*calls, shell("", "exit 3"), Call("read_file", {"path": "a"})).will("ok")
    assert (await talk.say("go")).content == "ok"
    causes = ["no tool `nope`", "not a JSON object", "Bad arguments", "status 3", "no tool"]
    assert all(r.is_error and c in r.content for r, c in zip(talk.results, causes, strict=True))


@both_kinds
async def test_functions_and_mcp_tools_follow_the_same_rules(name, talk_to, model, tmp_path):
    module = f"tools_{name[:6]}"
    code = 'def shout(text: str, times: int = 1):\n    "Loud."\n    return text.upper() * times'
    (tmp_path / f"{module}.py").write_text(code)
    talk = await talk_to(
        name,
        tools=f"{module}:shout",
        mcp_servers={"sums": {"command": sys.executable, "args": MCP_SERVER}},
        allowed_tools=["mcp__sums__add", "mcp__sums__variables"],
        ask_tools=["shout"],
    )
    calls = [Call("mcp__sums__add", {"a": 2, "b": 3}), own(name, "shout", text="hi", times=2)]
    model.will(*calls, Call("mcp__sums__variables", {})).will("ok")
    await talk.say("go", allow=True)
    assert [each.tool for each in talk.asked] == ["shout"]
    assert [result.content for result in talk.results[:2]] == ["5", "HIHI"]
    assert "PATH" in talk.results[2].content and "API_KEY" not in talk.results[2].content
    assert "Loud." in model.seen[0].text and "mcp__sums__die" not in model.seen[0].text
    model.will(own(name, "shout", text="no")).will("ok")
    await talk.say("again", allow=False)
    assert talk.results[0].is_error


async def test_an_mcp_server_that_died_is_started_again(talk_to, model):
    servers = {"sums": {"command": sys.executable, "args": MCP_SERVER}}
    talk = await talk_to("openai/m", mcp_servers=servers, allowed_tools="sums")
    model.will(Call("mcp__sums__die", {}), Call("mcp__sums__add", {"a": 1, "b": 1})).will("ok")
    await talk.say("go")
    assert (talk.results[0].is_error, talk.results[1].content) == (True, "2")


async def test_an_mcp_server_over_http(talk_to, model):
    argv = [sys.executable, MCP_SERVER, str(port := free_port())]
    server = await asyncio.create_subprocess_exec(*argv)

    async def listening():
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        except OSError:
            return False
        return True

    try:
        await until(listening)
        talk = await talk_to(
            "sonnet", mcp_servers={"sums": {"url": f"http://127.0.0.1:{port}/mcp"}}
        )
        model.will(Call("mcp__sums__add", {"a": 1, "b": 2})).will("ok")
        await talk.say("go", allow=True)
        assert (len(talk.asked), talk.results[0].content) == (1, "3")
    finally:
        server.kill()
        await server.wait()


@pytest.mark.parametrize(
    ("name", "other"), [("openai/m", "claude-code"), ("claude-code", "ollama/m")]
)
@here_and_over_nats
async def test_a_delegates_steps_requests_stop_and_cost_are_the_turns(
    name, other, talk_to, model, work
):
    talk = await talk_to(name, [agent_entry(other, "dev-bot")], delegates="dev-bot")
    model.will(own(name, "dev-bot", task="Make it")).will("Making.", shell(other, "touch made"))
    model.will("It is made.").will("Dev made it.")
    final = await talk.say("go", allow=True)
    assert (shown(talk.events), final.usage.output) == ("Making.Dev made it.", 28)
    assert len(only(PreExecutedToolCall, talk.events)) == 2 and (work / "made").exists()
    assert len(only(ApprovalRequest, talk.events)) == 1 and "It is made." in model.seen[3].history

    model.will(own(name, "dev-bot", task="More")).will(
        shell(other, "echo $$ > pid; exec sleep 300")
    )
    turn = asyncio.create_task(talk.say("again", allow=True))
    pid = await pid_in(work / "pid")
    assert "It is made." in model.seen[-1].history
    await talk.session.interrupt()
    assert (await turn).finish_reason == "cancelled"
    assert sum(each.output for each in only(Usage, talk.events)) == 14
    await until(lambda: not running(pid), 10)


async def test_a_cycle_of_delegates_is_a_config_error(talk_to):
    with pytest.raises(ConfigError, match=r"cauce.yaml:\d+: .*main → b → main is a cycle"):
        await talk_to("sonnet", [agent_entry("sonnet", "b", delegates="main")], delegates="b")


@pytest.mark.parametrize("name", ["sonnet", "claude-code"])
@here_and_over_nats
async def test_a_fallback_takes_over_and_says_so(name, talk_to, model):
    patience = {"max_retries": 0} if name == "sonnet" else {"env": {"CLAUDE_CODE_MAX_RETRIES": 0}}
    talk = await talk_to(name, fallback=["ollama/m"], **patience)
    model.otherwise = lambda seen: ["Whole."] if "options" in seen.body else [Fail(500)]
    model.will("Ha", Cut())
    assert (await talk.say("go")).content == shown(talk.events) == "Whole."
    assert "ollama/m takes this turn" in only(Notice, talk.events)[-1].text


async def test_no_fallback_once_a_tool_has_run(talk_to, model):
    talk = await talk_to("sonnet", fallback="ollama/m", max_retries=0, allowed_tools="bash")
    model.will(shell("", "true")).will(Fail(500))
    assert ((await talk.say("go")).finish_reason, len(model.seen)) == ("error", 2)


@here_and_over_nats
async def test_a_history_that_outgrows_the_context_is_summarised(talk_to, model):
    def small_model(seen):
        if len(seen.history) > 3000:
            return [Fail(400, "maximum context length exceeded")]
        return ["THE SUMMARY" if "Summarise this" in seen.history else "fine"]

    model.otherwise = small_model
    talk = await talk_to("openai/m")
    for number in range(12):
        assert (await talk.say(f"turn{number} " + "x" * 600)).content == "fine"
    last = model.seen[-1].history
    assert "THE SUMMARY" in last and "turn10 " in last and "turn0 " not in last
    assert "context" in (await talk.say("x" * 4000)).error


async def test_a_summary_that_fails_ends_the_turn_and_loses_no_history(talk_to, model):
    model.will("first answer").will(Fail(400, "prompt is too long")).will(" ").will("ok")
    talk = await talk_to("sonnet")
    await talk.say("first question")
    assert "could not be summarised" in (await talk.say("more")).error
    await talk.say("again")
    assert "first answer" in model.seen[-1].history


async def test_one_turn_that_outgrows_the_context_loses_old_results(talk_to, model):
    model.will(shell("", "seq 2000")).will(Fail(400, "prompt is too long")).will("ok")
    talk = await talk_to("sonnet", allowed_tools="bash")
    final = await talk.say("go")
    assert final.content == "ok" and "1999" not in model.seen[-1].history
    assert "1999" in final.messages[1].parts[0].content


@both_kinds
@here_and_over_nats
async def test_compacting_on_request(name, talk_to, model):
    talk = await talk_to(name)
    model.will("first answer").will("<summary>THE SUMMARY</summary>").will("ok")
    await talk.say("first question")
    turn = Turn("t", talk.history[0].messages[0], talk.history, talk.state, compact=True)
    await talk.take(turn)
    assert "summarised" in only(Notice, talk.events)[0].text
    await talk.say("next")
    assert "THE SUMMARY" in model.seen[-1].history
