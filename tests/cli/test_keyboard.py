"""`cauce chat` on a real terminal, where a person types while a turn runs."""

import asyncio
import os
import termios
from contextlib import suppress

import pytest

from tests.support.agents import agent_entry
from tests.support.background import in_background, once_there_is
from tests.support.command import CAUCE, bare_env, write_config
from tests.support.script import Hold
from tests.support.tools import Gate, shell, write
from tests.support.waiting import until


class Chat:
    def __init__(self, ours, theirs):
        self.screen = b""
        self._ours, self._theirs = ours, theirs

    def read(self):
        self.screen += os.read(self._ours, 65536)

    async def type(self, keys, then_shows=""):
        self.screen = b""
        os.write(self._ours, keys.encode())
        await until(lambda: then_shows.encode() in self.screen)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._theirs)[3] & termios.ECHO)


@pytest.fixture
async def chat(model, api_env, work, tmp_path):
    agent = agent_entry("openai/m", allowed_tools="bash", ask_tools="write_file", background=True)
    write_config(tmp_path, agents=[agent])
    ours, theirs = os.openpty()
    chat, loop = Chat(ours, theirs), asyncio.get_running_loop()
    loop.add_reader(ours, chat.read)
    env = bare_env(tmp_path, TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1", **api_env)
    chat.process = await asyncio.create_subprocess_exec(
        *CAUCE, "chat", cwd=tmp_path, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    await chat.type("", "›")
    yield chat
    with suppress(ProcessLookupError):
        chat.process.kill()
    await chat.process.wait()
    loop.remove_reader(ours)
    os.close(ours)
    os.close(theirs)


async def test_a_line_steers_a_command_is_answered_and_the_rest_is_kept(chat, model, tmp_path):
    gate = Gate(tmp_path)
    model.will(shell("api", gate.command)).will("In Decimal.").will(hold := Hold(), "Last.")
    await chat.type("fix the cart\r", "Type to steer")
    await gate.reached()
    await chat.type("use Decimax\x7fl\r/status\rand th", "working, 1 queued")
    await until(lambda: b"This joins the running turn" in chat.screen)
    await chat.type("", "touch begun")  # The draft is still drawn below that remark.
    gate.open()
    await chat.type("", "In Decimal.")
    await until(lambda: b"and th" in chat.screen.partition(b"\x1b[?2004h")[2])  # At the prompt.
    assert b"withdrew" not in chat.screen
    assert len(model.seen) == 2 and "use Decimal" in model.seen[-1].history
    await chat.type("e rest\r")
    await hold.reached.wait()
    assert "and the rest" in model.seen[-1].history
    await chat.type("/exit\r", "/exit")
    hold.go.set()
    assert await chat.process.wait() == 0 and chat.echoes


@pytest.mark.parametrize("typed", ["yes\r", "/allow\r", "yes"])
async def test_what_is_typed_before_a_prompt_does_not_answer_it(chat, model, work, typed):
    model.will(hold := Hold(), write("api", "a"))
    model.otherwise = lambda seen: ["As you wish."]
    await chat.type("go\r", "Type to steer")
    await chat.type(typed, typed.strip())
    hold.go.set()
    await chat.type("", "? \x1b")
    await chat.type("no\r", "As you wish.")
    assert not (work / "a").exists()


async def test_a_follow_up_takes_the_prompt_and_gives_back_what_was_typed(chat, model, work):
    model.will(in_background("api", once_there_is("go"))).will("Started.")
    model.will(write("api", "a")).will("As you wish.").will("Hello.")
    await chat.type("go\r", "Started.")
    await until(lambda: b"\x1b[?2004h" in chat.screen)  # At the prompt.
    await chat.type("yes", "yes")
    (work / "go").touch()
    await chat.type("", "? \x1b")
    await chat.type("no\r", "As you wish.")
    await until(
        lambda: b"yes" in chat.screen.rpartition(b"As you wish.")[2].partition(b"?2004h")[2]
    )
    await chat.type("terday\r", "Hello.")
    assert "yesterday" in model.seen[-1].history and not (work / "a").exists()
