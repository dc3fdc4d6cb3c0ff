"""A turn can always be stopped, and its record is true however it ends."""

import asyncio

import msgspec
import pytest

from cauce import Final, Message, PreExecutedToolCall, TextDelta
from cauce.core.background import Background
from cauce.core.errors import Unreachable
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.gateway.audience import RoomAudience
from cauce.gateway.conversation import Conversation
from cauce.gateway.record import TurnRecord
from cauce.gateway.turn import NEXT_STATES, ActiveTurn, TurnState
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.plugin import Attachment, Press
from cauce.store.database import Database
from tests.support.command import make_repository
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import until


class FailingUploads(MemoryChannel):
    uploads = 0

    async def send_file(self, address, file, key):
        self.uploads += 1
        raise Unreachable("502 Bad Gateway")


class ScriptedSession:
    """Plays its events, and then ends with no `Final`, or hangs and ignores a stop."""

    def __init__(self, *events, hangs=False):
        self.background = Background()
        self._events, self._hangs = events, hangs

    async def run(self, turn):
        for event in self._events:
            yield event
        if self._hangs:
            await asyncio.Event().wait()

    async def interrupt(self):
        pass

    async def close(self):
        pass


@pytest.fixture
def endless_uploads(monkeypatch, model, work):
    monkeypatch.setattr("cauce.delivery.reply.UPLOAD_TRIES", 10**6)
    (work / "notes.txt").write_text("notes")
    model.will(Call("send_file", {"path": "notes.txt"}))


def test_every_state_can_be_reached_and_leads_to_done():
    assert set(NEXT_STATES) == set(TurnState)
    assert set().union(*NEXT_STATES.values()) == set(TurnState) - {TurnState.WAITING}
    for state in set(TurnState) - {TurnState.DONE}:
        assert TurnState.DONE in NEXT_STATES[state]


@pytest.mark.parametrize(
    ("stops", "expected"),
    [
        (False, ["RUNNING", "ASKING", "RUNNING", "DELIVERING", "DONE"]),
        (True, ["RUNNING", "ASKING", "STOPPING", "DELIVERING", "DONE"]),
    ],
)
async def test_the_states_of_a_turn_that_asks(stops, expected, start_agent, model, tmp_path):
    model.will(Call("bash", {"command": "true"})).will("Done.")
    agent, states = await start_agent("openai/m"), []
    limited, policy = RateLimitedChannel(room := MemoryChannel()), OutputPolicy(Scanner())
    async with Database(tmp_path / "state") as db:
        conversation = await Conversation.at(db, agent, "memory", HERE)
        record = await TurnRecord.begin(conversation, Message("user", "go"))
        turn = ActiveTurn(db, lambda: states.append(turn.state.name))
        audience = RoomAudience(turn, record, lambda: Reply(limited, policy, HERE))
        running = asyncio.create_task(turn.run(record, audience))
        await until(lambda: turn.state is TurnState.ASKING)
        if stops:
            await turn.stop()
        else:
            assert audience.approvals.press(Press("room", "me", room.prompts[0], "yes"))
        await running
        await conversation.close()
    assert states == expected


async def test_stop_ends_an_upload_that_keeps_failing(endless_uploads, serving_in, model):
    async with serving_in(room := FailingUploads(), allowed_tools="send_file") as gateway:
        await room.say("go")
        await until(lambda: gateway.is_failing)
        await room.talk("/stop")
        assert "A file was not sent" in "".join(room.texts) and "Stopped" in room.texts[-1]
        assert "Started a new conversation" in await room.talk("/new")
        assert not gateway.is_failing


async def test_the_timeout_ends_an_upload_that_keeps_failing(endless_uploads, serving_in, model):
    async with serving_in(room := FailingUploads(), allowed_tools="send_file", timeout=2):
        await room.talk("go")
    assert room.uploads and "A file was not sent" in "".join(room.texts)


async def test_an_upload_is_given_up_and_the_model_is_told(serving_in, model, work, monkeypatch):
    monkeypatch.setattr("cauce.delivery.reply.UPLOAD_TRIES", 2)
    (work / "notes.txt").write_text("notes")
    model.will(Call("send_file", {"path": "notes.txt"})).will("Sorry.")
    async with serving_in(room := FailingUploads(), allowed_tools="send_file"):
        assert (await room.talk("go")).endswith("Sorry.")
    assert room.uploads == 2 and "502 Bad Gateway" in model.seen[-1].history


async def test_stop_ends_the_upload_of_a_diff(serving_in, model, work, monkeypatch):
    monkeypatch.setattr("cauce.delivery.reply.UPLOAD_TRIES", 10**6)
    make_repository(work)
    model.will(Call("bash", {"command": "seq 100 > a"})).will("Done.")
    async with serving_in(room := FailingUploads(), allowed_tools="bash"):
        await room.talk("go")
        await room.say("/diff")
        await until(lambda: room.uploads)
        assert "Stopped" in await room.talk("/stop")


async def test_stop_ends_a_download_that_hangs(serving_in, model):
    room, began = MemoryChannel(), asyncio.Event()

    async def download(attachment):
        began.set()
        await asyncio.Event().wait()

    room.download = download
    async with serving_in(room):
        await room.say("look", attachments=[Attachment("a.txt", "text/plain", 1, "a")])
        await began.wait()
        assert "Stopped" in await room.talk("/stop")
    assert not model.seen


async def test_stop_frees_a_room_whose_answer_cannot_be_delivered(serving_in, model, monkeypatch):
    monkeypatch.setattr("cauce.gateway.responder.ABANDON_SECS", 0.05)
    model.will("Lost on its way.").will("Next.")
    async with serving_in(room := MemoryChannel(faults=["hang"], stream_mode="off")):
        await room.say("go")
        await until(lambda: not room.faults.__length_hint__())
        assert "The rest of that answer was not sent" in await room.talk("/stop")
        assert await room.talk("next") == "Next."
    assert "saw none of it" in model.seen[-1].history


async def test_stop_cuts_off_an_answer_of_many_messages_and_the_model_is_told(serving_in, model):
    model.will("".join(f"Part {number}.\n\n" for number in range(500))).will("Next.")
    room = MemoryChannel(stream_mode="multi_message", multi_message_delay_ms=20)
    async with serving_in(room):
        await room.say("go")
        await room.shows("Part 1.")
        before = len(room.texts)
        await room.talk("/stop")
        *parts, notice = room.texts
        await room.talk("continue")
    assert "not sent" in notice and len(parts) < before + 50
    assert f"being sent, after: {parts[-1]}" in model.seen[-1].history


async def test_a_session_that_ignores_a_stop_is_abandoned(serving_in, monkeypatch):
    monkeypatch.setattr("cauce.gateway.turn.STOP_GRACE_SECS", 0.05)
    async with serving_in(room := MemoryChannel()) as gateway:
        gateway.agent.open_session = lambda fresh: ScriptedSession(TextDelta("Half "), hangs=True)
        await room.say("go")
        await room.shows("Half")
        assert "Stopped" in await room.talk("/stop")
        assert "not sent" not in room.texts[-1]


async def test_a_session_that_ends_with_no_final_is_an_error(serving_in):
    call = PreExecutedToolCall("c1", "deploy", {"to": "staging"})
    async with serving_in(room := MemoryChannel()) as gateway:
        gateway.agent.open_session = lambda fresh: ScriptedSession(TextDelta("Half "), call)
        assert "ended without finishing" in await room.talk("go")
        [(stored,)] = await gateway.db.query("SELECT final FROM turns")
    final = msgspec.json.decode(stored, type=Final)
    assert final.finish_reason == "error" and "staging" in stored


async def test_a_bug_in_a_channels_edit_neither_freezes_a_turn_nor_loses_it(serving_in, model):
    model.will("Running it. ", hold := Hold(), Call("bash", {"command": "echo marker-7"}))
    model.will("All done.").will("Next.")
    room = MemoryChannel()

    async def edit(message_id, post):
        raise KeyError("a bug in the channel")

    room.edit = edit
    async with serving_in(room, allowed_tools="bash"):
        await room.say("go")
        await room.shows("Running it.")
        hold.go.set()
        await room.shows("All done.")
        assert await room.talk("next") == "Next."
    assert "marker-7" in model.seen[-1].history


async def test_a_bug_in_cauce_ends_the_turn_with_what_had_run(serving_in, model, monkeypatch):
    add = Reply.add

    def fail_at_the_word(reply, event):
        if isinstance(event, TextDelta) and "boom" in event.text:
            raise KeyError("a bug in cauce")
        add(reply, event)

    monkeypatch.setattr(Reply, "add", fail_at_the_word)
    model.will("Running it. ", Call("bash", {"command": "echo marker-$((6+1))"}))
    model.will(hold := Hold(), "boom").will("Next.")
    async with serving_in(room := MemoryChannel(), allowed_tools="bash"):
        await room.say("go")
        await room.shows("🔧")
        hold.go.set()
        draft, notice = await room.shows("cauce hit a bug")
        assert await room.talk("continue") == "Next."
    assert draft.endswith("(interrupted)") and "Finished before it" in notice
    assert "marker-7" in model.seen[-1].history


async def test_what_a_fallback_spends_is_booked_to_it(serving_in, model):
    def first_is_down(seen):
        return [Fail(503)] if seen.body["model"] == "m" else ["Here."]

    model.otherwise = first_is_down
    async with serving_in(room := MemoryChannel(), fallback="openai/spare") as gateway:
        await room.talk("one")
        model.otherwise = lambda seen: ["Back."]
        await room.talk("two")
        spend = await gateway.db.query("SELECT model FROM spend WHERE output ORDER BY rowid")
        turns = await gateway.db.query("SELECT model FROM turns ORDER BY number")
    assert spend == turns == [("openai/spare",), ("openai/m",)]


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_five_identical_failing_calls_stop_the_turn(name, serving_in, model, work):
    tool = "Bash" if name == "claude-code" else "bash"
    model.otherwise = lambda seen: [Call(tool, {"command": "echo x >> tries; exit 3"})]
    async with serving_in(room := MemoryChannel(), name, allowed_tools=tool, max_turns=50):
        assert "the same call failed 5 times" in await room.talk("go")
    assert len((work / "tries").read_text().split()) == 5


async def test_failures_that_differ_or_are_not_in_a_row_go_on(serving_in, model):
    for command in ["exit 1"] * 4 + ["true"] + ["exit 1"] * 4 + ["exit 2"]:
        model.will(Call("bash", {"command": command}))
    model.will("Done.")
    async with serving_in(room := MemoryChannel(), allowed_tools="bash"):
        assert (await room.talk("go")).endswith("Done.")


async def test_a_submitted_message_is_answered_once(serving_in, model):
    model.will("Built.")
    async with serving_in(room := MemoryChannel()) as gateway:
        assert await gateway.submit(HERE, "the build failed", "ci", "run-1")
        assert not await gateway.submit(HERE, "the build failed", "ci", "run-1")
        await gateway.settled(HERE)
    assert room.texts == ["Built."] and "[From ci]" in model.seen[0].history


async def test_a_submitted_message_is_no_command_no_answer_and_no_interruption(
    serving_in, model, work
):
    model.will(Call("bash", {"command": "touch a"}))
    model.otherwise = lambda seen: ["Read."]
    async with serving_in(room := MemoryChannel(on_busy="interrupt")) as gateway:
        await room.talk("go")
        for key, text in enumerate(["yes", "/stop", "/new"]):
            await gateway.submit(HERE, text, "webhook", str(key))
        assert await gateway.settled(HERE)
        await room.talk("no")
    assert not (work / "a").exists() and room.texts[-3:] == ["Read."] * 3
    assert all(text in model.seen[-1].history for text in ("touch a", "/stop", "/new"))


async def test_a_submitted_message_outlasts_a_restart_as_what_it_is(serving_in, model):
    model.will(hold := Hold()).will("Read.")
    async with serving_in(room := MemoryChannel()) as gateway:
        await gateway.submit(HERE, "/new", "webhook", "1")
        await hold.reached.wait()
    async with serving_in(room):
        await room.shows("Read.")
