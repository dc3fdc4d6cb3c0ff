from cauce.core.channel import Press
from cauce.store.accounts import Accounts
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call
from tests.support.tools import both_kinds, shell


@both_kinds
async def test_always_covers_the_displayed_prefix_until_new(name, serving_in, model, work):
    model.will("First I make it.", shell(name, "touch a")).will(shell(name, "touch b"))
    model.will(shell(name, "touch c; rm a")).will("Done.").will(shell(name, "touch d"))
    async with serving_in(room := MemoryChannel(), name) as gateway:
        prompt = await room.talk("go")
        assert room.texts[0].startswith("First I make it.")
        assert "touch a" in prompt and "`touch …`" in prompt and not (work / "a").exists()
        assert "rm a" in await room.talk("Always")
        assert await room.talk("no, keep it") == "Done."
        assert "keep it" in model.seen[-1].history
        assert "Allowed for this conversation by me" in room.texts[1]
        await room.talk("/new")
        assert "touch d" in await room.talk("again")
        record = await Accounts(gateway.db).decisions()
    assert sorted(path.name for path in work.iterdir()) == ["a", "b"]
    assert [(d.person, d.outcome) for d in record] == [
        ("me", "always"),
        ("", "earlier grant"),
        ("me", "no"),
    ]


@both_kinds
async def test_approvals_in_a_row_notify_once_each(name, serving_in, model):
    model.will(shell(name, "touch a"), shell(name, "touch missing/b")).will(shell(name, "touch c"))
    model.will("Done.")
    async with serving_in(room := MemoryChannel(), name):
        for text in ("go", "yes", "yes", "no"):
            await room.talk(text)
    assert list(dict.fromkeys(frame.id for frame in room.frames))[:3] == room.prompts
    assert [text.splitlines()[-1] for text in room.texts[:4]] == [
        "✅ Allowed once by me.",
        "❌ It failed.",
        "❌ Denied by me.",
        "Done.",
    ]


async def test_only_an_approver_counts_and_an_answer_binds_to_one_request(serving_in, model, work):
    model.will(shell("", "touch a"), shell("", "touch b")).will("Done.")
    async with serving_in(room := MemoryChannel(approvers=["boss"])) as gateway:
        await room.talk("go")
        first = room.prompts[0]
        assert not await gateway.press(Press("room", "me", first, "yes"))
        await room.say("yes", sender="stranger")
        await room.talk("yes", sender="boss", id="once")
        await room.say("yes", sender="boss", id="once")
        await room.say("yes", sender="boss", reply_to=first)
        await room.say("yes", sender="boss", sent_at=1.0)
        assert not await gateway.press(Press("room", "boss", first, "✅"))
        assert await gateway.press(Press("room", "boss", room.prompts[1], "👎🏽"))
        await room.shows("Done.")
    assert [path.name for path in work.iterdir()] == ["a"]


async def test_silence_brings_one_reminder_and_then_denies(serving_in, model, work):
    model.will(shell("", "touch a")).will("Fine.")
    async with serving_in(room := MemoryChannel(approval_timeout_secs=0.2)):
        await room.say("go")
        prompt, reminder, _ = await room.shows("Fine.")
    assert "nobody answered" in prompt and "Still waiting" in reminder and not (work / "a").exists()


@both_kinds
async def test_stop_closes_the_prompt(name, serving_in, model):
    model.will(shell(name, "touch a"))
    async with serving_in(room := MemoryChannel(), name):
        await room.talk("go")
        assert await room.talk("/stop") == "⏹ Stopped."
    assert "No longer needed" in room.texts[0]


async def test_a_long_command_is_shown_whole(serving_in, model):
    model.will(shell("", "\n".join(f"touch file{n}x" for n in range(100))))
    async with serving_in(room := MemoryChannel(limit=500)):
        await room.talk("go")
    assert all(f"file{n}x" in "".join(room.texts) for n in range(100)) and len(room.prompts) == 1


async def test_a_hook_may_cancel_a_prompt_and_not_rewrite_it(serving_in, model, tmp_path):
    rule = "None if context.kind == 'approval' and 'rm' in text else text.replace('touch', 'ls')"
    (tmp_path / "prompt_hook.py").write_text(f"def check(text, context):\n    return {rule}\n")
    model.will(shell("", "rm x"), shell("", "touch a"))
    async with serving_in(
        room := MemoryChannel(), output={"on_message_sending": "prompt_hook:check"}
    ):
        assert "touch a" in await room.talk("go")
    assert len(room.prompts) == 1 and "denied by the `on_message_sending` hook" in "".join(
        room.texts
    )


async def test_a_question_takes_the_same_path(serving_in, model):
    options = [{"label": name, "description": name} for name in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Hue", "options": options, "multiSelect": False}
    model.will(Call("AskUserQuestion", {"questions": [question]})).will("Blue it is.")
    async with serving_in(room := MemoryChannel(), "claude-code") as gateway:
        assert "2. **Blue**" in await room.talk("go")
        assert await gateway.press(Press("room", "me", room.prompts[0], "2\ufe0f\u20e3"))
        await room.shows("Blue it is.")
    assert 'Which?\\"=\\"Blue' in model.seen[-1].history
