"""Races over real NATS, with two workers that each have a repository of their own."""

import pytest

from cauce.store.races import Races
from tests.support.desk import commit
from tests.support.dialects import OUTPUT_TOKENS
from tests.support.races import FIX, WEAKEN, racer, row, run
from tests.support.sandbox import odd_seconds, pids_of, sh
from tests.support.script import Hold
from tests.support.waiting import until


@pytest.fixture
def on_workers(nats, start_worker, track, shop, tmp_path):
    """The room's own agent, `main`, stays on the gateway. `other` and `third` are on both."""

    async def start(**settings):
        for name in ("one", "two"):
            sh(shop, f"git clone -q . ../{name}")
            own = settings | {"worktree": {"repo": str(tmp_path / name)}}
            await start_worker([racer("other", **own), racer("third", **own)])
        others = [racer(name, **settings) | {"runs_on": "build"} for name in ("other", "third")]
        return lambda room=None: track(room, others, gateway_of=nats.settings("gateway"))

    return start


async def test_attempts_spread_over_workers_and_begin_from_the_gateways_folder(
    on_workers, scripts, shop, tmp_path
):
    serve = await on_workers()
    commit(shop, "touch ahead", "Ahead")
    look = "git log --format=%s; git status -s"
    scripts.will("main", "touch first; git add first; git commit -qm First; echo 2 >draft")
    scripts.will("other", look, WEAKEN)
    scripts.will("third", look, f"{FIX}; echo 'test -e draft' >tests/draft")
    async with serve() as room:
        await room.talk("Leave a draft")
        table = await room.race("other,third")
        assert len({each.parents[1] for each in room.worktrees}) == 3
        for name in ("other", "third"):
            assert r"First\nAhead\nTheirs\nOne\n?? draft" in scripts.seen_by(name)[-1].history
        assert "❌ original, ❌ of 2" in row(table, 1) and "Recommended: 2." in table
        assert "+true" in await room.answer_to("/diff 1")
        await room.talk("/pick 2")
        assert len(room.worktrees) == len(room.homes) == 1
        assert await room.talk("Go on") == "Done, says third."
        assert "Merged into" in await room.talk("/merge")
    carts = [(tmp_path / name / "cart").read_text() for name in ("one", "two")]
    assert sorted(carts) == ["broken\n", "fixed\n"]


async def test_after_a_crash_of_the_gateway_its_workers_are_read_and_stopped(
    on_workers, scripts, model
):
    serve, seconds, hold = await on_workers(), odd_seconds(), Hold()
    scripts.will("other", f"touch begun; sleep {seconds}")
    scripts.will("third", [hold, *run(FIX)], [last := Hold(), "Mended."])
    async with serve() as room:
        await room.say("/race other,third Fix the cart")
        await hold.reached.wait()
        await until(lambda: pids_of(seconds))
    hold.go.set()
    await last.reached.wait()
    asked = len(model.seen)
    async with serve(room):
        table = (await room.shows("Nothing was run again"))[-1]
        assert all("interrupted\n1 file" in row(table, number) for number in (1, 2))
        assert not pids_of(seconds) and len(model.seen) == asked
        await room.talk("/pick 2")
        assert sh(room.folder, "cat cart") == "fixed"


async def test_an_attempt_on_a_worker_is_held_to_its_share(on_workers, scripts):
    price = {"input": 0, "output": 1_000_000 / OUTPUT_TOKENS}
    serve = await on_workers(price=price, budget={"per_turn_usd": 5})
    scripts.will("other", *[f"echo {n} >>count" for n in range(9)])
    async with serve() as room:
        assert "its share of the budget" in row(await room.race("other,third"), 1)
    assert len(scripts.seen_by("other")) == 3


async def test_an_attempt_with_no_worker_holds_up_no_other(nats, track, scripts, monkeypatch):
    monkeypatch.setattr("cauce.gateway.races.run.WORKER_SECS", 0.1)
    scripts.will("main", FIX)
    others = [racer("other") | {"runs_on": "build"}]
    async with track(None, others, gateway_of=nats.settings("gateway")) as room:
        table = await room.race()
    assert "No worker was free" in row(table, 2) and "Recommended: 1." in table


async def test_an_attempt_whose_worker_is_away_is_not_picked_and_stays_listed_for_removal(
    nats, start_worker, track, scripts, monkeypatch
):
    worker = await start_worker([racer("other")])
    for name in ("main", "other"):
        scripts.will(name, FIX)
    others = [racer("other") | {"runs_on": "build"}]
    async with track(None, others, gateway_of=nats.settings("gateway")) as room:
        await room.race()
        worker.terminate()
        await worker.wait()
        with monkeypatch.context() as patch:
            patch.setattr("cauce.gateway.races.winding_up.WORKER_SECS", 0.1)
            assert "did not answer" in await room.talk("/pick 2")
        assert "Not removed" in await room.talk("/pick 1")
        [race] = await Races(room.gateway.db).with_leftovers("memory")
    assert [each.agent for each in race.leftovers] == ["other"]
