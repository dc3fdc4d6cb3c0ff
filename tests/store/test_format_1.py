"""A store that the first release wrote opens whole. `format_1/make.py` shows how it came about.

Its rooms, all but the last on a `MemoryChannel`:

    history      an ended conversation; then text, an image, tools, an error and a stopped turn
    password     a tool's result that shows `PASSWORD`
    summary      a chosen model, and a compacted history
    grants       `always` for touch, git push, python3 x.py, rm, edits and send_file
    claude       a turn of Claude Code
    prompt       unfinished: one tool has run, and the prompt for another is open
    draft        unfinished: only a draft
    undelivered  answered, and none of the answer has arrived
    waiting      a message whose turn has not begun, with a quote and a file
    page         the web page: a file each way, and an open prompt
"""

import json
import re
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import date
from pathlib import Path
from unittest.mock import ANY

import aiohttp
import msgspec
import pytest

from cauce.cli import history
from cauce.core import events
from cauce.core.messages import (
    ImagePart,
    Message,
    Opaque,
    Part,
    PreExecutedToolCall,
    PreExecutedToolResult,
    TextPart,
    ToolCall,
    ToolResult,
)
from cauce.output.transcript import Page
from cauce.plugin import Address, Attachment, Choice, Incoming, Press
from cauce.store.accounts import Accounts
from cauce.store.channel_values import ChannelValues
from cauce.store.conversations import Conversations
from cauce.store.database import Database
from cauce.store.inbox import StoredInbox
from cauce.store.web import WebMessage, WebStore
from tests.support.agents import agent_entry
from tests.support.command import cauce, make_repository, service, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import png
from tests.support.script import Call
from tests.support.tools import shell
from tests.support.triggers import fire, outcomes

RELEASED = Path(__file__).with_name("format_1") / "cauce.db"
MADE_IN = "/tmp/cauce-format-1"
PASSWORD = "MadeUp123NotReal456"
MODEL = "anthropic/m"
SETTINGS = {"allowed_tools": ["read_file"], "ask_tools": ["bash", "write_file", "send_file"]}
UNFINISHED = [
    Address("prompt"),
    Address("draft", "thread"),
    Address("undelivered"),
    Address("waiting"),
]
A_CENTURY_SECS = 100 * 365 * 86400


def rows(file, sql, *values):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(sql, values).fetchall()


@pytest.fixture
def old_store(tmp_path, work):
    """A copy of the store, as if it had been made in `tmp_path`, with a config that names it."""
    (tmp_path / "state").mkdir()
    copy = shutil.copyfile(RELEASED, tmp_path / "state/cauce.db")
    rows(copy, "UPDATE conversations SET state = replace(state, ?, ?)", MADE_IN, str(tmp_path))
    write_config(tmp_path, agents=[agent_entry(MODEL, **SETTINGS)])
    return copy


@pytest.fixture
def old_chat(old_store):
    """The platform as the old process left it, with the messages that the outbox says it shows."""
    chat = MemoryChannel(backlog_max_age=A_CENTURY_SECS)
    chat.downloads = {"list": b"plums"}
    outbox = "SELECT slot FROM outbox JOIN inbox ON job = number WHERE channel = 'memory'"
    slots = [json.loads(slot) for (slot,) in rows(old_store, outbox)]
    chat.messages = {slot["id"]: slot["page"]["text"] for slot in slots if "id" in slot}
    return chat


@pytest.fixture
def upgraded(old_chat, serving_in, model):
    """Starts a gateway on the old store, and yields its channel once the unfinished work is done.

    That work calls the model, so call `model.will` only inside the block.
    """

    def answer(seen):
        return ["A second attempt." if "Write a poem" in seen.history else "Noted."]

    @asynccontextmanager
    async def serve(name=MODEL, **settings):
        model.otherwise = answer
        async with serving_in(old_chat, name, **SETTINGS | settings):
            for address in UNFINISHED:
                await old_chat.inbox.settled(address)
            yield old_chat

    return serve


def requests_with(text, model):
    return [seen for seen in model.seen if text in seen.history]


# Every row decodes.

CHORES = [
    ("bash", {"command": "touch tmp.txt"}, "[No output.]", False),
    ("bash", {"command": "git push"}, ANY, True),
    ("bash", {"command": "python3 x.py"}, "hello\n", False),
    ("bash", {"command": "rm tmp.txt"}, "[No output.]", False),
    ("write_file", {"path": "plan.txt", "content": "A plan."}, "Wrote 7 bytes to plan.txt.", False),
    ("send_file", {"path": "plan.txt"}, "plan.txt is on its way.", False),
    ("bash", {"command": "touch again.txt"}, "[No output.]", False),
    ("bash", {"command": "mkdir refused"}, "The user denied this.", True),
]


def person(content):
    return Message("user", content)


def said(text):
    return Message("assistant", [TextPart(text), Opaque(ANY, [{"type": "text", "text": text}])])


def used(*tools, narration=()):
    """The two messages of a step. A tool is its name, arguments, result and whether it failed."""
    calls = [ToolCall(ANY, name, arguments) for name, arguments, _, _ in tools]
    results = [ToolResult(ANY, name, result, failed) for name, _, result, failed in tools]
    return Message("assistant", [*narration, *calls, Opaque(ANY, ANY)]), person(results)


TURNS = {
    "About apples": [("stop", person("About apples"), said("Apples are red."))],
    "About pears": [
        ("stop", person("About pears"), said("Pears are green.")),
        (
            "stop",
            person([ImagePart("image/png", ANY), TextPart("What is this?")]),
            said("One black pixel."),
        ),
        (
            "stop",
            person("Read my notes"),
            *used(
                ("read_file", {"path": "notes.txt"}, "Buy plums.\n", False),
                ("read_file", {"path": "missing.txt"}, ANY, True),
                narration=[TextPart("I will look.")],
            ),
            said("It says to buy plums."),
        ),
        ("error", person("This one fails")),
        ("cancelled", person("Tell a long story"), Message("assistant", "Once upon a time ")),
    ],
    "Read the settings": [
        (
            "stop",
            person("Read the settings"),
            *used(("read_file", {"path": "settings.txt"}, f"DB_PASSWORD={PASSWORD}\n", False)),
            said("It sets one variable."),
        )
    ],
    "About figs": [
        ("stop", person("About figs"), Message("assistant", [TextPart("Figs are sweet.")])),
        ("stop", person("")),
    ],
    "Do the chores": [("stop", person("Do the chores"), *used(*CHORES), said("All done."))],
    "Run a greeting": [
        (
            "stop",
            person("Run a greeting"),
            Message(
                "assistant",
                [
                    TextPart("I will greet."),
                    PreExecutedToolCall(ANY, "Bash", {"command": "echo hello"}),
                    PreExecutedToolResult(ANY, "hello"),
                    TextPart("It said hello."),
                ],
            ),
        )
    ],
    "Swap files": [
        (
            "stop",
            person(ANY),
            *used(("send_file", {"path": "notes.txt"}, "notes.txt is on its way.", False)),
            said("Here are the notes."),
        ),
        ("unfinished", person("Make a folder"), {"command": "mkdir from-the-page"}),
    ],
    "Count, then make a folder": [
        (
            "unfinished",
            person("Count, then make a folder"),
            {"command": "echo ran >> count.txt"},
            {"command": "mkdir never"},
        )
    ],
    "Write a poem": [("unfinished", person("Write a poem"))],
    "What is the answer?": [
        ("stop", person("What is the answer?"), said("The answer is forty-two."))
    ],
}
"""By the title of their conversation, oldest first, as `outline` gives them."""


def outline(turn):
    if turn.final is None:
        return "unfinished", turn.message, *(step.call.arguments for step in turn.steps)
    return turn.final.finish_reason, turn.message, *turn.final.record


@pytest.fixture
async def db(old_store):
    async with Database(old_store.parent) as db:
        yield db


@pytest.fixture
async def ids(db):
    """Of the conversations, by title."""
    return {each.title: each.id for each in await Conversations(db).listing()}


def test_the_committed_store_is_still_of_format_1(old_store):
    assert rows(old_store, "PRAGMA user_version") == [(1,)]
    assert rows(old_store, "PRAGMA integrity_check") == [("ok",)]


async def test_conversations_keep_their_place_and_state(db, ids, work):
    store = Conversations(db)
    listing = (await store.listing())[::-1]
    assert [(c.channel, c.room, c.thread, c.agent, c.current) for c in listing] == [
        ("memory", "history", "", "main", False),
        ("memory", "history", "", "main", True),
        ("memory", "password", "", "main", True),
        ("memory", "summary", "", "main", True),
        ("memory", "grants", "", "main", True),
        ("memory", "claude", "", "main", True),
        ("web:main", "page", "", "main", True),
        ("memory", "prompt", "", "main", True),
        ("memory", "draft", "thread", "main", True),
        ("memory", "undelivered", "", "main", True),
    ]
    assert {(await store.state(each.id))["workdir"] for each in listing} == {str(work)}
    [turn] = await store.turns(ids["Run a greeting"])
    state = await store.state(ids["Run a greeting"])
    assert state["claude_session"] == turn.final.metadata["session_id"]
    assert state["claude_seen"] == turn.id


@pytest.mark.parametrize("title", TURNS)
async def test_turns_decode(title, db, ids):
    assert list(map(outline, await Conversations(db).turns(ids[title]))) == TURNS[title]


async def test_an_image_reasoning_usage_and_an_error_decode(db, ids):
    _, image, tools, failed, _ = await Conversations(db).turns(ids["About pears"])
    assert image.message.parts[0].data == png()
    (_, *calls, opaque), results, _ = (message.parts for message in tools.final.messages)
    assert [call.id for call in calls] == [result.id for result in results]
    assert opaque.origin.startswith("/v1/messages ")
    thinking = {"type": "thinking", "thinking": "The notes will say.", "signature": "sig"}
    assert opaque.items[0] == thinking
    assert (tools.model, tools.final.content) == (MODEL, "It says to buy plums.")
    assert tools.final.usage == events.Usage(input=22, output=14, cost_usd=0.036)
    assert "HTTP 400" in failed.final.error


async def test_the_inbox_and_outbox_decode(db):
    def message(address, text, sender="me", **more):
        return Incoming(id=ANY, address=address, sender=sender, text=text, **more)

    jobs = await StoredInbox(db, "memory").unfinished()
    jobs += await StoredInbox(db, "web:main").unfinished()
    assert [job.message for job in jobs] == [
        message(Address("prompt"), "Count, then make a folder"),
        message(Address("draft", "thread"), "Write a poem"),
        message(Address("undelivered"), "What is the answer?"),
        message(
            Address("waiting"),
            "Is this list complete?",
            sender_name="A Tester",
            quoted="Send me the list.",
            reply_to="out1",
            attachments=[Attachment("list.txt", "text/plain", 5, "list")],
            sent_at=ANY,
        ),
        message(Address("page"), "Make a folder", "owner", sent_at=ANY),
    ]
    assert [job.tries for job in jobs] == [1, 1, 1, 0, 1]
    pages = [[msgspec.convert(json.loads(s)["page"], Page) for s in job.slots] for job in jobs]
    assert list(map(len, pages)) == [4, 1, 1, 0, 2]
    assert pages[0][-1].choices[0] == Choice("yes", "Allow once", "✅")
    assert pages[1] == [Page("A first attempt", complete=False)]
    assert msgspec.json.decode(jobs[2].pages, type=list[Page]) == [Page("The answer is forty-two.")]


async def test_approvals_and_channel_values_decode(db):
    decisions = await Accounts(db).decisions()
    assert [(each.person, each.outcome, each.tool, each.detail) for each in decisions] == [
        ("me", "always", "bash", "touch tmp.txt"),
        ("me", "always", "bash", "git push"),
        ("me", "always", "bash", "python3 x.py"),
        ("me", "always", "bash", "rm tmp.txt"),
        ("me", "always", "write_file", "--- plan.txt\n+++ plan.txt\n@@ -0,0 +1 @@\n+A plan."),
        ("me", "always", "send_file", '{\n  "path": "plan.txt"\n}'),
        ("", "earlier grant", "bash", "touch again.txt"),
        ("me", "no", "bash", "mkdir refused"),
        ("me", "yes", "bash", "echo ran >> count.txt"),
    ]
    assert await ChannelValues(db, "memory").recall("cursor") == "position-42"


async def test_web_messages_decode(db):
    messages = await WebStore(db, "web:main").messages("page")
    choices = [("yes", "Allow once"), ("always", "Allow for this conversation"), ("no", "Deny")]
    assert messages == [
        WebMessage("in-first", "person", "Swap files", files=[("upload", "upload.txt")]),
        WebMessage(ANY, "agent", ANY),
        WebMessage(ANY, "agent", "", files=[(ANY, "notes.txt")]),
        WebMessage(ANY, "agent", ANY),
        WebMessage("in-second", "person", "Make a folder"),
        WebMessage(ANY, "agent", ANY),
        WebMessage(ANY, "agent", ANY, choices),
    ]


# The commands print it.


@pytest.fixture
def run(old_store, tmp_path):
    async def run(*args):
        ran = await cauce(tmp_path, *args)
        assert ran.status == 0, ran.err
        return ran

    return run


async def test_history_lists_and_shows_it(run):
    lines = (await run("history")).out.splitlines()[::-1]
    assert all(title in line for title, line in zip(TURNS, lines, strict=True))
    shown = (await run("history", "show", lines[1].split()[0])).out
    in_order = ["Pears are green", "What is this", "Buy plums", "HTTP 400", "Once upon a time"]
    assert re.search(".*".join(in_order), shown, re.DOTALL), shown


async def test_export_gives_every_turn_and_masks_the_password(run):
    masked = await run("history", "export")
    raw = await run("history", "export", "--no-redact")
    assert PASSWORD in raw.out and PASSWORD not in masked.out
    turns = {each["title"]: each["turns"] for each in masked.events}
    assert {title: len(each) for title, each in turns.items()} == {
        title: len(each) for title, each in TURNS.items()
    }
    assert turns["About apples"][0]["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "About apples"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Apples are red."}]},
    ]


async def test_export_reads_the_approvals_once(old_store, tmp_path, monkeypatch, capsys):
    asked, query = [], Database.query

    def noting(db, sql, *values):
        asked.append(sql)
        return query(db, sql, *values)

    monkeypatch.setattr(Database, "query", noting)
    await history.export(tmp_path / "cauce.yaml", None, redact=True)
    exported = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sum(bool(each["approvals"]) for each in exported) > 1
    assert sum("FROM approvals" in sql for sql in asked) == 1


async def test_approvals_prints_who_allowed_what(run):
    printed = (await run("history", "approvals")).out
    in_order = ["always", "touch tmp.txt", "git push", "A plan", "mkdir refused", "echo ran"]
    assert re.search(".*".join(in_order), printed, re.DOTALL), printed


async def test_usage_adds_up_the_spend(run, old_store):
    # `usage` looks only so far back, and the store grows older.
    rows(old_store, "UPDATE spend SET day = ?", date.today().isoformat())
    spent = (await run("usage", "--json")).events
    assert [(s["model"], s["input"], s["output"], s["cost_usd"], s["unpriced"]) for s in spent] == [
        (MODEL, 165, 105, pytest.approx(0.27), 0),
        ("claude-code", 22, 14, pytest.approx(0.000368), 0),
        ("openai/other", 22, 14, 0, 36),
    ]
    assert "$0.27" in (await run("usage")).out


# A gateway goes on from it.


async def test_the_stored_answer_is_delivered_once_and_not_asked_for_again(upgraded, model):
    for _ in range(2):
        async with upgraded() as chat:
            assert [text for text in chat.texts if "The answer" in text] == [
                "The answer is forty-two."
            ]
    assert not requests_with("What is the answer?", model)


async def test_the_turn_that_used_a_tool_is_marked_and_not_run_again(
    upgraded, old_chat, model, work
):
    *_, prompt = (key for key, text in old_chat.messages.items() if "mkdir never" in text)
    async with upgraded() as chat:
        assert "interrupted" in chat.messages[prompt].lower()
        assert not await chat.inbox.press(Press("prompt", "me", prompt, "yes"))
        assert not requests_with("Count, then", model)
        await chat.talk("continue", address=Address("prompt"))
    assert "echo ran >> count.txt" in model.seen[-1].history
    assert not (work / "count.txt").exists() and not (work / "never").exists()


async def test_the_turn_with_only_a_draft_is_run_again_into_that_draft(upgraded, old_chat, model):
    [draft] = (key for key, text in old_chat.messages.items() if text == "A first attempt")
    async with upgraded() as chat:
        assert chat.messages[draft] == "A second attempt."
    [request] = requests_with("Write a poem", model)
    assert request.history.count("Write a poem") == 1


async def test_the_waiting_message_is_answered_with_its_quote_and_file(upgraded, model, work):
    async with upgraded() as chat:
        assert chat.texts.count("Noted.") == 1
    [request] = requests_with("Is this list complete?", model)
    [saved] = work.glob("attachments/*list.txt")
    assert saved.read_bytes() == b"plums"
    assert all(text in request.history for text in ("A Tester", "Send me the list.", saved.name))


@pytest.mark.parametrize("name", [MODEL, "openai/m"])
async def test_the_model_is_given_the_old_history(name, upgraded, model):
    async with upgraded(name) as chat:
        assert await chat.talk("Go on", address=Address("history")) == "Noted."
    history = model.seen[-1].history
    in_order = ["Pears are green", "iVBOR", "notes.txt", "Buy plums", "Once upon a time", "Go on"]
    assert re.search(".*".join(in_order), history), history
    assert "apples" not in history and "This one fails" not in history


@pytest.mark.parametrize("name", [MODEL, "claude-code"])
async def test_what_claude_code_did_is_retold_though_its_session_is_gone(name, upgraded, model):
    async with upgraded(name) as chat:
        assert await chat.talk("Go on", address=Address("claude")) == "Noted."
    assert re.search("echo hello.*It said hello.*Go on", model.seen[-1].history)


async def test_a_firing_leaves_the_old_conversation_of_its_room_alone(upgraded, model):
    async with upgraded() as chat:
        await fire(chat.inbox, at=Address("history"))
        assert await outcomes(chat.inbox) == ["answered"]
        await chat.talk("Go on", address=Address("history"))
    assert "Pears are green" in model.seen[-1].history and "build" not in model.seen[-1].history


async def test_the_ended_conversation_can_be_resumed(upgraded, model):
    async with upgraded() as chat:
        await chat.talk("/resume 2", address=Address("history"))
        await chat.talk("Go on", address=Address("history"))
    assert "Apples are red." in model.seen[-1].history and "pears" not in model.seen[-1].history


async def test_the_summary_and_the_chosen_model_still_hold(upgraded, model):
    async with upgraded(models="openai/other") as chat:
        await chat.talk("Go on", address=Address("summary"))
    request = model.seen[-1]
    assert request.body["model"] == "other"
    assert "We spoke of fruit." in request.history and "Figs" not in request.history


async def test_harmless_grants_hold_with_no_prompt_in_their_own_conversation(upgraded, model, work):
    make_repository(work)  # It has no remote, so the push goes nowhere.
    write = Call("write_file", {"path": "written.txt", "content": "Written."})
    send = Call("send_file", {"path": "written.txt"})
    async with upgraded() as chat:
        model.will(shell("", "touch touched.txt"), shell("", "git push"), write, send)
        await chat.talk("More chores", address=Address("grants"))
        assert chat.prompts == []
        model.will(shell("", "touch elsewhere.txt"))
        await chat.talk("A chore here too", address=Address("history"))
        assert len(chat.prompts) == 1
    assert sorted(path.name for path in work.glob("*.txt")) == ["touched.txt", "written.txt"]
    assert [file.data for file in chat.files] == [b"Written."]


async def test_the_web_page_serves_its_messages_and_files(old_store, api_env, model, tmp_path):
    async with service(tmp_path, "web", "--port", "0", env=api_env) as process:
        url, token = re.search(r"(http://\S+)/\?token=(\S+)", process.log()).groups()
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as http:
            rooms = (await (await http.get("/api/rooms")).json())["rooms"]
            async with http.get("/api/rooms/page/events") as stream:
                messages = json.loads(await stream.content.readline())["messages"]
            files = {
                name: await (await http.get(f"/api/files/{file_id}")).read()
                for message in messages
                for file_id, name in message["files"]
            }
    assert rooms == [["page", "Swap files"]]
    in_order = ["Swap files", "Here are the notes", "Make a folder", "Run this command"]
    assert re.search(".*".join(in_order), json.dumps(messages)), messages
    assert files == {"upload.txt": b"An uploaded file.\n", "notes.txt": b"Buy plums.\n"}
    assert not model.seen


# What today's code writes.

CALL = {"id": "1", "name": "bash", "arguments": {"command": "ls"}}
RESULT = {"id": "1", "content": "no", "is_error": True}
COUNTS = {"input": 6, "output": 5, "cache_read": 4, "cache_write": 3, "cost_usd": 2, "unpriced": 1}
PARTS = {
    "text": (TextPart, {"text": "a"}),
    "image": (ImagePart, {"media_type": "image/png", "data": "YQ=="}),
    "tool_call": (ToolCall, CALL | {"error": "unreadable"}),
    "tool_result": (ToolResult, RESULT | {"name": "bash"}),
    "pre_executed_tool_call": (PreExecutedToolCall, CALL | {"seq": 1}),
    "pre_executed_tool_result": (PreExecutedToolResult, RESULT),
    "opaque": (Opaque, {"origin": "a", "items": [{"signature": "b"}]}),
}
EVENTS = {
    "text_delta": (events.TextDelta, {"text": "a", "reasoning": "b"}),
    "retract": (events.Retract, {"chars": 3, "reasoning_chars": 2, "calls": 1}),
    "usage": (events.Usage, COUNTS),
    "notice": (events.Notice, {"text": "a"}),
    "final": (
        events.Final,
        {
            "content": "a",
            "finish_reason": "error",
            "usage": {"type": "usage", **COUNTS},
            "error": "b",
            "metadata": {"model": "m"},
            "messages": [{"role": "assistant", "content": [{"type": "text", "text": "a"}]}],
            "fault": "down",
        },
    ),
    "approval_request": (
        events.ApprovalRequest,
        {"id": "1", "tool": "bash", "title": "Run?", "detail": "ls", "language": "sh"},
    ),
    "question": (
        events.Question,
        {"id": "1", "text": "a", "options": [{"label": "b", "description": "c"}], "multiple": True},
    ),
    "request_withdrawn": (events.RequestWithdrawn, {"id": "1"}),
    "file": (events.FileSent, {"name": "a.txt", "data": "YQ=="}),
    "checkpoint": (events.Checkpoint, {"state": {"a": "b"}}),
}


@pytest.mark.parametrize("tag", PARTS | EVENTS)
def test_no_released_tag_or_field_is_renamed(tag):
    kind, fields = (PARTS | EVENTS)[tag]
    released = {"type": tag, **fields}
    union = Part if tag in PARTS else events.SessionEvent
    value = msgspec.json.decode(json.dumps(released), type=union)
    assert type(value) is kind
    assert json.loads(msgspec.json.encode(value)).items() >= released.items()


async def test_a_new_turn_is_not_stored_under_other_tags(serving_in, model, tmp_path):
    model.will("I will look.", Call("read_file", {"path": "notes.txt"})).will("Done.")
    chat = MemoryChannel()
    chat.downloads = {"photo": png()}
    async with serving_in(chat, MODEL):
        await chat.talk("Look", attachments=[Attachment("photo.png", "image/png", 1, "photo")])
    [stored] = rows(tmp_path / "state/cauce.db", "SELECT message, final FROM turns")
    message, final = map(json.loads, stored)
    assert (final["type"], final["usage"]["type"]) == ("final", "usage")
    assert [[part["type"] for part in m["content"]] for m in [message, *final["messages"]]] == [
        ["image", "text"],
        ["text", "tool_call", "opaque"],
        ["tool_result"],
        ["text", "opaque"],
    ]


async def test_only_the_destructive_grant_asks_again(upgraded, model, work):
    (work / "x.py").write_text("open('ran', 'w')")
    async with upgraded(ask_tools=["bash", "git(push *)"]) as chat:
        model.will(shell("", "python3 x.py"), shell("", "git push"), shell("", "rm x.py"))
        assert "rm x.py" in await chat.talk("More chores", address=Address("grants"))
    assert len(chat.prompts) == 1 and (work / "ran").exists() and (work / "x.py").exists()


async def test_a_password_that_an_old_turn_showed_is_masked_in_prose(upgraded, model):
    async with upgraded() as chat:
        model.will(f"It was {PASSWORD}.")
        assert await chat.talk("Which?", address=Address("password")) == "It was [redacted]."
