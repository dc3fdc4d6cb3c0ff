"""A strict, scripted model API on loopback, in every dialect."""

import asyncio
import json
from collections import deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import pytest
from aiohttp import web

from tests.support import services
from tests.support.dialects import BY_PATH, GEMINI_PATH, INPUT_TOKENS, Gemini, Refusal
from tests.support.script import Call, Cut, Fail, Hold, RanOut, Sleep, StayOpen, Think

KEY = "dummy-" + "key-for-tests"


@asynccontextmanager
async def serving(app, port=0):
    """Yields the address of an aiohttp application."""
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@dataclass
class Seen:
    body: dict
    headers: dict
    peer: tuple

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def history(self):
        key = next(key for key in ("messages", "input", "contents") if key in self.body)
        return json.dumps(self.body[key], ensure_ascii=False)


class ModelServer:
    def __init__(self):
        self.script = deque()
        self.otherwise = lambda seen: [Fail(400, "the script has run out")]
        self.seen = []
        self.refused = []
        self.rules = []
        """What this server refuses besides: see `services`."""
        self.app = web.Application(client_max_size=64 << 20)
        for path in (*BY_PATH, GEMINI_PATH):
            self.app.router.add_post(path, self._answer)

    def will(self, *steps):
        """Add one response."""
        self.script.append(steps)
        return self

    def take_refusals(self):
        """Any that a test does not take will fail it."""
        refused, self.refused = self.refused, []
        return refused

    async def _answer(self, request):
        kind, body = BY_PATH.get(request.path, Gemini), await request.json()
        if request.path.endswith(":countTokens"):
            return web.json_response({"totalTokens": INPUT_TOKENS})
        is_stream = body.get("stream") or request.path.endswith(":streamGenerateContent")
        seen = Seen(body, request.headers, request.transport.get_extra_info("peername"))
        self.seen.append(seen)
        dialect = kind(body)
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        key = request.headers.get("x-api-key") or request.headers.get("x-goog-api-key") or bearer
        if kind.needs_key and key != KEY:
            return web.json_response(dialect.error(401, "invalid x-api-key"), status=401)
        try:
            kind.check(body, request.headers)
            for rule in (*services.BY_PATH.get(request.path, ()), *self.rules):
                rule(body)
        except Refusal as refusal:
            self.refused.append(str(refusal))
            error = dialect.error(refusal.status, str(refusal))
            return web.json_response(error, status=refusal.status)
        steps = self.script.popleft() if self.script else self.otherwise
        if callable(steps):
            steps = steps(seen)
        if steps and isinstance(fail := steps[0], Fail):
            error = dialect.error(fail.status, fail.message)
            return web.json_response(error, status=fail.status, headers=fail.headers)
        if not is_stream:
            async for _ in _play(dialect, steps):
                pass
            if Cut() in steps:  # Half of one JSON document is no document.
                request.transport.abort()
            return web.json_response(getattr(dialect, "whole", {}))
        response = web.StreamResponse(headers={"Content-Type": dialect.content_type})
        with suppress(ConnectionError):
            await response.prepare(request)
            async for events in _play(dialect, steps):
                await response.write(b"".join(map(dialect.frame, events)))
            if StayOpen() in steps:
                await asyncio.Event().wait()
        return response


async def _play(dialect, steps):
    yield dialect.start()
    for step in steps:
        match step:
            case str():
                yield dialect.text(step)
            case Think():
                yield dialect.think(step.text)
            case Call():
                yield dialect.call(step)
            case Hold():
                step.reached.set()
                await step.go.wait()
            case Sleep():
                await asyncio.sleep(step.seconds)
            case Fail():
                yield dialect.failed(step.status, step.message)
                return
            case Cut():
                return
    yield dialect.end(RanOut() in steps)


@pytest.fixture
async def model():
    server = ModelServer()
    async with serving(server.app) as server.url:
        yield server
    assert not server.refused
