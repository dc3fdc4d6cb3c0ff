"""What the channel contract needs of a platform, and what the three fakes share."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.model_server import serving


@dataclass
class Sent:
    place: str
    text: str
    buttons: list = field(default_factory=list)
    edits: int = 0


class Platform:
    """A place is `private`, `group` or `thread`. What the service would refuse is a violation."""

    def __init__(self):
        self.messages = {}
        self.files = []
        self.violations = []
        self.pinged = []
        self.typing = 0
        self.ids = itertools.count(1000)
        self.sockets = []
        self._resume_at = self._throttle = 0

    @asynccontextmanager
    async def running(self):
        app = web.Application(client_max_size=32 << 20, middlewares=[self._guard])
        self.route(app.router)
        async with serving(app) as self.url:
            yield self

    @web.middleware
    async def _guard(self, request, handler):
        try:
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception as error:
            self.violations.append(f"{request.path}: {error!r}")
            return web.json_response({"ok": False, "error": "invalid", "code": 50035}, status=400)

    async def reads(self, place="private"):
        return [each.text for each in self.messages.values() if each.place == place]

    async def last_id(self):
        return list(self.messages)[-1]

    async def delete(self, message_id):
        del self.messages[message_id]

    async def received_files(self):
        return self.files

    async def disconnect(self):
        await asyncio.gather(*(socket.close() for socket in self.sockets))

    def throttle(self):
        """The next write is asked to wait a second."""
        self._throttle = 1

    def limited(self):
        """Whether to refuse this write."""
        assert time.monotonic() >= self._resume_at, "a write came during a wait"
        wait, self._throttle = self._throttle, 0
        self._resume_at = time.monotonic() + wait
        return wait

    def change(self, message_id, text):
        sent = self.messages[message_id]
        assert text != sent.text or sent.buttons, "an edit changed nothing"
        sent.text, sent.buttons, sent.edits = text, [], sent.edits + 1
