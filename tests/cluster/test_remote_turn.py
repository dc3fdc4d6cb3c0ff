"""Both sides of a turn in this process, with a real server between them and a scripted session."""

import asyncio
import os
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from cauce.cluster import messages, remote_turn
from cauce.cluster.connection import TRANSIENT_ERRORS
from cauce.cluster.dispatch import Dispatcher
from cauce.cluster.link import Link, Mismatch
from cauce.cluster.masking import StandIns
from cauce.cluster.messages import Interrupt, Start
from cauce.cluster.remote import RemoteAgent
from cauce.cluster.worker import Worker
from cauce.config.conform import conform
from cauce.config.schema import ClusterSettings
from cauce.core.errors import CauceError
from cauce.core.events import Checkpoint, Final, TextDelta, Usage
from cauce.core.messages import Message, PreExecutedToolCall, PreExecutedToolResult
from cauce.core.progress import BUG, NO_FINAL
from cauce.core.session import Turn
from cauce.core.settings import BudgetSettings
from cauce.core.state import WORKER, WorktreeRecord
from cauce.core.work import Errand
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.nats import OUTAGES
from tests.support.sessions import Talk, shown
from tests.support.waiting import until

CALL = PreExecutedToolCall("c1", "bash", {"command": "make"})
RESULT = PreExecutedToolResult("c1", "built")
TURN = Turn("t1", Message("user", "go"))


class Scripted:
    """A host and its one session. It yields what is put in `script`, and None ends it."""

    name = "main"
    linger_secs = 30

    def __init__(self):
        self.script = asyncio.Queue()
        self.turns = []
        self.interrupted = asyncio.Event()
        self.obeys = True

    def will(self, *steps):
        for step in steps:
            self.script.put_nowait(step)

    def open_session(self, fresh=False):
        return self

    async def run(self, turn):
        self.turns.append(turn.id)
        while (step := await self.script.get()) is not None:
            if isinstance(step, Exception):
                raise step
            yield step

    async def interrupt(self):
        self.interrupted.set()
        if self.obeys:
            self.will(Final(finish_reason="cancelled"))

    async def release(self, state, removal):
        return []

    async def close(self):
        pass


@pytest.fixture
def link_of(nats, tmp_path):
    def make(user):
        settings = conform(nats.settings(user), ClusterSettings, tmp_path)
        return Link(settings, os.environ, worker=user == "worker")

    return make


@pytest.fixture
async def link(link_of):
    async with link_of("gateway") as link:
        await link.ready.wait()
        yield link


@pytest.fixture
async def host(link, link_of):
    host = Scripted()
    async with link_of("worker") as own:
        policy = OutputPolicy(Scanner([], []))
        worker = Worker(own, "w", ["build"], [host], 8, policy, StandIns([], b"key"))
        host.link, host.working = own, asyncio.create_task(worker.run())
        await until(link.workers)
        yield host
        host.working.cancel()
        await asyncio.wait([host.working])


@pytest.fixture
def session(link):
    return RemoteAgent(link, "main", "build", ["m"], BudgetSettings()).open_session()


async def read_until(events, kind):
    while not isinstance(event := await anext(events), kind):
        pass
    return event


async def stored(link):
    return (await link.js.stream_info(link.stream)).state.messages


@pytest.mark.parametrize(
    ("end", "error"), [(None, NO_FINAL), (KeyError("x"), BUG), (CauceError("no key"), "no key")]
)
async def test_a_session_that_gives_no_final_fails_with_a_true_record(host, session, end, error):
    host.will(TextDelta("First."), CALL, RESULT, Usage(input=7), TextDelta("Half"), end)
    final = await Talk(session).say("go")
    assert (final.finish_reason, final.error, final.usage.input) == ("error", error, 7)
    [record] = final.messages
    assert [getattr(part, "text", type(part)) for part in record.parts[:4]] == [
        "First.",
        PreExecutedToolCall,
        PreExecutedToolResult,
        "Half",
    ]


@pytest.mark.parametrize("rest", [Usage(), Final("unread")], ids=["middle", "end"])
async def test_events_that_were_lost_unread_end_the_turn(host, session, link, nats, rest):
    host.will(CALL)
    async with aclosing(session.run(TURN)) as events:
        await read_until(events, PreExecutedToolCall)
        host.will(rest)

        async def published():
            return await stored(link) == 2

        await until(published)
        await nats.fail("emptied")
        await nats.recover()
        await until(lambda: link.epoch > 1)
        final = await read_until(events, Final)
    assert (
        "NATS lost them" in final.error and final.messages[0].parts[0].arguments == CALL.arguments
    )
    if not isinstance(rest, Final):
        await host.interrupted.wait()
    host.will(TextDelta("Next."), Final("Next."))
    talk = Talk(session)
    await talk.say("next")
    assert shown(talk.events) == "Next." and len(host.turns) == 2


async def test_stop_does_not_wait_for_a_session_that_ignores_it(host, session, monkeypatch):
    monkeypatch.setattr(remote_turn, "STOP_FINAL_SECS", 0)
    host.obeys = False
    host.will(CALL)
    async with aclosing(session.run(TURN)) as events:
        await read_until(events, PreExecutedToolCall)
        await session.interrupt()
        final = await read_until(events, Final)
    assert final.finish_reason == "cancelled" and host.interrupted.is_set()
    assert final.messages[0].parts[0].arguments == CALL.arguments


async def test_a_turn_that_is_stopped_once_placed_is_not_started(host, session):
    async with aclosing(session.run(TURN)) as events:
        await read_until(events, Checkpoint)
        await session.interrupt()
        assert (await read_until(events, Final)).finish_reason == "cancelled"
    assert not host.turns


async def test_a_start_that_arrives_after_its_interrupt_runs_nothing(host, link):
    dispatcher = Dispatcher(link, "main", "build")
    receipt = await until(lambda: dispatcher.tell("w", Interrupt("t1", agent="main", session="s")))
    assert not receipt.taken
    start = Start(receipt.presence.life, TURN, agent="main", session="s")

    async def ended():
        return (await dispatcher.tell("w", start)).ended

    host.will(Final())
    await until(ended)
    assert not host.turns


async def test_a_new_turn_ends_one_that_its_gateway_gave_up(host, link):
    dispatcher = Dispatcher(link, "main", "build")
    [presence] = await link.workers()
    for turn in (TURN, Turn("t2", TURN.message)):
        start = Start(presence.life, turn, agent="main", session="s")

        async def taken(start=start):
            receipt = await dispatcher.tell("w", start)
            return receipt and receipt.taken

        await until(taken, 10)
    assert host.interrupted.is_set()


async def test_a_worker_that_has_ended_takes_no_order(host, link):
    host.working.cancel()
    await asyncio.wait([host.working])
    order = Interrupt("t1", agent="main", session="s")
    assert await Dispatcher(link, "main", "build").tell("w", order, 0.5) is None


async def test_a_lease_that_nats_lost_is_not_taken_for_a_dead_worker(link, monkeypatch):
    dispatcher = Dispatcher(link, "main", "build")
    monkeypatch.setattr(messages, "EXPIRY_SECS", 3600)
    assert not await dispatcher.is_gone("w", "life")
    monkeypatch.setattr(messages, "EXPIRY_SECS", 0)
    assert await dispatcher.is_gone("w", "life")


@pytest.mark.parametrize("how", OUTAGES)
async def test_a_link_is_up_only_while_nats_can_be_used(link, nats, how):
    assert link.up
    await nats.fail(how)
    await until(lambda: not link.up)
    assert await link.workers() == []
    with pytest.raises(TRANSIENT_ERRORS):
        await link.presence("w")
    await nats.recover()
    await until(lambda: link.up)
    assert await link.presence("w") is None and await stored(link) == 0


async def test_a_server_without_jetstream_is_not_up(link, nats, tmp_path, caplog):
    await nats.stop()
    (plain := tmp_path / "plain.conf").write_text("")
    await nats.start("-c", plain)
    await until(lambda: link.client.is_connected and "ServiceUnavailable" in caplog.text)
    assert not link.up


async def test_a_link_outlasts_a_client_that_closed_for_good(host, session, link):
    closed = [link.client, host.link.client]
    for client in closed:
        await client.close()
    host.will(Final("Here."))
    assert (await Talk(session).say("go")).content == "Here."
    assert link.client not in closed and host.link.client not in closed


async def test_a_worker_refuses_an_agent_that_it_lacks(host, link):
    order = Interrupt("t1", agent="other", session="s")
    with pytest.raises(CauceError, match="has no agent other"):
        await until(lambda: Dispatcher(link, "other", "build").tell("w", order))


async def test_an_errand_does_not_move_to_a_worker_without_its_files(host, session, monkeypatch):
    monkeypatch.setattr(messages, "EXPIRY_SECS", 0)
    host.will(Final())
    merge = Turn("t1", Message("user", ""), state=WORKER.entry("gone"), errand=Errand("merge"))
    async with aclosing(session.run(merge)) as events:
        final = await read_until(events, Final)
    assert "holds the files, is away" in final.error and not host.turns


async def test_a_worker_that_is_away_is_not_taken_to_hold_no_work(link):
    agent = RemoteAgent(link, "main", "build", ["m"], BudgetSettings())
    state = WORKER.entry("gone") | WorktreeRecord(branch="cauce/a").entries()
    with pytest.raises(CauceError, match="holds the files, is away"):
        await agent.changes(state, 0)
    assert await agent.release(state) == ["cauce/a"]


async def test_a_folder_is_not_released_under_a_running_turn(host, session, link):
    agent = RemoteAgent(link, "main", "build", ["m"], BudgetSettings())
    host.will(CALL)
    async with aclosing(session.run(TURN)) as events:
        placed = await read_until(events, Checkpoint)
        await read_until(events, PreExecutedToolCall)
        state = placed.state | WorktreeRecord(branch="cauce/a").entries()
        assert await agent.release(state) == ["cauce/a"]


async def test_a_turn_ends_on_its_worker_once_its_events_would_expire(host, session):
    host.link.retention = 0
    assert (await Talk(session).say("go")).finish_reason == "timeout"


async def test_a_worker_runs_nothing_that_was_offered_to_its_last_life(host, link):
    start = Start("an earlier life", TURN, agent="main", session="s")
    ack = await until(lambda: Dispatcher(link, "main", "build").tell("w", start))
    assert not ack.taken and not host.turns


async def test_a_lease_of_another_version_is_not_read(host, link, monkeypatch):
    [presence] = await link.workers()
    with monkeypatch.context() as patch:
        patch.setattr("cauce.cluster.link.VERSION", "0")
        await host.link.announce(replace(presence, worker="old"))
    with pytest.raises(Mismatch):
        await link.presence("old")
