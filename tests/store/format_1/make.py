"""Makes `cauce.db` by using cauce. README.md says how to run it, and on which commit.

It is run by pytest for the sake of the fixtures. Its name keeps it out of the suite.
"""

import asyncio
import itertools
import re
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

from cauce.plugin import Address, Attachment
from tests.support.agents import agent_entry
from tests.support.command import make_repository, service, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import png
from tests.support.script import Call, Fail, Hold, Think
from tests.support.waiting import until

FOLDER = Path("/tmp/cauce-format-1")
MODEL = "anthropic/m"
SETTINGS = {
    "allowed_tools": ["read_file"],
    "ask_tools": ["bash", "write_file", "send_file"],
    "price": {"input": 1000, "output": 1000},
}


@pytest.fixture
def tmp_path():
    """The store records its working directory, so that must say nothing about this machine."""
    FOLDER.mkdir()
    yield FOLDER
    shutil.rmtree(FOLDER)


class Platform(MemoryChannel):
    def __init__(self, **settings):
        super().__init__(**settings)
        self._ids = itertools.count(1001)  # Clear of the ids of a later `MemoryChannel`.
        self.hanging = asyncio.Event()

    async def send(self, post):
        if post.address.room == "undelivered":
            self.hanging.set()
            await asyncio.Event().wait()
        return await super().send(post)

    async def tell(self, room, text, **more):
        return await self.talk(text, address=Address(room), **more)


def shell(command):
    return Call("bash", {"command": command})


async def finished_turns(chat, model, work):
    model.will("Apples are red.")
    await chat.tell("history", "About apples")
    await chat.tell("history", "/new")

    model.will("Pears are green.")
    await chat.tell("history", "About pears")

    model.will("One black pixel.")
    chat.downloads["photo"] = png()
    photo = Attachment("photo.png", "image/png", len(png()), "photo")
    await chat.tell("history", "What is this?", attachments=[photo])

    (work / "notes.txt").write_text("Buy plums.\n")
    reads = [Call("read_file", {"path": path}) for path in ("notes.txt", "missing.txt")]
    model.will(Think("The notes will say."), "I will look.", *reads).will("It says to buy plums.")
    await chat.tell("history", "Read my notes")

    model.will(Fail(400))
    await chat.tell("history", "This one fails")

    model.will("Once upon a time ", Hold())
    await chat.say("Tell a long story", address=Address("history"))
    await chat.shows("Once upon a time")
    await chat.tell("history", "/stop")


async def a_password(chat, model, work):
    (work / "settings.txt").write_text("DB_PASSWORD=MadeUp123NotReal456\n")
    model.will(Call("read_file", {"path": "settings.txt"})).will("It sets one variable.")
    await chat.tell("password", "Read the settings")


async def a_summary_and_a_chosen_model(chat, model):
    await chat.tell("summary", "/model openai/other")
    model.will("Figs are sweet.").will("We spoke of fruit.")
    await chat.tell("summary", "About figs")
    await chat.tell("summary", "/compact")


async def grants(chat, model, work):
    make_repository(work)
    (work / "x.py").write_text("print('hello')\n")
    calls = [
        *map(shell, ["touch tmp.txt", "git push", "python3 x.py", "rm tmp.txt"]),
        Call("write_file", {"path": "plan.txt", "content": "A plan."}),
        Call("send_file", {"path": "plan.txt"}),
    ]
    model.will(*calls, shell("touch again.txt"), shell("mkdir refused")).will("All done.")
    await chat.tell("grants", "Do the chores")
    for _ in calls:
        await chat.tell("grants", "always")
    assert await chat.tell("grants", "no") == "All done."


async def unfinished_turns(chat, model, db):
    """Three turns take every seat, so that the fourth message waits."""
    model.will("First I count.", shell("echo ran >> count.txt")).will(shell("mkdir never"))
    await chat.tell("prompt", "Count, then make a folder")
    assert "mkdir never" in await chat.tell("prompt", "yes")

    model.will("A first attempt ", Hold())
    await chat.say("Write a poem", address=Address("draft", "thread"))
    await chat.shows("A first attempt")

    model.will("The answer ", hold := Hold(), "is forty-two.")
    await chat.say("What is the answer?", address=Address("undelivered"))
    await chat.hanging.wait()
    hold.go.set()
    await until(lambda: db.query("SELECT 1 FROM inbox WHERE pages IS NOT NULL"))

    await chat.say(
        "Is this list complete?",
        address=Address("waiting"),
        sender_name="A Tester",
        quoted="Send me the list.",
        reply_to="out1",
        attachments=[Attachment("list.txt", "text/plain", 5, "list")],
        sent_at=time.time(),
    )


async def web_page(model, env):
    """A file each way, and a prompt that is open when the process is killed."""
    settings = SETTINGS | {"allowed_tools": ["send_file"], "ask_tools": ["bash"]}
    write_config(FOLDER, agents=[agent_entry(MODEL, **settings)])
    model.will(Call("send_file", {"path": "notes.txt"})).will("Here are the notes.")
    model.will(shell("mkdir from-the-page"))
    async with service(FOLDER, "web", "--port", "0", env=env) as process:
        url, token = re.search(r"Open (\S+)/\?token=(\S+)", process.log()).groups()
        key = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(url, headers=key, raise_for_status=True) as http:

            async def say(message, until_shown):
                async with http.get("/api/rooms/page/events") as events:
                    await http.post("/api/rooms/page/messages", json=message)
                    while until_shown not in await events.content.readline():
                        pass

            await http.put("/api/rooms/page/files/upload", data=b"An uploaded file.\n")
            files = [["upload", "upload.txt"]]
            await say({"id": "first", "text": "Swap files", "files": files}, b"tokens in")
            await say({"id": "second", "text": "Make a folder"}, b"Allow once")
        with closing(sqlite3.connect(FOLDER / "state/cauce.db")) as db:
            sent = "SELECT 1 FROM outbox WHERE CAST(slot AS TEXT) LIKE '%Allow once%written%'"
            await until(lambda: db.execute(sent).fetchall())
        process.kill()


async def test_make_the_store(serving_in, model, api_env, work):
    async with serving_in(chat := Platform(), MODEL, models="openai/other", **SETTINGS):
        await chat.inbox.remember("cursor", "position-42")
        await finished_turns(chat, model, work)
        await a_password(chat, model, work)
        await a_summary_and_a_chosen_model(chat, model)
        await grants(chat, model, work)

    model.will("I will greet.", Call("Bash", {"command": "echo hello"})).will("It said hello.")
    async with serving_in(chat, "claude-code", allowed_tools="bash", price=SETTINGS["price"]):
        await chat.tell("claude", "Run a greeting")

    await web_page(model, api_env)

    async with serving_in(chat := Platform(max_concurrent_turns=3), MODEL, **SETTINGS) as gateway:
        await unfinished_turns(chat, model, gateway.db)
    assert not model.script

    with closing(sqlite3.connect(FOLDER / "state/cauce.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copyfile(FOLDER / "state/cauce.db", Path(__file__).with_name("cauce.db"))
