"""Python functions as tools, and as hooks, when they block."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.script import Call
from tests.support.waiting import until

BLOCKING = """
import threading

begun, release = [], threading.Event()

def block():
    begun.append(1)
    release.wait()

def quick():
    return "quick"

def leave():
    raise SystemExit(3)

def exhaust():
    next(iter([]))
"""


@pytest.fixture
async def talk(talk_to, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "blocking_tools.py").write_text(BLOCKING)
    names = ["block", "quick", "leave", "exhaust"]
    tools = [f"blocking_tools:{name}" for name in names]
    talk = await talk_to("openai/m", tools=tools, allowed_tools=names)
    talk.module = sys.modules["blocking_tools"]
    yield talk
    sys.modules.pop("blocking_tools").release.set()


async def test_stopped_calls_that_run_on_hold_up_no_other_call(talk, model):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    for count in range(1, 7):
        model.will(Call("block", {}))
        turn = asyncio.create_task(talk.say("go"))
        await until(lambda count=count: len(talk.module.begun) == count, 20)
        await talk.session.interrupt()
        assert (await turn).finish_reason == "cancelled"
    model.will(Call("quick", {})).will("ok")
    await talk.say("go")
    assert talk.results[0].content == "quick"


@pytest.mark.parametrize(("tool", "error"), [("leave", "SystemExit"), ("exhaust", "StopIteration")])
async def test_what_a_future_cannot_carry_is_only_a_failed_call(talk, model, tool, error):
    model.will(Call(tool, {})).will("ok")
    assert (await talk.say("go")).content == "ok"
    assert talk.results[0].is_error and error in talk.results[0].content


SIGNALLED = """
import asyncio, os, signal, sys, threading
from cauce.core.hook import SendContext
from cauce.core.messages import ToolCall
from cauce.delivery.hook import guarded
from cauce.tools.functions import FunctionTool

def block():
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()

async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    try:
        if sys.argv[1] == "tool":
            await anext(FunctionTool("block", block, "allow").run(ToolCall("1", "block", {})))
        else:
            await guarded(lambda text, context: block())("text", SendContext())
    except asyncio.CancelledError:
        print("stopped")

asyncio.run(main())
"""


@pytest.mark.parametrize("kind", ["tool", "hook"])
async def test_a_call_that_never_returns_does_not_keep_the_process_from_ending(kind):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SIGNALLED, kind, stdout=asyncio.subprocess.PIPE
    )
    try:
        await until(lambda: process.returncode is not None, 30)
    finally:
        if process.returncode is None:
            process.kill()
    assert (await process.communicate())[0] == b"stopped\n"
