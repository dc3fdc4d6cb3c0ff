"""`stream_claude`, on the real CLI and on stand-ins that misbehave."""

import asyncio
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce import StartError, stream_claude
from cauce.providers.claude_code.stream_events import EventReader
from cauce.providers.claude_code.turn import TurnReader
from tests.support.claude import CLAUDE, fake_claude
from tests.support.script import Call, Cut
from tests.support.waiting import pid_in, running


async def events_of(prompt=None, **options):
    async with stream_claude(prompt, **options) as events:
        return [event async for event in events]


def of_type(kind, events):
    return [event for event in events if event.type == kind]


@pytest.mark.parametrize("args", [[], ["--include-partial-messages"]])
async def test_real_events_and_those_derived_from_them(claude_env, model, tmp_path, args):
    model.will("Looking. ", call := Call("Bash", {"command": "echo hi"})).will("It says hi.")
    events = await events_of("go", binary=CLAUDE, args=args, workdir=tmp_path)
    assert "".join(e.text for e in of_type("text_delta", events)) == "Looking. It says hi."
    [use], [answer], [result] = (of_type(k, events) for k in ("tool_use", "tool_result", "result"))
    assert (use.tool_use_id, use.tool_name, use.tool_input) == (call.id, "Bash", call.arguments)
    assert (answer.tool_result_id, answer.is_error, answer.content) == (call.id, False, "hi")
    assert (result.stop_reason, result.is_error) == ("end_turn", False)
    assert any(e.session_id and e.model for e in of_type("system", events))
    assert of_type("assistant", events) and of_type("user", events)
    assert all(json.loads(event.raw) for event in events)


async def test_a_retried_stream_gives_no_text_twice(claude_env, model, tmp_path):
    model.will("The whole ans", Cut()).will("The whole answer.")
    args = ["--include-partial-messages"]
    events = await events_of("go", binary=CLAUDE, args=args, workdir=tmp_path)
    assert "".join(e.text for e in of_type("text_delta", events)) == "The whole answer."


@pytest.mark.parametrize("prompt", ["añ", "añ".encode(), io.BytesIO("añ".encode()), None])
async def test_prompt_arguments_and_environment(tmp_path, prompt, monkeypatch):
    monkeypatch.setenv("KEPT", "1")
    seen = "[sys.stdin.read(), sys.argv[1:], os.environ['KEPT'] + os.environ['ADDED']]"
    binary = fake_claude(tmp_path, f"print(json.dumps({{'type': 'new', 'seen': {seen}}}))")
    [event] = await events_of(prompt, binary=binary, args=["-x"], env={"ADDED": "2"})
    argv = ["-p", "--output-format", "stream-json", "--verbose", "-x"]
    assert event.type == "new"
    assert json.loads(event.raw)["seen"] == ["añ" if prompt else "", argv, "12"]


async def test_bad_lines_long_lines_and_a_failing_exit(tmp_path):
    body = "print('oops'); print(json.dumps({'type': 'big', 'x': 'x' * 9_000_000}))\n"
    binary, sink = fake_claude(tmp_path, body + "sys.exit('it broke')"), io.StringIO()
    events = await events_of(binary=binary, stderr=sink)
    assert [event.type for event in events] == ["error", "big", "error"]
    assert "it broke" in events[2].error and sink.getvalue() == "it broke\n"


async def test_only_a_failure_to_start_raises(tmp_path):
    with pytest.raises(StartError, match="Install Claude Code"):
        await events_of(binary=tmp_path / "missing")


async def test_cancelling_kills_a_process_that_ignores_sigterm(tmp_path, monkeypatch):
    monkeypatch.setattr("cauce.process.child.TERM_GRACE_SECS", 0.1)
    body = "signal.signal(15, signal.SIG_IGN); open('pid', 'w').write(str(os.getpid()))\n"
    binary = fake_claude(tmp_path, body + "time.sleep(300)")
    task = asyncio.create_task(events_of(binary=binary, workdir=tmp_path))
    pid = await pid_in(tmp_path / "pid")
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert not running(pid)


async def test_a_reader_that_stops_holds_the_process_back(tmp_path):
    body = (
        "import select\nfor n in range(100_000):\n"
        "    if not select.select([], [1], [], 0.5)[1]: break\n"
        "    print(json.dumps({'type': 'x', 'pad': 'x' * 4000}), flush=True)\n"
        "open('written', 'w').write(str(n))"
    )
    async with stream_claude(binary=fake_claude(tmp_path, body), workdir=tmp_path):
        assert await pid_in(tmp_path / "written") < 200  # 64, one read and the pipe.


KEYS = "type subtype event delta message content text index id usage input abandoned_blocks"
WORDS = "assistant user result system stream_event content_block_delta message_start tool_use text"
JSON = st.recursive(
    st.sampled_from([None, True, -1, 2, 0.5, *WORDS.split()]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=12,
)


@given(st.lists(JSON, max_size=6), st.binary(max_size=30))
def test_no_line_makes_a_reader_raise(values, noise):
    low, high = EventReader(), TurnReader("id")
    for line in [noise, *(json.dumps(value).encode() for value in values)]:
        assert all(isinstance(event.type, str) for event in low.feed(line))
    for value in values:
        if isinstance(value, dict):
            high.feed(value)
    assert high.result is not None or high.final({}).finish_reason == "error"
