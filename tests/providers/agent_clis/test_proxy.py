"""What the proxy lets through to the APIs of OpenAI and Google, and how it counts their answers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce.core.events import Usage
from cauce.providers.agent_cli.api_answers import UsageCounter
from cauce.providers.agent_cli.api_requests import APIS, Refused, Route, check, route_of
from tests.support import dialects

URL = "https://example.org/secret"
DIALECTS = {
    "messages": dialects.Anthropic,
    "chat": dialects.Chat,
    "responses": dialects.Responses,
    "gemini": dialects.Gemini,
}
KEYS = ["usage", "delta", "choices", "candidates", "content", "parts", "type", "tools", "response"]
json_values = st.recursive(
    st.none() | st.integers(0, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "shell"}]}]}),
        ("responses", {"input": [{"content": [{"image_url": URL}]}]}),
        ("responses", {"input": [{"output": [{"file_url": URL}]}]}),
        ("responses", {"input": [{"content": [{"file_id": "file-1"}]}]}),
        ("responses", {"background": True}),
        ("responses", {"prompt": {"id": "stored"}}),
        ("chat", {"messages": [{"content": [{"image_url": {"url": URL}}]}]}),
        ("chat", {"messages": [{"content": [{"file": {"file_data": URL}}]}]}),
        ("chat", {"web_search_options": {}}),
        ("chat", {"model": "any:online"}),
        ("gemini", {"tools": [{"googleSearch": {}}]}),
        ("gemini", {"tools": {"url_context": {}}}),
        ("gemini", {"contents": {"parts": [{"file_data": {"file_uri": URL}}]}}),
        ("gemini", {"cachedContent": "cachedContents/with-tools"}),
    ],
)
def test_a_request_that_has_the_api_reach_out_is_refused(api, body):
    with pytest.raises(Refused):
        check(json.dumps(body).encode(), Route(api))


def test_a_tools_own_data_is_not_mistaken_for_that():
    schema = {"properties": {"tools": {"type": "array"}, "url": {"default": URL}}}
    image = {"image_url": "data:image/png;base64,AA"}
    call = {"functionCall": {"args": {"tools": {"a": 1}, "fileData": 1}}}
    for api, body in [
        ("chat", {"model": "nousresearch/hermes"}),
        ("responses", {"tools": [{"type": "function", "parameters": schema}], "input": [image]}),
        (
            "gemini",
            {"tools": [{"functionDeclarations": [schema]}], "contents": [{"parts": [call]}]},
        ),
    ]:
        assert json.loads(check(json.dumps(body).encode(), Route(api)).data) == body


def test_only_the_paths_of_its_own_api_lead_anywhere():
    path = "/v1beta/models/gemini-2.5-pro:streamGenerateContent"
    assert route_of(path, APIS) == Route("gemini", False, "gemini-2.5-pro")
    assert route_of(path, ["responses"]) is None
    for other in ("/v1/files", "/responses/../files", "/v1beta/models/../x:generateContent"):
        assert route_of(other, APIS) is None


@given(st.sampled_from(APIS), st.integers(1, 300), st.sampled_from([None, False, True]))
def test_an_answer_is_counted_however_it_is_cut_and_however_it_ends(api, size, ran_out):
    writer = DIALECTS[api]({"model": "m", "stream_options": {"include_usage": True}})
    events = writer.start() + writer.text("x" * 60)
    if ran_out is not None:
        events += writer.end(ran_out)
    stream, counter = b"".join(map(writer.frame, events)), UsageCounter(api, True, 300)
    for at in range(0, len(stream), size):
        counter.feed(stream[at : at + size])
    assert (counter.is_whole, counter.ran_out) == (ran_out is not None, bool(ran_out))
    if counter.is_whole:
        assert counter.usage == Usage(dialects.INPUT_TOKENS, dialects.OUTPUT_TOKENS)
    else:
        assert counter.usage.input > 0 and counter.usage.output >= 20


@given(st.sampled_from(APIS), json_values)
def test_json_of_any_shape_is_passed_or_refused(api, value):
    data, counter = json.dumps(value).encode(), UsageCounter(api, is_stream=False)
    counter.feed(data)
    assert counter.usage.input >= 0
    try:
        assert json.loads(check(data, Route(api)).data) == value
    except Refused as refusal:
        assert str(refusal).startswith("The ")
