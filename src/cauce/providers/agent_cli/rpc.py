"""JSON-RPC over a child's standard input and output, one message a line."""

import asyncio
import itertools
import logging
from typing import Any, Protocol

from cauce.core import wire
from cauce.core.processes import Child
from cauce.core.wire import Json
from cauce.tasks import Tasks

log = logging.getLogger(__name__)

METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603
MAX_OPEN_REQUESTS = 100


class RpcError(Exception):
    """The error with which one side answers a request."""

    def __init__(self, code: int, message: str) -> None:
        self.code = code
        super().__init__(message)


class Exited(Exception):
    """The child has ended, and so will give no answer."""


class Handler(Protocol):
    """Takes what the child sends of its own accord."""

    async def notified(self, method: str, params: Json) -> None:
        """No further line is read until it returns."""

    async def asked(self, method: str, params: Json) -> Json:
        """It runs in a task of its own. Raises `RpcError`."""


class Connection:
    """Reads one child from its start to its end. The child's owner closes it."""

    def __init__(self, child: Child, handler: Handler) -> None:
        self.heard = 0
        """How many lines have come."""
        self._child = child
        self._handler = handler
        self._ids = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[Json]] = {}
        self._open_requests = 0
        self._tasks = Tasks()
        self._reading = self._tasks.spawn(self._read())

    @property
    def is_open(self) -> bool:
        return not self._reading.done()

    async def call(self, method: str, params: Json) -> Json:
        """Raises `RpcError` or `Exited`."""
        if not self.is_open:
            raise Exited
        number = next(self._ids)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._awaited[number] = answer
        try:
            self._send({"id": number, "method": method, "params": params})
            return await answer
        finally:
            del self._awaited[number]

    async def unless_exited(self, event: asyncio.Future[Json]) -> Json:
        """Wait for what a notification is to bring. Raises `Exited`."""
        either: list[asyncio.Future[Any]] = [event, self._reading]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not event.done():
            raise Exited
        return event.result()

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def close(self) -> None:
        await self._tasks.close()

    async def _read(self) -> None:
        try:
            while (line := await self._child.line()) is not None:
                self.heard += 1
                await self._take(wire.decode(line) or {})
        finally:
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_exception(Exited())

    async def _take(self, message: Json) -> None:
        method, params = wire.text(message, "method"), wire.table(message, "params")
        if not method:
            self._settle(message)
        elif "id" not in message:
            await self._handler.notified(method, params)
        elif self._open_requests >= MAX_OPEN_REQUESTS:
            self._refuse(message["id"], RpcError(INTERNAL_ERROR, "Too many open requests"))
        else:
            self._open_requests += 1
            self._tasks.spawn(self._answer(message["id"], method, params))

    def _settle(self, response: Json) -> None:
        answer = self._awaited.get(wire.number(response, "id"))
        if answer is None or answer.done():
            return
        if error := wire.table(response, "error"):
            words = [wire.text(error, "message"), wire.text(wire.table(error, "data"), "details")]
            answer.set_exception(
                RpcError(wire.number(error, "code"), ": ".join(filter(None, words)))
            )
        else:
            answer.set_result(wire.table(response, "result"))

    async def _answer(self, request_id: object, method: str, params: Json) -> None:
        try:
            self._send({"id": request_id, "result": await self._handler.asked(method, params)})
        except RpcError as error:
            self._refuse(request_id, error)
        except Exception:
            log.exception("the request %s could not be answered", method)
            self._refuse(request_id, RpcError(INTERNAL_ERROR, "Internal error"))
        finally:
            self._open_requests -= 1

    def _refuse(self, request_id: object, error: RpcError) -> None:
        self._send({"id": request_id, "error": {"code": error.code, "message": str(error)}})

    def _send(self, message: Json) -> None:
        self._child.write(wire.encode({"jsonrpc": "2.0", **message}))
