"""Commands, limits, budgets and files."""

import asyncio

import pytest

from cauce import ConfigError
from cauce.channels.registry import build_channel, read_channel
from cauce.plugin import Address, Attachment, ModeSettings
from tests.support.agents import agent_entry
from tests.support.command import make_repository
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import leaks, png, secrets
from tests.support.script import Call, Hold
from tests.support.waiting import until

TOKEN, CORE = secrets()["GitHub"]
PRICE = {"input": 1000, "output": 1000}  # $0.018 for each scripted response.


async def test_sessions_resume_retry_model_and_usage(serving_in, model):
    model.otherwise = lambda seen: [f"from {seen.body['model']}"]
    async with serving_in(room := MemoryChannel(), models="openai/big", price=PRICE):
        await room.talk("about apples")
        assert "$0.0180" in await room.talk("/usage")
        await room.talk("!new about pears")
        assert "apples" not in model.seen[-1].history
        assert "2. about apples" in await room.talk("/sessions")
        assert "Back in" in await room.talk("/resume 2")
        assert "does not permit" in await room.talk("/model sonnet")
        await room.talk("/MODEL openai/big")
        assert await room.talk("/retry") == "from big"
        assert model.seen[-1].history.count("apples") == 2
        assert "unknown price" in await room.talk("/usage")
        assert "summarised" in await room.talk("/compact")
        assert "`/diff`" in await room.talk("/help")
        assert await room.talk("/etc/hosts is wrong") == "from big"


async def test_status_and_diff_of_a_worktree(serving_in, model, tmp_path):
    make_repository(tmp_path)
    model.will(Call("Bash", {"command": f"echo {TOKEN} > new.txt"})).will("Done.")
    settings = {"working_dir": "{{worktree}}", "allowed_tools": "bash"}
    async with serving_in(room := MemoryChannel(), "claude-code", **settings):
        assert "nothing" in await room.talk("/diff")
        await room.talk("go")
        status = await room.talk("/status")
        assert "`cauce/main-" in status and "&& claude --resume " in status
        assert "+[redacted]" in await room.talk("/diff")
    assert not leaks(CORE, str(room.frames))


async def test_diff_of_a_plain_folder(serving_in, work):
    make_repository(work)
    (work / "a.txt").write_text("a\n")
    async with serving_in(room := MemoryChannel()):
        assert "a.txt" in await room.talk("/diff")


async def test_a_message_in_mid_turn_waits_and_status_does_not(serving_in, model):
    model.will(hold := Hold(), "One.").will("Elsewhere.").will("Two.")
    async with serving_in(room := MemoryChannel(max_queued=2)):
        await room.say("one")
        await hold.reached.wait()
        assert await room.talk("other", address=Address("room", "thread")) == "Elsewhere."
        await room.say("two")
        await room.shows("Queued")
        await room.say("/status")
        await room.shows("working, 1 queued")
        for text in ("/new", "refused"):
            await room.say(text)
        await room.shows("2 messages are waiting")
        hold.go.set()
        assert (await room.shows("Started a new"))[-3:-1] == ["One.", "Two."]


async def test_or_interrupts_if_so_configured(serving_in, model):
    model.will(hold := Hold()).will("Two.")
    async with serving_in(room := MemoryChannel(on_busy="interrupt")):
        await room.say("one")
        await hold.reached.wait()
        await room.talk("two")
    assert room.texts == ["⏹ Stopped.", "Two."]


async def test_limits_of_size_rate_and_concurrent_turns(serving_in, model):
    model.will(hold := Hold(), "One.").will("Two.")
    limits = {"max_message_chars": 5, "max_messages_per_minute": 2, "max_concurrent_turns": 1}
    async with serving_in(room := MemoryChannel(**limits)):
        await room.say("too long")
        await room.shows("over 5 characters")
        await room.say("one")
        await hold.reached.wait()
        await room.say("two", address=Address("b"))
        await room.shows("Too many turns")
        await room.say("three")
        await room.shows("2 messages a minute")
        hold.go.set()
        await room.shows("Two.")


async def test_a_turn_that_waits_for_a_slot_can_be_stopped(serving_in, model):
    model.will(hold := Hold(), "One.").will("Three.")
    async with serving_in(room := MemoryChannel(max_concurrent_turns=1)):
        await room.say("one")
        await hold.reached.wait()
        await room.say("two", address=Address("b"))
        await room.shows("Too many turns")
        await room.say("/stop", address=Address("b"))
        await until(lambda: room.texts == ["⏹ Stopped."], 30)
        await room.say("three", address=Address("c"))
        await room.shows("Too many turns")
        hold.go.set()
        await until(lambda: room.texts == ["⏹ Stopped.", "One.", "Three."], 30)


async def test_an_idle_conversation_leaves_no_room_and_no_task(serving_in, model, monkeypatch):
    monkeypatch.setattr("cauce.agent.agent.LEAST_LINGER_SECS", 0)
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(room := MemoryChannel()) as gateway:
        await room.talk("first")
        await until(lambda: not gateway.rooms)
        before = len(asyncio.all_tasks())
        for number in range(20):
            await room.talk("hi", address=Address(str(number)))
        await until(lambda: not gateway.rooms and len(asyncio.all_tasks()) <= before, 10)


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_a_turns_budget_stops_a_loop(name, serving_in, model):
    model.otherwise = lambda seen: [
        Call("Bash" if name == "claude-code" else "bash", {"command": "true"})
    ]
    settings = {"budget": {"per_turn_usd": 0.05}, "price": PRICE, "allowed_tools": "bash"}
    async with serving_in(room := MemoryChannel(), name, **settings):
        assert "budget of $0.05" in await room.talk("go")
    assert 3 <= len(model.seen) <= 4


@pytest.mark.parametrize("holder", ["caller", "delegate"])
async def test_either_ones_budget_stops_a_delegates_loop(holder, serving_in, model):
    model.will(Call("dev-bot", {"task": "Loop"}))
    model.otherwise = lambda seen: [Call("Bash", {"command": "true"})]
    settings = {
        "caller": {"delegates": "dev-bot", "price": PRICE},
        "delegate": {"allowed_tools": "bash", "max_turns": 12, "price": PRICE},
    }
    settings[holder]["budget"] = {"per_turn_usd": 0.05}
    others = [agent_entry("claude-code", "dev-bot", **settings["delegate"])]
    settings["caller"]["max_turns"] = 2
    async with serving_in(room := MemoryChannel(), others=others, **settings["caller"]):
        assert "budget of $0.05" in await room.talk("go")
    assert 3 <= len(model.seen) <= 4


async def test_a_days_budget_outlasts_a_restart(serving_in, model):
    model.will("One.")
    settings = {"budget": {"per_day_usd": 0.01}, "price": PRICE}
    async with serving_in(room := MemoryChannel(), **settings):
        assert await room.talk("go") == "One."
    async with serving_in(room, **settings):
        assert "Today's budget" in await room.talk("again")
    assert len(model.seen) == 1


@pytest.mark.parametrize(
    ("name", "estimated"), [("sonnet", True), ("opus", True), ("haiku", False)]
)
async def test_a_budget_holds_on_each_short_name(name, estimated, serving_in, model):
    model.will("One.")
    async with serving_in(room := MemoryChannel(), name, budget={"per_day_usd": 1e-6}):
        assert await room.talk("go") == "One."
        refusal = await room.talk("again")
        usage = await room.talk("/usage")
    assert "Today's budget" in refusal and ("estimate" in refusal) == estimated
    assert usage.count("(estimated)") == (2 if estimated else 0) and "unknown" not in usage


async def test_a_turn_that_is_stopped_by_an_estimate_says_so(serving_in, model):
    model.will(Call("bash", {"command": "true"}))
    settings = {"budget": {"per_turn_usd": 1e-6}, "allowed_tools": "bash"}
    async with serving_in(room := MemoryChannel(), "sonnet", **settings):
        assert "by an estimated price" in await room.talk("go")


async def test_a_budget_needs_a_price(start_agent):
    with pytest.raises(ConfigError, match="price of openai/m is unknown"):
        await start_agent("openai/m", budget={"per_day_usd": 1})
    await start_agent("anthropic/claude-haiku-4-5", budget={"per_day_usd": 1})


async def test_files_in_and_out(serving_in, model, work):
    (work / "out.txt").write_text(f"key {TOKEN}\n")
    (work / "out.bin").write_bytes(b"\0" + TOKEN.encode())
    sends = [Call("send_file", {"path": path}) for path in ("out.txt", "out.bin", "../cauce.yaml")]
    model.will(*sends).will("Sent.")
    room = MemoryChannel()
    room.downloads = {"a": b"notes", "b": png()}
    files = [
        Attachment("../../.ssh/authorized keys", "", 5, "a"),
        Attachment("photo", "", 5, "b"),
        Attachment("huge.iso", "", 1 << 30, "c"),
    ]
    async with serving_in(room, allowed_tools="send_file"):
        await room.talk("look", attachments=files, sender_name="Ana", quoted="earlier")
    [saved] = work.glob("attachments/*-authorized_keys")
    assert saved.read_bytes() == b"notes"
    assert all(t in model.seen[0].text for t in (saved.name, "[From Ana]", "> earlier", "iVBOR"))
    assert [file.data for file in room.files] == [b"key [redacted]\n"]
    assert "over the limit of 20 MiB" in room.texts[0] and "holds a secret" in "".join(room.texts)


async def test_a_stop_that_comes_before_its_turn_has_begun_still_ends_it(serving_in, model):
    room = MemoryChannel()
    room.has_backlog = True
    async with serving_in(room) as gateway:
        await room.say("go")
        await room.say("/stop")
        gateway.ready()
        assert await room.shows("Stopped") == ["⏹ Stopped."] and not model.seen


async def test_a_channel_from_an_entry_point(serving_in, model, tmp_path, monkeypatch):
    (info := tmp_path / "site/memo-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: memo\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cauce.channels]\nmemo = {__name__}:MemoSettings\n")
    monkeypatch.syspath_prepend(info.parent)
    model.will("Hello.")
    room = build_channel(read_channel({"type": "Memo", "limit": "99"}, tmp_path), tmp_path, {})
    async with serving_in(room):
        assert (await room.talk("hi"), room.limit) == ("Hello.", 99)


class MemoSettings(ModeSettings, frozen=True, kw_only=True):
    limit: int

    def build(self, state_dir):
        return MemoryChannel(self.limit)
