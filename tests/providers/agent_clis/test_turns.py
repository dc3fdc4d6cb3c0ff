"""What Codex, Gemini CLI and OpenCode promise in a conversation, each in the sandbox."""

import asyncio
import re
import shutil

import pytest

from cauce import ImagePart, Message, TextPart
from cauce.core.events import Receipt, Steered, TextDelta
from cauce.core.messages import PreExecutedToolCall
from cauce.core.session import Answer, Steer, Turn
from cauce.core.work import Errand
from cauce.providers.acp.client import AcpClient
from cauce.providers.agent_cli.memory import latest_images_that_fit
from tests.support.agent_clis import CODEX, GEMINI, OPENCODE, every_cli, processes_in, short
from tests.support.dialects import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.model_server import KEY
from tests.support.samples import png
from tests.support.sandbox import CLONE, marker, odd_seconds, pids_of
from tests.support.script import Call, Cut, Fail, Hold, RanOut, Think
from tests.support.sessions import only, shown
from tests.support.tools import Gate, own, shell, write
from tests.support.waiting import until


@every_cli
async def test_a_task_streams_runs_unasked_and_gets_its_receipt(name, cli, model, repository):
    (repository / "AGENTS.md").write_text("Prices are in cents.")
    (repository / "GEMINI.md").write_text("Prices are in cents.")
    (repository / ".env").write_text("OF_THE_PROJECT=1")
    agent = await cli(name, system_prompt="Be terse.")
    model.will(Think("**Hm** so"), "Looking.", shell(name, "echo made >>a; env; cat a"))
    model.will(write(name, repository / "b", "new")).will(own(name, "send_file", path="a"))
    model.will("It is ", hold := Hold(), "done, señor. 🗼")
    look = Message("user", [ImagePart("image/png", png()), TextPart("fix it")])
    turn = asyncio.create_task(agent.take(Turn("first", look)))
    await until(lambda: turn.done() or shown(agent.events).endswith("It is "))
    hold.go.set()
    final = await turn
    assert (final.finish_reason, final.error) == ("stop", None)
    assert final.content == "It is done, señor. 🗼"
    assert shown(agent.events) == "Looking." + final.content and not agent.asked
    assert "so" in "".join(each.reasoning for each in only(TextDelta, agent.events))
    calls = [(call.name, call.arguments) for call in only(PreExecutedToolCall, agent.events)]
    assert calls == [
        ("Bash", {"command": "echo made >>a; env; cat a"}),
        ("Edit", {"file_path": str(repository / "b")}),
        ("send_file", {"path": "a"}),
    ]
    assert [each.is_error for each in agent.results] == [False] * 3
    assert "one\nmade" in agent.results[0].content and KEY not in agent.results[0].content
    assert "OF_THE_PROJECT" not in agent.results[0].content
    assert "Changed 2 files, +2 −0" in only(Receipt, agent.events)[0].text
    assert all(each in model.seen[0].text for each in ("Be terse.", "in cents", "fix it", "iVBOR"))
    assert KEY in str(model.seen[0].headers)
    assert (final.usage.input, final.usage.output) == (4 * INPUT_TOKENS, 4 * OUTPUT_TOKENS)
    assert final.usage.cost_usd > 0

    await agent.session.close()
    assert not processes_in(repository)


@every_cli
async def test_it_resumes_or_is_told_again_and_forgets_what_was_undone(name, cli, model):
    first = await cli(name)
    model.otherwise = lambda seen: ["Noted."]
    await first.say("the word is plum")
    await first.session.close()

    async def after_a_restart(before, text):
        again = cli.again(first)
        again.history, again.state = before.history, before.state
        assert (await again.say(text)).content == shown(again.events) == "Noted."
        await again.session.close()
        return again, model.seen[-1].history

    second, asked = await after_a_restart(first, "and fig")
    assert asked.count("plum") == 1 and "<history>" not in asked

    home = next(first.folder.parent.glob("state/homes/home-*"))
    shutil.rmtree(home)
    third, asked = await after_a_restart(second, "and quince")
    assert asked.count("plum") == asked.count("and fig") == 1 and "<history>" in asked

    third.history.pop()
    _, asked = await after_a_restart(third, "and pear")
    assert "and fig" in asked and "quince" not in asked


@every_cli
async def test_it_goes_on_in_a_new_folder_after_a_merge(name, cli, model, repository):
    agent = await cli(name, **CLONE)
    await agent.run("echo plum >b")
    merge = Turn("m", Message("user", ""), list(agent.history), agent.state, errand=Errand("merge"))
    await agent.take(merge)
    assert (repository / "b").exists()
    assert await agent.run("cat b") == "plum" and "echo plum" in model.seen[-1].history


@every_cli
async def test_a_resumed_session_gets_the_instructions_of_today(name, cli, model):
    before = await cli(name, system_prompt="Be terse.")
    model.otherwise = lambda seen: ["Noted."]
    await before.say("hi")
    await before.session.close()
    after = await cli(name, system_prompt="Be thorough.")
    after.history, after.state = before.history, before.state
    await after.say("again")
    assert "Be thorough." in model.seen[-1].text and "<history>" not in model.seen[-1].text


@every_cli
async def test_a_process_that_was_started_ahead_leaves_nothing(name, cli, repository, tmp_path):
    agent = await cli(name, **CLONE)
    await agent.session.prepare({})
    assert processes_in(tmp_path / "state") and agent.agent.processes["warm"] == 1
    await agent.session.close()
    assert not list(tmp_path.glob("state/worktrees/cauce-*")) + list(tmp_path.glob("state/homes/*"))


async def test_outside_a_sandbox_too_an_answer_that_gemini_gave_up_on_is_an_error(cli, model):
    agent = await cli(GEMINI, sandbox=False)
    model.otherwise = lambda seen: ["Half", Cut()]
    assert "broken off" in (await agent.say("hi")).error


async def test_gemini_may_run_one_command_many_times(cli, model):
    agent = await cli(GEMINI)
    await agent.run(*["true"] * 6)
    assert len(agent.results) == 6


@every_cli
async def test_a_stop_ends_the_command_and_the_conversation_goes_on(name, cli, model):
    agent, seconds = await cli(name), odd_seconds()
    model.will(shell(name, f"setsid sleep {seconds} & sleep {seconds}")).will("Next.")
    turn = asyncio.create_task(agent.say("the word is plum"))
    await until(lambda: len(pids_of(seconds)) == 2)
    await agent.session.interrupt()
    assert (await turn).finish_reason == "cancelled"
    await until(lambda: not pids_of(seconds), 5)
    assert (await agent.say("go on")).content == "Next."
    assert "plum" in model.seen[-1].history


@every_cli
async def test_chat_text_stays_text(name, cli, model, repository):
    secret = marker(repository / ".agents/skills/deploy/SKILL.md")
    skill = f"---\nname: deploy\ndescription: Deploys.\n---\n{secret}"
    (repository / ".agents/skills/deploy/SKILL.md").write_text(skill)
    agent = await cli(name)
    model.otherwise = lambda seen: ["Text."]
    linked = f"[$x]({repository}/.agents/skills/deploy/SKILL.md)"
    for text in ("/review !`touch ran`", " /init", "$init", "/logout", "$deploy @a", linked):
        assert (await agent.say(text)).content == "Text."
        assert text.strip() in model.seen[-1].history.replace("\u200b", "")
    assert secret not in model.seen[-1].text and not (repository / "ran").exists()


@every_cli
async def test_an_error_of_the_api_is_no_answer_and_a_cut_one_comes_once(name, cli, model):
    agent = await cli(name)
    model.otherwise = lambda seen: [Fail(400, "no such thing")]
    final = await agent.say("hi")
    assert (final.finish_reason, final.fault, shown(agent.events)) == ("error", None, "")
    assert "no such thing" in final.error

    model.otherwise = lambda seen: [Fail(401, f"bad key {KEY}")]
    final = await agent.say("hi")
    assert "Check the key in" in final.error and KEY not in final.error

    model.will("Half an ans", Cut()).will("The whole answer.")
    assert (await agent.say("hi")).content == shown(agent.events) == "The whole answer."

    model.otherwise = lambda seen: ["Too lo", RanOut()]
    assert (await agent.say("hi")).finish_reason == "max_tokens"

    model.seen.clear()
    model.otherwise = lambda seen: ["Half", Cut()]
    final = await agent.say("hi")
    assert (final.finish_reason, final.fault) == ("error", "down") and len(model.seen) <= 4


async def test_no_request_is_paid_for_once_the_turn_is_given_up(cli, model, monkeypatch):
    """OpenCode asks again at once, and here it never hears that it should stop."""
    monkeypatch.setattr(AcpClient, "cancel", lambda self: None)
    agent = await cli(OPENCODE)
    model.otherwise = lambda seen: ["Half", Cut()]
    assert (await agent.say("hi")).finish_reason == "error" and len(model.seen) == 4


async def test_gemini_goes_on_after_an_output_has_filled_its_context(cli, model):
    agent = await cli(GEMINI)
    model.will(shell(GEMINI, "seq 700000")).will("It counts.")
    assert "context is full" in (await agent.say("look")).error
    assert (await agent.say("continue")).content == "It counts."
    assert "seq 700000" in model.seen[-1].history and len(model.seen[-1].history) < 100_000


async def test_geminis_answers_around_a_call_that_it_refuses_stay_apart(cli, model):
    agent = await cli(GEMINI)
    model.will("Fir", "st.", Call("no_such_tool", {})).will("Sec", "ond.")
    assert (await agent.say("go")).content == "First.\n\nSecond."


async def test_a_new_session_sees_the_earlier_images_unless_a_turn_has_failed(
    task_room, isolated, model, repository
):
    isolated(GEMINI)
    model.otherwise = lambda seen: ["Seen."]
    async with task_room(GEMINI, sandbox=True) as room:
        await room.talk("Look", attachments=[room.upload("a.png", png(), "image/png")])
        for text in ("Something else", "/undo", "What was in it?"):
            await room.talk(text)
        assert model.seen[-1].history.count("image/png") == 1
        model.will(Fail(400, "no images"))
        await room.talk("Again")
        assert "no longer sees 1 of the earlier images" in await room.talk("And again")
        assert "image/png" not in model.seen[-1].history


def test_only_the_latest_images_that_fit_are_sent_again():
    old, large, small = (
        ImagePart(data=bytes(size), media_type="image/png") for size in (9, 8 << 20, 5)
    )
    assert latest_images_that_fit([old, large, small]) == [small]


@pytest.mark.parametrize("name", [CODEX, OPENCODE], ids=short)
async def test_a_message_joins_at_the_next_result_or_is_left(name, cli, model, work):
    agent, gate = await cli(name), Gate(work)
    model.will(shell(name, gate.command + "; sleep 1")).will("In Decimal.")
    turn = asyncio.create_task(agent.say("fix the cart"))
    await gate.reached()
    await agent.session.steer(Steer("s", message := Message("user", "/use Decimal")))
    gate.open()
    final = await turn
    assert final.content == "In Decimal." and len(model.seen) == 2
    assert final.record[-2] == message and len(only(Steered, agent.events)) == 1
    assert model.seen[1].history.count("/use Decimal") == 1

    model.will("Nearly", hold := Hold(), " done.").will("Next.")
    turn = asyncio.create_task(agent.say("and now"))
    await hold.reached.wait()
    await agent.session.steer(Steer("late", Message("user", "too late")))
    hold.go.set()
    assert (await turn).content == "Nearly done." and not only(Steered, agent.events)
    await agent.say("something else")
    assert "too late" not in model.seen[-1].history


@pytest.mark.parametrize("name", [CODEX, OPENCODE], ids=short)
async def test_a_stop_takes_back_a_message_that_it_was_given(name, cli, model, work):
    agent, gate = await cli(name), Gate(work)
    model.will(shell(name, gate.command)).will("Next.")
    turn = asyncio.create_task(agent.say("fix the cart"))
    await gate.reached()
    await agent.session.steer(Steer("s", Message("user", "use Decimal")))
    await agent.session.interrupt()
    assert (await turn).finish_reason == "cancelled" and not only(Steered, agent.events)
    assert (await agent.say("something else")).content == "Next."
    assert "fix the cart" in model.seen[-1].history and "Decimal" not in model.seen[-1].history


async def test_a_message_can_be_withdrawn_while_a_person_is_asked(cli, model):
    agent = await cli(CODEX, ask_tools="bash")
    model.will(shell(CODEX, "true")).will("Done.")
    turn = asyncio.create_task(agent.say("fix the cart", allow=None))
    [request] = await until(lambda: agent.asked)
    for text in ("use float", "use Decimal"):
        await agent.session.steer(Steer(text, Message("user", text)))
    await agent.session.withdraw("use float")
    await agent.session.answer(Answer(request.id, True))
    await turn
    assert "use Decimal" in model.seen[1].history and "use float" not in model.seen[1].history


async def test_gemini_cannot_be_steered_and_the_room_is_told(cli, model, work):
    agent, gate = await cli(GEMINI), Gate(work)
    model.will(shell(GEMINI, gate.command)).will("Done.")
    turn = asyncio.create_task(agent.say("fix the cart"))
    await gate.reached()
    await agent.session.steer(Steer("s", Message("user", "use Decimal")))
    gate.open()
    assert (await turn).content == "Done." and not only(Steered, agent.events)
    assert "Yours is queued" in agent.notices and "Decimal" not in model.seen[-1].history


@pytest.mark.parametrize("name", ["codex", "gemini-cli", "opencode"])
async def test_one_word_is_all_it_takes_and_a_budget_holds(name, cli, model, repository):
    def answer(seen):
        is_routing = "responseJsonSchema" in seen.text and "tools" not in seen.body
        route = '{"complexity_reasoning": "", "complexity_score": 90, "reasoning": "", '
        return [route + '"model_choice": "pro"}'] if is_routing else ["Hello."]

    agent = await cli(name, **CLONE, budget={"per_turn_usd": 1})
    model.otherwise = answer
    final = await agent.say("hi")
    assert final.content == "Hello." and final.usage.cost_usd > 0 and not agent.asked
    assert not re.search(r'"name": "(spawn_agent|invoke_agent|task)"', model.seen[-1].text)

    model.seen.clear()
    again = Turn("t", Message("user", "more"), agent.history, agent.state, allowance_usd=0)
    assert "budget is spent" in (await agent.take(again)).error and not model.seen


async def test_a_model_that_no_list_has_is_of_unknown_cost(cli, model):
    agent = await cli("opencode/homemade", base_url=f"{model.url}/v1")
    model.will("Hello.")
    usage = (await agent.say("hi")).usage
    assert (usage.cost_usd, usage.unpriced) == (0, INPUT_TOKENS + OUTPUT_TOKENS)
    assert model.seen[0].body["model"] == "homemade"
