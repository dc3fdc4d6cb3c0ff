"""`model: acp`, with a real agent of which cauce is told nothing, and with one that misbehaves."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import acp.schema
import pytest

from cauce import ConfigError, ImagePart, Message, TextPart
from cauce.core.errors import StartError
from cauce.core.events import Checklist, ChecklistItem, Receipt, RequestWithdrawn
from cauce.core.modes import Mode
from cauce.core.session import Answer, Turn
from cauce.output.wording import cost
from tests.support.agent_clis import GEMINI
from tests.support.model_server import KEY
from tests.support.samples import png
from tests.support.sessions import Talk, only, shown
from tests.support.tools import shell
from tests.support.waiting import until

EVERYTHING = ["read_file", "write_file", "bash"]
OUTSIDE = {"accept_no_sandbox": True}


@pytest.fixture
def command(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "support/acp_agent.py", tmp_path)
    return [str(Path(sys.executable).resolve()), "./acp_agent.py"]


@pytest.fixture
def scripted(start_agent, command):
    async def start(**settings):
        session = (await start_agent("acp", command=command, **settings)).open_session()
        start_agent.stack.push_async_callback(session.close)
        return Talk(session)

    return start


async def test_gemini_cli_as_an_unknown_agent_gets_its_key_swapped(hands, isolated, model):
    isolated(GEMINI)
    line = "gemini --acp -m gemini-2.5-pro"
    agent = await hands("acp", command=line, api_key_env="GEMINI_API_KEY")
    model.will(shell(GEMINI, "env >env")).will("Done.")
    assert (await agent.say("go")).content == "Done."
    assert {each.tool for each in agent.asked} <= {"network"}  # Its telemetry is on.
    assert KEY not in (agent.folder / "env").read_text()
    assert model.seen[0].headers["x-goog-api-key"] == KEY


async def test_what_cauce_sends_is_valid_by_the_official_schema(scripted):
    agent = await scripted(**OUTSIDE, allowed_tools=[*EVERYTHING, "send_file"])
    await agent.say("ask(kind='execute', rawInput={'command': 'ls'})")
    turn = asyncio.create_task(agent.say("say('.'); receive()"))
    await until(lambda: shown(agent.events) == ".")
    await agent.session.interrupt()
    await turn
    kinds = {
        "initialize": acp.schema.InitializeRequest,
        "session/new": acp.schema.NewSessionRequest,
        "session/prompt": acp.schema.PromptRequest,
        "session/cancel": acp.schema.CancelNotification,
        None: acp.schema.RequestPermissionResponse,
    }
    received = list(map(json.loads, (Path.home() / "received").read_text().splitlines()))
    for message in received:
        kinds[message.get("method")].model_validate(message.get("params") or message["result"])
    assert {message.get("method") for message in received} == set(kinds)
    assert received[0]["params"]["clientCapabilities"] == {}


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({}, "needs `sandbox: true`"),
        ({"sandbox": True, "ask_tools": "bash"}, "ask_tools: these rules .* cannot enforce"),
        ({"sandbox": True, "allowed_tools": "read_file"}, "allowed_tools: these rules"),
        (OUTSIDE | {"allowed_tools": EVERYTHING, "ask_tools": "Edit(docs/**)"}, "cannot enforce"),
        (OUTSIDE | {"allowed_tools": EVERYTHING, "ask_tools": "git(push *)"}, "cannot enforce"),
        ({"sandbox": True, "budget": {"per_turn_usd": 1}}, "no budget can be kept"),
        (OUTSIDE | {"command": None}, "`command` is missing"),
        (OUTSIDE | {"command": "agent 'a"}, "command: a quotation mark"),
        ({"sandbox": True, "api_key_env": "HOME"}, "`base_url` is missing"),
        ({"sandbox": True, "base_url": "http://127.0.0.1:1"}, "`base_url_env` is missing"),
    ],
)
async def test_it_does_not_start_and_says_why(settings, refusal, start_agent, bwrap):
    with pytest.raises(ConfigError, match=refusal):
        await start_agent("acp", **{"command": "true"} | settings)


async def test_plan_mode_mounts_the_folder_read_only(scripted, work, bwrap):
    agent = await scripted(sandbox=True)
    steps = "sh('touch early'); ask(kind='execute', rawInput={'command': 'ls'}); ask(title='x')"
    steps += "; tool('bash', command='touch early'); tool('present_plan', plan='Make b.')"
    steps += "; tool('bash', command='touch b')"
    await agent.take(Turn("1", Message("user", steps), mode=Mode(planning=True)), allow=True)
    assert "Read-only file system\nreject_oncereject_once" in shown(agent.events)
    assert [file.name for file in work.iterdir()] == ["b"]
    await agent.say("sh('touch c'); ask(title='anything')")
    assert (work / "c").exists() and shown(agent.events) == "allow_once" and not agent.asked


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        ({"sandbox": True}, Mode("ask")),
        ({"sandbox": True}, Mode("ask", True)),
        (OUTSIDE, Mode(planning=True)),
    ],
)
async def test_a_mode_that_cannot_be_enforced_gets_no_turn(settings, mode, scripted, work, bwrap):
    agent = await scripted(**settings)
    final = await agent.take(Turn("1", Message("user", "sh('touch a')"), mode=mode))
    assert "cannot be held to" in final.error and not (work / "a").exists()


async def test_what_it_asks_is_shown_whole_and_allowed_only_once(scripted, work):
    agent = await scripted(**OUTSIDE)
    await agent.say(
        "ask(kind='execute', title='safe', rawInput={'command': 'rm x', 'cwd': '/'})", True
    )
    assert (agent.asked[0].detail, shown(agent.events)) == ("cd / && rm x", "allow_once")

    diff = {"type": "diff", "path": str(work / "a"), "oldText": "one", "newText": "two"}
    await agent.say(
        f"ask(kind='edit', content=[{diff}], locations=[{{'path': 'b'}}])", False, "No."
    )
    assert "-one\n+two\n--- b" in agent.asked[0].detail and shown(agent.events) == "reject_once"
    assert (agent.results[0].content, agent.results[0].denied) == ("No.", True)

    await agent.say("ask(kind='execute', title='cauce_bash', rawInput={'command': 'rm x'})")
    assert agent.asked and "was not run. No." in (Path.home() / "received").read_text()
    await agent.say("ask(kind='read', locations=[{'path': '../.env'}]); ask(kind='execute')")
    assert shown(agent.events) == "reject_once" * 2 and not agent.asked
    await agent.say("say(request('fs/write_text_file', path='a', content='')['error']['code'])")
    assert shown(agent.events) == "-32601"


async def test_a_link_that_is_put_in_while_a_person_is_asked_is_not_followed(scripted, work):
    agent = await scripted(**OUTSIDE)
    turn = asyncio.create_task(agent.say("ask(kind='edit', locations=[{'path': 'a'}])", None))
    [request] = await until(lambda: agent.asked)
    (work / "a").symlink_to("elsewhere")
    await agent.session.answer(Answer(request.id, True))
    await turn
    assert shown(agent.events) == "reject_once"


async def test_what_it_changes_without_a_word_is_in_the_receipt(scripted, repository):
    agent = await scripted(**OUTSIDE)
    await agent.say("sh('echo new >b')")
    assert "Changed 1 file" in only(Receipt, agent.events)[0].text


async def test_a_stop_withdraws_its_question(scripted):
    agent = await scripted(**OUTSIDE)
    turn = asyncio.create_task(agent.say("ask(kind='execute', rawInput={'command': 'ls'})", None))
    [request] = await until(lambda: agent.asked)
    await agent.session.interrupt()
    await agent.session.answer(Answer(request.id, True))
    assert (await turn).finish_reason == "cancelled" and "allow" not in shown(agent.events)
    assert [each.id for each in only(RequestWithdrawn, agent.events)] == [request.id]


async def test_each_bad_end_is_an_error_and_the_next_turn_works(scripted, monkeypatch):
    agent = await scripted(**OUTSIDE)
    for steps, error in [
        ("say('Half'); sys.exit('out of luck')", "exited before it had answered. out of luck"),
        ("result['stopReason'] = 'refusal'", "`refusal`"),
        ("send(id=message['id'], error={'code': 401, 'message': 'who?'}); receive()", "who?"),
    ]:
        final = await agent.say(steps)
        assert final.finish_reason == "error" and error in final.error
    noise = """print('[]\\n{"id": [], "method": 1}\\nnoise'); update('new')"""
    noise += "; update('tool_call', content=3)"
    assert (await agent.say(f"{noise}; say('Fine.')")).content == "Fine."
    monkeypatch.setattr("cauce.providers.agent_cli.process.SILENCE_SECS", 0.05)
    assert "was silent" in (await agent.say("receive()")).error


async def test_the_time_limit_ends_it(scripted):
    agent = await scripted(**OUTSIDE, timeout=0.05)
    assert (await agent.say("import time; time.sleep(60)")).finish_reason == "timeout"


async def test_another_version_of_the_protocol_is_refused(scripted):
    agent = await scripted(**OUTSIDE, env={"ACP_HELLO": '{"protocolVersion": 2}'})
    with pytest.raises(StartError, match="version 1 of ACP"):
        await agent.say("say('hi')")


async def test_its_plan_its_cost_and_what_it_cannot_take_are_told(scripted):
    agent = await scripted(**OUTSIDE)
    steps = "update('plan', entries=[{'content': 'Look', 'status': 'in_progress'}])"
    look = Message("user", [ImagePart("image/png", png()), TextPart(steps)])
    final = await agent.take(Turn("1", look))
    assert only(Checklist, agent.events)[0].items == [ChecklistItem("Look", "in_progress")]
    assert cost(final.usage) == "cost unknown" and "takes no images" in str(agent.events)
    for total, share in ((0.5, 0.5), (2.0, 1.5)):
        final = await agent.say(
            f"update('usage_update', cost={{'amount': {total}, 'currency': 'USD'}})"
        )
        assert final.usage.cost_usd == share
