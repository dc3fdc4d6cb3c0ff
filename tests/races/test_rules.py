"""What holds for a turn holds for an attempt: budgets, prompts, modes and redaction."""

import pytest

from cauce.store.accounts import Accounts
from tests.support.desk import commit
from tests.support.dialects import OUTPUT_TOKENS
from tests.support.memory_channel import HERE
from tests.support.races import FIX, racer, row, run
from tests.support.samples import leaks, secrets
from tests.support.sandbox import sh
from tests.support.script import Call, Hold
from tests.support.tools import Gate
from tests.support.waiting import until

A_DOLLAR_A_REQUEST = {"input": 0, "output": 1_000_000 / OUTPUT_TOKENS}


async def next_prompt(room, answered):
    await until(lambda: len(room.prompts) > answered)
    assert await room.gateway.settled(HERE)
    assert len(room.prompts) == answered + 1
    return room.messages[room.prompts[-1]]


async def test_the_attempts_share_the_lowest_budget_of_a_turn(track, scripts):
    for name in ("main", "other"):
        scripts.will(name, *[f"echo {n} >>count" for n in range(9)])
    others = [racer("other", price=A_DOLLAR_A_REQUEST, budget={"per_turn_usd": 5.5})]
    async with track(others=others, price=A_DOLLAR_A_REQUEST) as room:
        table = await room.race()
        accounts = Accounts(room.gateway.db)
        spent = [(await accounts.spent_today(name)).cost_usd for name in ("main", "other")]
        assert f"${sum(spent):.2f}" in await room.talk("/usage")
    assert table.count("Stopped at the race's budget of") == 2
    # As in any turn, a request that is under way when the budget runs out is paid for.
    assert round(sum(spent)) in (6, 7) and all(spent)


async def test_an_agents_daily_budget_stops_only_its_own_attempt(track, scripts):
    scripts.will("other", FIX)
    limited = {"price": A_DOLLAR_A_REQUEST, "budget": {"per_day_usd": 0.5}}
    async with track(**limited) as room:
        await room.talk("Hello")
        table = await room.race()
    assert "Today's budget" in row(table, 1) and "Recommended: 2." in table
    assert len(scripts.seen_by("main")) == 1


async def test_prompts_come_one_at_a_time_and_an_answer_reaches_only_its_attempt(
    track, scripts, model
):
    for name in ("main", "other"):
        scripts.will(name, [Call("bash", {"command": f"touch {name}"}, id="same")])
    async with track(others=[racer("other", check=None)], check=None) as room:
        await room.talk("/mode ask")
        await room.say("/race main,other Fix the cart")
        await until(lambda: len(model.seen) == 2 and room.prompts)
        await room.board_shows(1 if "touch other" in room.messages[room.prompts[0]] else 2, "touch")
        for answered in range(2):
            prompt = await next_prompt(room, answered)
            is_second = "touch other" in prompt
            assert f"Attempt {1 + is_second} " in prompt
            await room.say("yes" if is_second else "no, not you")
        table = (await room.settled())[-1]
        assert "no change" in row(table, 1) and "1 file" in row(table, 2)
        assert "not you" in scripts.seen_by("main")[-1].history
        assert "not you" not in scripts.seen_by("other")[-1].history
        assert sum("Denied by" in each or "Allowed once by" in each for each in room.texts) == 2
        await room.talk("/pick 2")
        assert "**Mode:** ask" in await room.talk("/status")


async def test_a_stop_closes_the_open_prompt_and_puts_no_other(track, scripts):
    for name in ("main", "other"):
        scripts.will(name, FIX)
    async with track() as room:
        await room.talk("/mode ask")
        await room.say("/race main,other Fix the cart")
        await next_prompt(room, 0)
        await until(lambda: len(scripts.seen_by("main") + scripts.seen_by("other")) == 2)
        assert (await room.talk("/stop")).count("stopped") == 2
        [prompt] = room.prompts
        assert "No longer needed" in room.messages[prompt]


async def test_an_approved_plan_frees_only_its_own_attempt(track, scripts):
    hold = Hold()
    scripts.will("main", [Call("present_plan", {"plan": "Mend it."})], FIX)
    scripts.will("other", [hold, *run(FIX)])
    async with track() as room:
        await room.talk("/mode plan")
        await room.say("/race main,other Fix the cart")
        assert "Attempt 1" in await next_prompt(room, 0)
        await room.say("yes")
        await room.board_shows(1, "check passed")
        hold.go.set()
        assert "no change" in row((await room.settled())[-1], 2)
        assert "**Mode:** plan" in await room.talk("/status")
        await room.talk("/pick 1")
        assert "Mode" not in await room.talk("/status")


async def test_an_agents_stricter_mode_holds_and_auto_does_not_cross_over(track, scripts):
    for name in ("main", "other"):
        scripts.will(name, FIX)
    async with track() as room:
        for command in ("/agent other", "/mode plan", "/agent main", "/mode auto"):
            await room.talk(command)
        table = await room.race()
        assert "1 file" in row(table, 1) and "no change" in row(table, 2)
        assert "The mode is now **plan**" in await room.talk("/pick 2")


async def test_no_attempt_can_add_a_schedule(track, scripts):
    scripts.will("main", [Call("schedule", {"prompt": "Look again", "after": "2h"})])
    async with track(schedules=[], allowed_tools=["bash", "schedule"]) as room:
        await room.race()
        assert not room.prompts
    assert "cannot add a schedule" in scripts.seen_by("main")[-1].history


async def test_no_secret_of_an_attempt_is_shown(track, scripts, shop):
    token, core = secrets()["GitHub"]
    password = f"x9{secrets(1)['GitHub'][1]}"
    commit(shop, f"echo DB_PASSWORD={password} >settings")
    last, gate = Hold(), Gate(shop.parent)
    scripts.will("main", "cat settings", f"echo {password} >cart; {gate.command}")
    scripts.will("main", [f"It is {password}."])
    scripts.will("other", f"echo {token} >cart", [last, f"It is {token}."])
    async with track() as room:
        await room.say(f"/race main,other Use {token}")
        await gate.reached()
        await room.board_shows(1, ">cart")
        await room.board_shows(2, "echo")
        gate.open()
        await room.board_shows(1, "finished")
        last.go.set()
        await room.settled()
    async with track(room):
        for command in ("/diff 1", "/diff 2", "/pick 1"):
            assert "It is " in await room.answer_to(command)
        await room.talk("/diff")
    shown = "\n".join(frame.text for frame in room.frames)
    assert not leaks(core, shown) and not leaks(password, shown)


@pytest.mark.parametrize("mode", ["off", "multi_message"])
async def test_files_go_in_and_come_out_in_any_stream_mode(mode, track, scripts):
    scripts.will("other", "cp attachments/*.txt copy", [Call("send_file", {"path": "copy"})])
    tools = {"allowed_tools": ["bash", "send_file"]}
    async with track(others=[racer("other", **tools)], channel={"stream_mode": mode}) as room:
        await room.race(attachments=[room.upload("notes.txt", b"the notes")])
        [file], [table] = room.files, room.texts
        assert (file.name, file.data) == ("Attempt 2 (other) copy", b"the notes")
        assert [sh(each, "cat attachments/*.txt") for each in room.worktrees] == ["the notes"] * 2
    assert "1 file" in row(table, 2)
    assert any("Racing" in frame.text for frame in room.frames) == (mode != "off")
