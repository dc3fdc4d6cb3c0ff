"""What every provider does with a message that is offered to its running turn."""

import asyncio

import pytest

from cauce import ImagePart, Message, TextPart
from cauce.core.events import Steered
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.core.session import Answer, File, Steer
from tests.support.agent_clis import CODEX
from tests.support.agents import APIS
from tests.support.samples import png
from tests.support.script import Call, Hold
from tests.support.sessions import only
from tests.support.tools import both_kinds, shell
from tests.support.waiting import until

everywhere = pytest.mark.parametrize(
    ("name", "talk_to"),
    [*((name, "here") for name in [*APIS, "claude-code", CODEX]), ("claude-code", "nats")],
    indirect=["talk_to"],
)


@pytest.fixture(autouse=True)
def its_cli(request):
    if "name" in request.fixturenames and request.getfixturevalue("name") == CODEX:
        request.getfixturevalue("isolated")(CODEX)


def steer(text, **more):
    return Steer(text, Message("user", text), **more)


async def at_prompt(talk, text="fix the cart"):
    """Begins a turn, and returns it with its first request."""
    talk.events = []
    turn = asyncio.create_task(talk.say(text, allow=None))
    return turn, (await until(lambda: talk.asked))[0]


@everywhere
async def test_it_joins_at_the_next_result_or_is_left_for_the_next_turn(name, talk_to, model, work):
    talk = await talk_to(name, allowed_tools="bash")
    model.will(hold := Hold(), shell(name, "sleep 0.3")).will("In Decimal.")
    turn = asyncio.create_task(talk.say("fix the cart"))
    await hold.reached.wait()
    look = Message("user", [ImagePart("image/png", png()), TextPart("like this")])
    offers = [steer("use Decimal", files=[File("attachments/a", b"a")]), Steer("look", look)]
    for each in [*offers, offers[0]]:
        await talk.session.steer(each)
    hold.go.set()
    final = await turn
    assert final.content == "In Decimal." and len(model.seen) == 2
    kinds = [type(each) for each in only(PreExecutedToolResult | Steered, talk.events)]
    assert kinds == [PreExecutedToolResult, Steered, Steered]
    asked = model.seen[1].history
    assert asked.count("use Decimal") == 1 and "iVBOR" in asked
    assert asked.index("sleep 0.3") < min(asked.index("use Decimal"), asked.index("like this"))
    assert final.record[-3:-1] == [offers[0].message, look]
    assert (work / "attachments/a").read_bytes() == b"a"

    model.will("Nearly", hold := Hold(), " done.").will(shell(name, "true")).will("Next.")
    turn = asyncio.create_task(talk.say("and now"))
    await hold.reached.wait()
    await talk.session.steer(steer("too late"))
    hold.go.set()
    assert (await turn).content == "Nearly done." and not only(Steered, talk.events)
    assert (await talk.say("something else")).content == "Next."
    assert "too late" not in model.seen[-1].history
    assert model.seen[-1].history.count("use Decimal") == 1


@everywhere
async def test_one_that_is_withdrawn_in_time_never_reaches_the_model(name, talk_to, model):
    talk = await talk_to(name)
    model.will(shell(name, "touch a")).will("Done.")
    turn, request = await at_prompt(talk)
    await talk.session.steer(steer("use float"))
    await talk.session.steer(steer("use Decimal"))
    await asyncio.sleep(0.05)
    await talk.session.withdraw("use float")
    await asyncio.sleep(0.05)
    await talk.session.answer(Answer(request.id, True))
    await turn
    assert len(only(Steered, talk.events)) == 1
    assert "use Decimal" in model.seen[1].history and "use float" not in model.seen[1].history


@both_kinds
async def test_a_stop_takes_a_waiting_message_with_it(name, talk_to, model):
    talk = await talk_to(name)
    model.will(shell(name, "touch a")).will("Next.")
    turn, _ = await at_prompt(talk)
    await talk.session.steer(steer("use Decimal"))
    await asyncio.sleep(0.05)
    await talk.session.interrupt()
    assert (await turn).finish_reason == "cancelled" and not only(Steered, talk.events)
    assert (await talk.say("something else")).content == "Next."
    assert len(model.seen) == 2 and "use Decimal" not in model.seen[1].history


@both_kinds
async def test_it_waits_for_an_open_prompt_and_survives_a_no(name, talk_to, model, work):
    talk = await talk_to(name)
    model.will(shell(name, "touch a")).will("Fine.")
    turn, request = await at_prompt(talk)
    await talk.session.steer(steer("use Decimal"))
    await talk.session.answer(Answer(request.id, False))
    await turn
    assert [(each.is_error, each.denied) for each in talk.results] == [(True, True)]
    assert only(Steered, talk.events) and "use Decimal" in model.seen[1].history


@pytest.mark.parametrize("quick", [False, True])
async def test_one_that_claude_code_gets_just_after_a_result_starts_no_turn(talk_to, model, quick):
    """cauce reads late here, so it hands the message over when the call has ended already."""
    talk = await talk_to("claude-code", allowed_tools="bash")
    hold = Hold()
    model.will(Call("NoSuchTool", {})).will(hold, "Done.")
    model.otherwise = lambda seen: ["Next."]
    if quick:
        hold.go.set()
    run = talk.session.run

    async def reading_late(turn):
        async for event in run(turn):
            yield event
            if isinstance(event, PreExecutedToolCall):
                await hold.reached.wait()
                await asyncio.sleep(0.3 if quick else 0)
                await talk.session.steer(steer("use Decimal"))
                asyncio.get_running_loop().call_later(0.3, hold.go.set)

    talk.session.run = reading_late
    assert (await talk.say("fix the cart")).content == "Done." and not only(Steered, talk.events)
    assert quick or len(model.seen) == 2
    assert (await talk.say("something else")).content == "Next."
    history = model.seen[-1].history
    assert "use Decimal" not in history and "<history>" not in history and "Done." in history
