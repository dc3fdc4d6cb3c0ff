"""What the status view is told: problems with their remedies, schedules and background tasks."""

import json
from types import SimpleNamespace

import pytest

from cauce.app import assembly, problems
from cauce.app.status import Status
from cauce.core.errors import ChannelError, StoreError, Unreachable
from cauce.core.incoming import Address
from cauce.gateway.outage import Outage
from cauce.store.failures import FailedTurn
from cauce.store.schedules import ScheduleSpec
from cauce.timing import Timing
from tests.support.agents import agent_entry
from tests.support.background import in_background, once_there_is
from tests.support.gateway import full_disk
from tests.support.samples import leaks, secrets
from tests.support.script import Call, Fail
from tests.support.tools import both_kinds
from tests.support.waiting import until

VALUE = secrets()["assigned"][1]
TOKEN, CORE = secrets()["GitHub"]
BOT = "telegram:4242"


class View:
    """The `Status` of the service that a test starts."""

    def make(self, *parts):
        self.status = Status(*parts)
        return self.status

    @property
    def gateway(self):
        return self.status.gateways.current[0]

    async def read(self):
        return json.loads(json.dumps(await self.status()))

    async def problems(self, kind=None):
        found = (await self.read())["problems"]
        assert all(each["remedy"] and each["title"] for each in found)
        return [each for each in found if kind in (None, each["kind"])]

    async def one(self, kind):
        [found] = await until(lambda: self.problems(kind))
        return found

    async def schedule(self, prompt, every, room):
        spec = ScheduleSpec(
            timing=Timing(every=every),
            prompt=prompt,
            address=Address(room),
            agent="main",
            added_by=self.gateway.channel.settings.allow_from[0],
        )
        return await self.gateway.scheduler.add(spec)


@pytest.fixture
def view(monkeypatch):
    monkeypatch.setattr(assembly, "Status", (made := View()).make)
    return made


@both_kinds
async def test_a_refused_key_is_a_problem_and_an_error_until_a_turn_ends_well(
    name, deployment, bot, model, view
):
    deployment.agents = [agent_entry(name)]
    if name == "claude-code":  # It would try a refused key again for minutes.
        deployment.settings["env"] = {"CLAUDE_CODE_MAX_RETRIES": "0"}
    model.otherwise = lambda seen: [Fail(401)]
    async with deployment.serving():
        assert not await view.problems()
        await bot.say("go")
        found = await view.one("token")
        assert found.keys() == {"kind", "title", "detail", "remedy", "at", "channel", "room"}
        assert found["channel"] == BOT and found["room"] and "key" in found["remedy"]
        assert any("turn ended" in each["message"] for each in (await view.read())["errors"])
        model.otherwise = lambda seen: ["Fine."]
        await bot.talk("again", "Fine.")
        await until(lambda: not view.gateway.running)
        assert not await view.problems()


async def test_only_the_latest_failed_turns_are_listed_and_each_is_masked(deployment, view):
    async with deployment.serving():
        for number in range(problems.LISTED_TURNS + 3):
            failed = FailedTurn(Address(str(number)), "error", f"bad {TOKEN}", 1.0 + number)
            await view.gateway.context.failures.record(failed)
        *listed, rest = await view.problems()
    assert [each["room"] for each in listed] == [str(number) for number in range(22, 2, -1)]
    assert "3 more" in rest["title"] and not leaks(CORE, str(listed))


async def test_what_was_left_out_is_listed_with_its_cause_until_it_starts(
    deployment, other_bot, view
):
    deployment.agents.append(agent_entry("openai/m", "second", working_dir="missing"))
    deployment.channels[0]["agents"] = ["main", "second"]
    deployment.channels.append(other_bot.entry)
    async with deployment.serving():
        await deployment.reload()
        agent, channel = await view.problems()
        assert agent["kind"] == "agent" and "second" in agent["title"]
        assert "missing" in agent["detail"]
        assert (channel["kind"], channel["channel"]) == ("channel", "other")
        assert "OTHER is not set" in channel["detail"]
        (deployment.folder / "missing").mkdir()
        deployment.env["OTHER"] = other_bot.token
        await deployment.reload()
        assert not await view.problems()


async def test_a_token_that_is_refused_at_the_start_or_at_a_reload(deployment, other_bot, view):
    deployment.channels.append(other_bot.entry)
    deployment.env["OTHER"] = "5151:wrong"
    async with deployment.serving():
        assert (await view.one("token"))["channel"] == "telegram:5151"
        await deployment.reload()
        assert "in OTHER" in (await view.one("token"))["detail"]


async def test_a_token_that_is_revoked_later(deployment, bot, model, view):
    model.otherwise = lambda seen: ["Fine."]
    async with deployment.serving():
        bot.token = "4242:" + "z" * 12
        await bot.say("wakes the poll")
        await until(lambda: not view.gateway.connected)
        assert view.gateway.outage and (await view.one("token"))["channel"] == BOT
        deployment.env = dict.fromkeys(deployment.env, bot.token)
        await deployment.reload()
        assert not await view.problems("token")


async def test_a_token_that_only_calls_find_refused(deployment, view):
    async with deployment.serving():
        for cause in ("message_not_found", "token_revoked. Put a valid token in BOT."):
            assert not await view.problems()
            with pytest.raises(ChannelError):
                async with view.gateway.channel.call():
                    raise ChannelError(cause)
        assert "token_revoked" in (await view.one("token"))["detail"]


async def test_an_outage_and_calls_that_keep_failing(deployment, view, monkeypatch):
    async with deployment.serving():
        limited = type(view.gateway.context.limited)
        monkeypatch.setattr(limited, "failure", Unreachable("HTTP 502"))
        assert (await view.one("channel"))["title"] == f"Calls to {BOT} keep failing"
        view.gateway.outage = Outage.of(Unreachable("no route"))
        assert (await view.one("channel"))["title"] == f"{BOT} is not connected"
        view.gateway.ready()
        assert view.gateway.outage is None


async def test_a_spent_budget(deployment, bot, model, view):
    price = {"input": 1_000_000, "output": 1_000_000}
    deployment.settings.update(budget={"per_day_usd": 0.5}, price=price)
    model.will("Dear.")
    async with deployment.serving():
        assert not await view.problems()
        await bot.talk("go", "Dear.")
        assert "per_day_usd" in (await view.one("budget"))["remedy"]


async def test_schedules_come_soonest_first_and_one_that_paused_itself_is_a_problem(
    clock, deployment, bot, model, view
):
    model.will("Hello.")
    model.otherwise = lambda seen: [Fail(402)]
    async with deployment.serving():
        await bot.talk("go", "Hello.")
        [room] = [each.address.room for each in view.gateway.rooms]
        await view.schedule("Failing", 600, room)
        await view.gateway.scheduler.pause((await view.schedule("Paused", 600, room)).number)
        await view.schedule("Later", 90_000, room)
        await view.schedule("Sooner " * 50, 80_000, room)
        for times in (1, 2, 3):
            await clock.advance(600)
            await bot.sent("scripted failure", times)
            await until(lambda: not view.gateway.running)
        assert "`/schedule resume 1`" in (await view.one("schedule"))["remedy"]
        sooner, later, *paused = (await view.read())["schedules"]
    assert sooner["due"] < later["due"] and [each["due"] for each in paused] == [None, None]
    assert len(sooner["prompt"]) == 121
    assert later.keys() == {"name", "channel", "room", "agent", "prompt", "timing", "due"}


async def test_a_task_and_a_schedule_are_masked_with_what_their_conversation_has_learnt(
    deployment, bot, model, view, work
):
    (work / "settings").write_text(f"DB_PASSWORD={VALUE}\n")
    deployment.settings.update(background=True, allowed_tools=["bash", "read_file"])
    across_the_cut = f": {'x' * 105} {VALUE}"
    model.will(Call("read_file", {"path": "settings"}))
    model.will(in_background("openai/m", f"{across_the_cut}; {once_there_is('end')}"))
    model.will("Started.")
    async with deployment.serving():
        await bot.talk("go", "Started.")
        [task] = (await view.read())["tasks"]
        await view.schedule(across_the_cut, 3600, task["room"])
        [schedule] = (await view.read())["schedules"]
    assert (task["number"], task["kind"], task["channel"]) == (1, "command", BOT)
    assert "[redacted]" in task["title"] and "[redacted]" in schedule["prompt"]


async def test_it_answers_with_a_full_disk_an_unreadable_store_and_no_nats(
    deployment, view, monkeypatch
):
    async def no_workers():
        return []

    async def unreadable(*args):
        raise StoreError("the file is damaged")

    async with deployment.serving():
        async with full_disk(view.status.db):
            assert "full" in (await view.one("store"))["detail"]
        with monkeypatch.context() as patch:
            down = SimpleNamespace(up=False, down_secs=5.0, workers=no_workers)
            patch.setattr(view.status.roster, "nats", down)
            patch.setattr(view.status.db, "query", unreadable)
            assert [each["kind"] for each in await view.problems()] == ["store", "cluster"]
