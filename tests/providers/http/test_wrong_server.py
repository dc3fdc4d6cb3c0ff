"""A `base_url` or a model that is wrong is an error that says so."""

import pytest
from aiohttp import web

from cauce import CompletionRequest, ConfigError, Message, default_registry
from tests.support.model_server import serving

HELLO = CompletionRequest(messages=[Message("user", "Hello")])


@pytest.mark.parametrize(
    ("content_type", "body", "problem"),
    [
        ("text/html", "<p>Sign in", "answered with a web page"),
        ("application/json", "Sign in", "did not answer in JSON"),
        ("application/json", '{"error": {"message": "No credit"}}', "No credit"),
        ("text/event-stream", "data: 0123456789\n" * 200, "sent too much"),
    ],
    ids=["page", "not JSON", "error", "endless event"],
)
async def test_a_success_that_holds_no_answer_is_an_error(content_type, body, problem, monkeypatch):
    async def answer(request):
        return web.Response(text=body, content_type=content_type)

    monkeypatch.setattr("cauce.providers.http.framing.MAX_LINE_BYTES", 1000)
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with (
        serving(app) as url,
        default_registry().build("openai/m", {"base_url": url, "max_retries": 0}) as provider,
    ):
        events = [event async for event in provider.stream(HELLO)]
    assert problem in events[-1].error


def test_a_provider_with_no_model_is_refused():
    with pytest.raises(ConfigError, match="name the model after a slash"):
        default_registry().build("ollama")
