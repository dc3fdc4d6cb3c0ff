"""The model's API as a sandboxed CLI reaches it: on loopback, and with no key of its own."""

import asyncio
from collections.abc import Callable
from typing import Protocol

import aiohttp
from aiohttp import web

from cauce.core import wire
from cauce.core.events import Usage
from cauce.core.lines import LineTooLong
from cauce.providers.agent_cli.api_answers import UsageCounter
from cauce.providers.agent_cli.api_requests import CheckedRequest, Refused, Route, check, route_of
from cauce.providers.agent_cli.upstream import Upstream, headers_starting_with
from cauce.providers.http.failure import Failure, read_failure
from cauce.tasks import Tasks
from cauce.waiting import ends_within

OVER_BUDGET = "Stopped, as the budget is spent. Say “continue” to go on, or raise `budget`."
MAX_REQUEST_BYTES = 32 << 20
"""The Messages API's own limit."""
MAX_AT_ONCE = 16
_BUFFER_BYTES = 4 << 20
_QUERY = {"beta": "true", "alt": "sse"}
_SENT_BACK = ("anthropic-", "content-type", "request-id", "retry-after", "x-should-retry")
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30)  # The CLI keeps its own time for the rest.


class TurnMeter(Protocol):
    """What the proxy needs of the turn whose requests it passes on."""

    @property
    def is_over_budget(self) -> bool: ...

    def count_at_the_proxy(self, usage: Usage, model: str) -> Usage:
        """Returns it with its cost."""


class ApiProxy:
    """Checks each request, adds the key, and counts the tokens. The CLI's process owns it.

    It passes requests on only during a turn, since only then is there a budget to hold them to.
    With `holds_requests`, one that comes between turns waits for the next, as a subagent's must.
    """

    def __init__(
        self, upstream: Upstream, may_always_search: bool, holds_requests: bool = False
    ) -> None:
        self._holds_requests = holds_requests
        self._admits = asyncio.Event()
        """Set during a turn, and once it is closed."""
        self._upstream = upstream
        self._may_always_search = may_always_search
        self._searches_allowed = 0
        self._meter: TurnMeter | None = None
        self._counted: list[Usage] = []
        self._uncounted: list[tuple[Usage, str]] = []
        """With its model, what has been passed on since the last turn ended."""
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._passing = Tasks()
        self.stopped_at_budget = False
        self.ran_out = False
        """The latest answer ended at the limit of tokens."""
        self.on_answer: Callable[[Failure | None], None] = lambda failure: None
        """Is told of each answer, once it is counted: why it failed, or None."""
        self.must_wait: Callable[[], bool] = lambda: False
        """While it says so, requests are held back."""
        self.service = web.Server(self._handle, access_log=None, read_bufsize=_BUFFER_BYTES)

    def begin_turn(self, meter: TurnMeter) -> None:
        self._meter, self._searches_allowed, self.stopped_at_budget = meter, 0, False
        self._admits.set()
        self._count()

    async def end_turn(self, subagents_go_on: bool = False) -> None:
        """Cut off what is still passing and count it, or else leave it to the next turn's count."""
        self._admits.clear()
        if not subagents_go_on:
            await self._passing.close()
        self._meter = None

    async def close(self) -> None:
        await self.end_turn()
        self._holds_requests = False
        self._admits.set()

    def allow_search(self) -> None:
        """A call of WebSearch was allowed. The CLI makes it as a request of its own."""
        self._searches_allowed += 1

    def take_usage(self) -> list[Usage]:
        counted, self._counted = self._counted, []
        return counted

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route = route_of(request.path, self._upstream.apis)
        if request.method != "POST" or route is None:
            return _error(404, "The sandbox passes on only requests to the model.")
        async with self._slots:
            try:
                body = check(await request.clone(client_max_size=MAX_REQUEST_BYTES).read(), route)
                await self._wait_for_turn(request)
                await ends_within(self.must_wait, None)
                self._admit(body)
            except (Refused, ConnectionError) as refusal:
                self.on_answer(Failure("was not asked", str(refusal), None, retry=False))
                return _error(400, str(refusal))
            return await self._passing.spawn(self._pass_on(request, route, body))

    async def _wait_for_turn(self, request: web.BaseRequest) -> None:
        while self._holds_requests and not self._admits.is_set():
            await self._admits.wait()
            if request.transport is None:
                raise Refused("Whoever asked has left.")

    def _count(self) -> None:
        if meter := self._meter:
            self._counted += [meter.count_at_the_proxy(*each) for each in self._uncounted]
            self._uncounted = []

    def _admit(self, body: CheckedRequest) -> None:
        if self._meter is None or not self._admits.is_set():
            raise Refused("The sandbox passes on no request between turns.")
        if self._meter.is_over_budget:
            self.stopped_at_budget = True
            raise Refused("The budget is spent.")
        if body.searches and not self._may_always_search:
            if not self._searches_allowed:
                raise Refused("This agent's rules do not allow a web search.")
            self._searches_allowed -= 1

    async def _pass_on(
        self, request: web.BaseRequest, route: Route, body: CheckedRequest
    ) -> web.StreamResponse:
        upstream = self._upstream
        query = {key: value for key, value in _QUERY.items() if request.query.get(key) == value}
        headers = upstream.headers_for(request.headers) | {"content-type": "application/json"}
        try:
            async with upstream.connections.session.post(
                f"{upstream.url}{request.path}",
                params=query,
                data=body.data,
                headers=headers,
                allow_redirects=False,
                timeout=_TIMEOUT,
            ) as answer:
                if answer.status != 200 or route.is_free:
                    return await self._whole(answer)
                is_stream = answer.content_type == "text/event-stream"
                counter = UsageCounter(route.api, is_stream, len(body.data))
                try:
                    response = await _relay(request, answer, counter)
                finally:
                    self._uncounted.append((counter.usage, body.model))
                    self._count()
                    self.ran_out = counter.ran_out
                self.on_answer(None if counter.is_whole else Failure("broke off its answer"))
                return response
        except (aiohttp.ClientError, OSError) as error:
            self.on_answer(Failure("cannot be reached", "Check `base_url`, and try again."))
            return _error(502, f"The API cannot be reached: {type(error).__name__}.")

    async def _whole(self, answer: aiohttp.ClientResponse) -> web.Response:
        body = await answer.read()
        for secret in self._upstream.secrets:  # A gateway may quote a key that it refuses.
            body = body.replace(secret.encode(), b"...")
        if answer.status != 200:
            self.on_answer(read_failure(wire.decode(body) or {}, answer.status))
        return web.Response(
            status=answer.status,
            body=body,
            headers=headers_starting_with(answer.headers, _SENT_BACK),
        )


async def _relay(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, counter: UsageCounter
) -> web.StreamResponse:
    """Each piece is counted before it is passed on, since whoever asked may have left."""
    response = web.StreamResponse(headers=headers_starting_with(answer.headers, _SENT_BACK))
    # An answer that is no stream has its counts at its end, so it is read whole.
    read = answer.content.readany if counter.is_stream else answer.content.read
    try:
        while data := await read():
            counter.feed(data)
            await response.prepare(request)
            await response.write(data)
    except (aiohttp.ClientError, OSError, LineTooLong):
        if request.transport:
            request.transport.abort()  # An answer that was cut must not look whole.
    return response


def _error(status: int, message: str) -> web.Response:
    kind = "api_error" if status >= 500 else "invalid_request_error"
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return web.json_response(body, status=status)
