"""What real servers send, and what they want back."""

import json

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce import (
    CompletionRequest,
    Message,
    PreExecutedToolCall,
    PreExecutedToolResult,
    TextDelta,
    ToolResult,
    ToolSpec,
    default_registry,
)
from cauce.providers.anthropic import AnthropicReader
from cauce.providers.ollama import OllamaReader
from cauce.providers.openai_chat import ChatReader
from cauce.providers.openai_responses import ResponsesReader
from tests.support import dialects
from tests.support.model_server import KEY
from tests.support.script import Call, Think
from tests.support.sessions import only, shown

PAIRS = [
    (dialects.Anthropic, AnthropicReader),
    (dialects.Chat, ChatReader),
    (dialects.Responses, ResponsesReader),
    (dialects.Ollama, OllamaReader),
]
TEXT = "Año 🙂 `<think>`\n\nend\u2028."
TOOL = ToolSpec("f", "A tool.", {"type": "object", "properties": {}})


def sample(kind):
    writer = kind({"model": "m"})
    events = [*writer.start(), *writer.think("Hm é"), *writer.text(TEXT)]
    events += [*writer.call(Call("f", {"a": "ñ"}, "one")), *writer.end(False)]
    return b"".join(map(writer.frame, events))


def read(reader, chunks):
    events = [event for chunk in chunks for event in reader.feed(chunk)]
    return [*events, *reader.close(), reader.final()]


def sse(reader, *events):
    return read(reader, map(dialects.Dialect().frame, events))


def chat(*deltas, end=("[DONE]",)):
    return sse(ChatReader(), *({"choices": [{"delta": delta}]} for delta in deltas), *end)


def reasoning(events):
    return "".join(event.reasoning for event in only(TextDelta, events))


@pytest.mark.parametrize(("kind", "reader"), PAIRS)
@given(cuts=st.lists(st.floats(0, 1), max_size=40), crlf=st.booleans())
def test_any_cutting_gives_the_same_events(kind, reader, cuts, crlf):
    whole = read(reader(), [data := sample(kind)])
    data = data.replace(b"\n", b"\r\n") if crlf else data
    at = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    assert read(reader(), [data[a:b] for a, b in zip(at, at[1:], strict=False)]) == whole  # noqa: RUF007
    assert (shown(whole), reasoning(whole), whole[-1].finish_reason) == (TEXT, "Hm é", "tool_calls")


@pytest.mark.parametrize(("kind", "reader"), PAIRS)
def test_a_byte_at_a_time(kind, reader):
    data = (whole := sample(kind)).replace(b"\n", b"\r\n")
    assert read(reader(), [bytes([byte]) for byte in data]) == read(reader(), [whole])


JUNK = st.sampled_from([b"null", b"[]", b"{}", b"7", b'"', b"\n"]) | st.binary(max_size=5)


@pytest.mark.parametrize(("kind", "reader"), PAIRS)
@given(damage=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 60), JUNK), max_size=4))
def test_damage_gives_only_a_typed_error(kind, reader, damage):
    data = sample(kind)
    for place, length, junk in damage:
        data = data[: (at := int(place * len(data)))] + junk + data[at + length :]
    final = read(decoder := reader(), [data])[-1]
    assert (final.finish_reason == "error") == (decoder.failure is not None)


def fragment(arguments, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [fragment('{"n"', "a", id="1"), fragment(":1}"), fragment('{"n":2}', "b", id="2")],
        [fragment('{"n":1}', "a", id="1", index=0), fragment('{"n":2}', "b", id="2", index=0)],
        [fragment('{"n":1}', "a", index=0), fragment('{"n":2}', "b", id="", index=1)],
        [fragment('{"n":1}', "a", id="x", index=0), fragment('{"n":2}', "b", id="x", index=1)],
        [fragment({"n": 1}, "a"), fragment({"n": 2}, "b")],
        [
            *(fragment('{"n"', name, id=name, index=at) for at, name in enumerate("ab")),
            fragment(":1}", "a", id="a", index=0),
            fragment(":2}", "", index=1),
        ],
    ],
    ids=["no index", "index 0", "no id", "same id", "objects", "interleaved, name repeated"],
)
def test_chat_calls_however_they_are_labelled(deltas):
    final = chat(*deltas, end=[{"choices": [{"finish_reason": "stop"}]}])[-1]
    calls = final.messages[0].parts
    assert [(call.name, call.arguments) for call in calls] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert final.finish_reason == "tool_calls" and len({call.id for call in calls} - {""}) == 2


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning_content": "why"}, {"content": "so"}],
        [{"reasoning": "why", "reasoning_details": [{"text": "why"}]}, {"content": "so"}],
        [{"reasoning_details": [{"summary": "why"}]}, {"content": [{"text": "so"}]}],
        [{"content": [{"type": "thinking", "thinking": [{"text": "why"}]}, {"text": "so"}]}],
        [{"content": each} for each in "<think>why</think>\n\nso"],
        [{"content": "<think>w</think>s<think>hy</think>o"}],
        [{"content": "why"}, {"content": "</think>so"}],
    ],
)
def test_each_spelling_of_reasoning_is_shown_once(deltas):
    events = chat(*deltas)
    assert (reasoning(events), shown(events), events[-1].content) == ("why", "so", "so")


@pytest.mark.parametrize(
    "text", ["a `</think>` b", "```\n<think>\n\n</think>\n```", "a <think> b <"]
)
def test_think_tags_that_are_only_mentioned_stay(text):
    assert shown(chat(*({"content": each} for each in text))) == text


@pytest.mark.parametrize(
    "event",
    [
        {"error": "boom", "choices": []},
        {"error": {"message": "boom"}},
        {"choices": [{"finish_reason": "error"}]},
    ],
)
def test_an_error_under_http_200(event):
    assert chat({"content": "a"}, end=[event, "[DONE]"])[-1].finish_reason == "error"


def test_comments_are_skipped_and_usage_is_read_past_the_finish_reason():
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    frames = map(dialects.Dialect().frame, [{"choices": [{"finish_reason": "stop"}]}, usage])
    [final] = read(ChatReader(), [b": ping\n\n", *frames])
    assert (final.finish_reason, final.usage.input) == ("stop", 3)


def test_signatures_and_reasoning_go_back_only_to_their_maker():
    maker = default_registry().build("openai/gemini")
    reader = ChatReader(maker.origin(None))
    deltas = [
        {"reasoning_content": "why"},
        fragment("{}", "f", id="1"),
        {"extra_content": {"s": "sig"}},
    ]
    final = sse(reader, *({"choices": [{"delta": d}]} for d in deltas), "[DONE]")[-1]
    history = [Message("user", "q"), *final.messages, Message("user", [ToolResult("1", "f", "r")])]
    request = CompletionRequest(messages=history, tools=[TOOL], max_tokens=5)
    sent = maker.body(request, True)
    assert sent["messages"][1]["tool_calls"][0]["extra_content"] == {"s": "sig"}
    assert (sent["messages"][1]["reasoning_content"], sent["max_completion_tokens"]) == ("why", 5)
    other = default_registry().build("openai/gemini", {"base_url": "http://127.0.0.1:1"})
    assert "sig" not in str(sent := other.body(request, True)) and sent["max_tokens"] == 5


def test_anthropic_server_tools_are_shown_and_never_handed_over():
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]}
    counts = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    body = {"content": [use, found, {"type": "text", "text": "so"}], "stop_reason": "end_turn"}
    reader = AnthropicReader()
    events = reader.feed_whole(json.dumps(body | {"usage": counts}).encode())
    assert [type(e) for e in events] == [PreExecutedToolCall, PreExecutedToolResult, TextDelta]
    assert (reader.final().finish_reason, reader.usage.input) == ("stop", 321)
    assert reader.native == body["content"]


@pytest.mark.parametrize("stop", ["refusal", "schema_enforcement_failed", "max_tokens"])
def test_anthropic_calls_in_a_broken_answer_do_not_run(stop):
    start = {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f"}}
    end = [{"type": "message_delta", "delta": {"stop_reason": stop}}, {"type": "message_stop"}]
    final = sse(AnthropicReader(), {"type": "ping"}, start, *end)[-1]
    assert final.finish_reason in ("error", "max_tokens") and not final.messages


async def test_anthropic_goes_on_after_a_pause(api_env, model, monkeypatch):
    stops, end = iter(["pause_turn", "end_turn"]), dialects.Anthropic.end

    def paused(self, ran_out):
        events = end(self, ran_out)
        self.whole["stop_reason"] = next(stops)
        return events

    monkeypatch.setattr(dialects.Anthropic, "end", paused)
    model.will("Searching.").will("Found.")
    async with default_registry().build("sonnet") as provider:
        result = await provider.complete(CompletionRequest(messages=[Message("user", "q")]))
    assert (result.content, result.usage.output) == ("Found.", 14)
    assert model.seen[1].body["messages"][-1]["role"] == "assistant"
    assert "temperature" not in model.seen[0].body and "cache_control" in model.seen[0].text


async def test_the_official_sdks_read_the_test_streams_alike(model):
    model.otherwise = lambda seen: [Think("Hm"), TEXT, Call("f", {"a": "ñ"})]
    asked = {"model": "m", "messages": [{"role": "user", "content": "q"}]}
    async with (
        anthropic.AsyncAnthropic(base_url=model.url, api_key=KEY) as client,
        client.messages.stream(max_tokens=9, **asked) as stream,
    ):
        thought, text, use = (await stream.get_final_message()).content
    assert (thought.signature, text.text, use.input) == ("sig", TEXT, {"a": "ñ"})
    async with openai.AsyncOpenAI(base_url=f"{model.url}/v1", api_key=KEY) as client:
        async with client.chat.completions.stream(**asked) as stream:
            message = (await stream.get_final_completion()).choices[0].message
        async with client.responses.stream(model="m", input=asked["messages"]) as stream:
            response = await stream.get_final_response()
    assert message.content == response.output_text == TEXT
    assert message.tool_calls[0].function.arguments == response.output[2].arguments
