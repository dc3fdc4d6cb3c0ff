"""What is done to save time gives the same result as the long way."""

from unittest.mock import Mock

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce import (
    CompletionRequest,
    Message,
    TextDelta,
    TextPart,
    ToolCall,
    ToolResult,
    ToolSpec,
    default_registry,
)
from cauce.core import wire
from cauce.providers.anthropic import AnthropicReader
from cauce.providers.http import written
from cauce.providers.http.framing import ServerSentEvents
from cauce.providers.http.quirks import Quirk
from cauce.providers.openai_chat import ChatReader
from tests.support import dialects
from tests.support.agents import APIS

TOOLS = [ToolSpec("f", "A tool.", {"type": "object", "properties": {}})]
SSE_PIECES = [
    b"data: a",
    b"data:",
    b"event: x",
    b": note",
    b"\n",
    b"\n\n",
    b"\r\n",
    b"\xef\xbb\xbf",
]
TEXTS = ["a ", "<think>", "</think>", "`", "\n\n", "<", "data: ", ""]
SPOILERS = [
    {"error": {"message": "overloaded"}},
    {"usage": {"prompt_tokens": 3, "completion_tokens": 4}},
    {"choices": [{"delta": {"content": "b"}, "finish_reason": "length"}]},
    {"choices": [{"delta": {"content": "b", "reasoning": "hm"}}]},
    {"type": "error"},
    {"index": 1},
]
EXCHANGES = [
    [Message("user", "a question"), Message("assistant", "an answer")],
    [Message("user", [TextPart("another")]), Message("assistant", " ")],
    [Message("assistant", [ToolCall("1", "f", {})]), Message("user", [ToolResult("1", "f", "r")])],
]


@given(st.lists(st.sampled_from(SSE_PIECES), max_size=30))
def test_a_burst_is_framed_as_its_single_bytes_are(pieces):
    data, at_once, slowly = b"".join(pieces), ServerSentEvents(), ServerSentEvents()
    expected = [each for byte in data for each in slowly.feed(bytes([byte]))] + slowly.flush()
    assert at_once.feed(data) + at_once.flush() == expected


def outcome(reader, chunks):
    for chunk in chunks:
        reader.feed(chunk)
    reader.close()
    return reader.final(), reader.failure and reader.failure.cause


@pytest.mark.parametrize(
    ("dialect", "kind"), [(dialects.Chat, ChatReader), (dialects.Anthropic, AnthropicReader)]
)
@given(texts=st.lists(st.sampled_from(TEXTS), max_size=8), spoiler=st.sampled_from([{}, *SPOILERS]))
def test_text_that_is_read_together_ends_as_text_that_is_read_apart(dialect, kind, texts, spoiler):
    writer = dialect({"model": "m"})
    start = [*writer.start(), *writer.text("So ")]
    middle = [event for text in texts for event in writer.text(text)]
    middle.append(writer.text("z")[-1] | spoiler)
    parts = [list(map(writer.frame, each)) for each in (start, middle, writer.end(False))]
    quick, slow = kind(), kind()
    quick.joins_text, slow.read_texts = True, lambda payloads: False
    frames = [frame for part in parts for frame in part]
    assert outcome(quick, map(b"".join, parts)) == outcome(slow, frames)


def test_another_event_is_left_to_the_long_way_under_the_oldest_msgspec(monkeypatch):
    """In 0.20, its errors are no `ValueError`."""
    monkeypatch.setattr(msgspec, "DecodeError", type("DecodeError", (Exception,), {}))
    decoder = Mock(decode=Mock(side_effect=msgspec.DecodeError))
    assert wire.decode_all(decoder, [b'{"type": "ping"}']) == []


@pytest.mark.parametrize(("joins", "expected"), [(True, ["ab"]), (False, ["a", "b"])])
def test_only_a_service_gets_deltas_joined(joins, expected):
    writer, reader = dialects.Chat({"model": "m"}), ChatReader()
    reader.joins_text = joins
    reader.feed(b"".join(map(writer.frame, writer.start())))
    burst = b"".join(map(writer.frame, [*writer.text("a"), *writer.text("b")]))
    assert reader.feed(burst) == list(map(TextDelta, expected))


@pytest.mark.parametrize("name", APIS)
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from([*EXCHANGES, "undo"]),
            st.sampled_from([TOOLS, TOOLS, []]),
            st.sampled_from([Quirk.NONE, Quirk.NONE, Quirk.WANTS_REASONING_BACK]),
        ),
        max_size=6,
    )
)
def test_a_kept_history_is_sent_as_a_new_one_would_be(name, steps):
    provider, messages = default_registry().build(name), EXCHANGES[2] * 12
    for step, tools, quirks in steps:
        messages = messages[:-2] if step == "undo" else messages + step
        request = CompletionRequest(messages=messages, tools=tools)
        fresh = default_registry().build(name)
        assert provider.body(request, True, quirks) == fresh.body(request, True, quirks)


def send(histories, messages):
    """The texts that had to be written."""
    seen = []

    def write(entry):
        seen.append(entry.text)
        return [{"text": entry.text}]

    histories.items(CompletionRequest(messages=messages), "", write)
    return seen


def conversation(name):
    return [Message("user", [TextPart(f"{name} {number}")]) for number in range(20)]


def test_only_new_messages_are_written():
    histories, messages = written.WrittenHistories(), conversation("a")
    send(histories, messages)
    send(histories, conversation("b"))
    assert send(histories, [*messages, Message("user", "new")]) == ["new"]


def test_a_message_that_the_caller_has_changed_is_written_again():
    histories, messages = written.WrittenHistories(), conversation("a")
    send(histories, messages)
    messages[3].content.append(TextPart("more"))
    assert "a 3\n\nmore" in send(histories, messages)


@pytest.mark.parametrize("name", APIS)
def test_arguments_that_the_caller_has_changed_are_written_again(name):
    call = ToolCall("2", "f", {"headers": {"token": "to be removed"}})
    messages = [Message("assistant", [call]), *conversation("a")]
    provider, request = (
        default_registry().build(name),
        CompletionRequest(messages=messages, tools=TOOLS),
    )
    provider.body(request, True)
    call.arguments["headers"].clear()
    assert "to be removed" not in str(provider.body(request, True))


@pytest.mark.parametrize(("limit", "value"), [("MAX_KEPT_HISTORIES", 1), ("MAX_KEPT_BYTES", 500)])
def test_past_a_limit_the_oldest_history_is_let_go(limit, value, monkeypatch):
    monkeypatch.setattr(written, limit, value)
    histories = written.WrittenHistories()
    send(histories, conversation("a"))
    send(histories, conversation("b"))
    assert not send(histories, conversation("b"))
    assert len(send(histories, conversation("a"))) == 20
