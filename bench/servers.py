"""A homeserver and a model that cost as little as they can, and note when things happen."""

import asyncio
import itertools
import json
import re
from collections import defaultdict
from contextlib import suppress
from time import perf_counter, time

from aiohttp import web

from tests.support.bug_fix import with_whole_path
from tests.support.dialects import BY_PATH

BOT, PERSON = "@bot:bench", "@me:bench"
MARKDOWN = {7: "**w{}** ", 19: "`w{}` ", 39: "w{}.\n\n"}


def delta(number):
    return MARKDOWN.get(number % 40, "w{} ").format(number)


class Connections:
    """Those that a server has had, to close the ones on which no request is being answered."""

    def __init__(self):
        self._idle = set()

    @web.middleware
    async def note(self, request, handler):
        socket = request.transport
        self._idle.discard(socket)
        try:
            return await handler(request)
        finally:
            self._idle.add(socket)

    def close_idle(self):
        while self._idle:
            self._idle.pop().close()


class Turn:
    """What came of one message."""

    def __init__(self, words):
        self.words, self.sent_at = words, perf_counter()
        self.messages, self.writes = {}, []
        self.done = asyncio.Event()

    @property
    def first_text_ms(self):
        return (self.writes[0][0] - self.sent_at) * 1000

    @property
    def last_text_ms(self):
        return (self.writes[-1][0] - self.sent_at) * 1000

    def check(self):
        found = re.findall(r"\bw(\d+)", " ".join(self.messages.values()))
        assert found == [str(n) for n in range(self.words)], "the text did not arrive whole"


class Homeserver:
    def __init__(self, rooms):
        self.rooms = [f"!r{n}:bench" for n in range(rooms)]
        self.turns, self.polling = {}, asyncio.Event()
        self._ids, self._news = itertools.count(1), asyncio.Event()
        self._waiting = defaultdict(list)
        self.connections = Connections()
        self.app = web.Application(client_max_size=1 << 22, middlewares=[self.connections.note])
        self.app.router.add_route("*", "/{path:.*}", self._answer)

    def say(self, room, text, words):
        self.turns[self.rooms[room]] = turn = Turn(words)
        content = {"msgtype": "m.text", "body": text}
        self._waiting[self.rooms[room]].append(self._event("m.room.message", PERSON, content))
        self._news.set()
        return turn

    async def turn(self, room, words=5, pause_ms=0):
        turn = self.say(room, f"write {words} {pause_ms} {room}.", words)
        await asyncio.wait_for(turn.done.wait(), 180)
        turn.check()
        return turn

    def _event(self, kind, sender, content, **more):
        event = {"type": kind, "sender": sender, "content": content, **more}
        return event | {"event_id": f"${next(self._ids)}", "origin_server_ts": int(time() * 1000)}

    async def _answer(self, request):
        path = request.path
        if "/send/" in path:
            return self._take(path.split("/")[5], await request.json())
        if path.endswith("/sync"):
            return web.json_response(await self._sync(request.query))
        known = {"user_id": BOT, "device_id": "D", "device_keys": {}, "failures": {}}
        known |= {"one_time_key_counts": {"signed_curve25519": 50}, "filter_id": "f"}
        return web.json_response(known if "/typing/" not in path else {})

    def _take(self, room, content):
        event_id, turn = f"${next(self._ids)}", self.turns[room]
        text = content.get("m.new_content", content).get("body", "")
        turn.messages[content.get("m.relates_to", {}).get("event_id", event_id)] = text
        if numbers := re.findall(r"\bw(\d+)", text[-40:]):
            turn.writes.append((perf_counter(), int(numbers[-1])))
        if text.rstrip().endswith("END") or (not turn.words and text):
            turn.done.set()
        return web.json_response({"event_id": event_id})

    async def _sync(self, query):
        if "since" not in query:
            joined = {"membership": "join"}
            members = [
                self._event("m.room.member", who, joined, state_key=who) for who in (BOT, PERSON)
            ]
            summary = {"m.joined_member_count": 2, "m.invited_member_count": 0}
            rooms = {
                room: {"state": {"events": members}, "timeline": {"events": []}, "summary": summary}
                for room in self.rooms
            }
        else:
            self.polling.set()
            if not self._waiting:
                self._news.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), int(query.get("timeout", 0)) / 1000)
            rooms = {
                room: {"timeline": {"events": events}} for room, events in self._waiting.items()
            }
            self._waiting.clear()
        return {"next_batch": str(next(self._ids)), "rooms": {"join": rooms}}


async def _write_paced(socket, frames, pause_secs, times, tag):
    """Each frame as a chunk of its own, with no task's wake-up for it: a crowd has 20,000 a second.

    Each paragraph gets a word made of `tag`, so that no two conversations share a rendering.
    """

    def write_next():
        frame = frames[len(times)].replace(b".\\n\\n", ending)
        socket.write(b"%x\r\n%s\r\n" % (len(frame), frame))
        times.append(perf_counter())
        if len(times) == len(frames) or socket.is_closing():
            done.set()
        else:
            loop.call_at(began + len(times) * pause_secs, write_next)

    loop, done = asyncio.get_running_loop(), asyncio.Event()
    ending, began = b" in %d.\\n\\n" % tag, loop.time()
    write_next()
    await done.wait()


class Model:
    """The last `write WORDS PAUSE_MS TAG.` of a request says what to write.

    Before that, it makes the calls that are put in `calls`, one for each request.
    """

    def __init__(self):
        self.emitted = {}
        self.calls = []
        self.last_request = b""
        """The latest that was answered with text."""
        self.thinking_secs = 0
        """Before each call."""
        self._frames = {}
        self.connections = Connections()
        self.app = web.Application(client_max_size=1 << 26, middlewares=[self.connections.note])
        for path in BY_PATH:
            self.app.router.add_post(path, self._answer)

    async def _answer(self, request):
        body = await request.read()
        words, pause, tag = re.findall(rb"write (\d+) (\d+) (\d+)\.", body)[-1]
        start, frames, end, whole = self._script(request.path, int(words))
        if self.calls:
            await asyncio.sleep(self.thinking_secs)
            return self._call(request.path, with_whole_path(self.calls.pop(0), body.decode()))
        self.last_request = body
        if not re.search(rb'"stream": ?true', body):
            return web.json_response(whole)
        await (
            response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        ).prepare(request)
        with suppress(ConnectionError):
            if not int(pause):
                await response.write(b"".join([start, *frames, end]))
                return response
            await response.write(start)
            self.emitted[int(tag)] = times = []
            await _write_paced(request.transport, frames, int(pause) / 1000, times, int(tag))
            await response.write(end)
        return response

    def _call(self, path, call):
        writer = BY_PATH[path]({"model": "m", "stream_options": {"include_usage": True}})
        events = [*writer.start(), *writer.call(call), *writer.end(False)]
        body = b"".join(map(writer.frame, events))
        return web.Response(body=body, content_type="text/event-stream")

    def _script(self, path, words):
        if (path, words) not in self._frames or path == "/v1/messages":  # Each needs a new id.
            writer = BY_PATH[path]({"model": "m", "stream_options": {"include_usage": True}})

            def framed(events):
                return b"".join(map(writer.frame, events))

            start = framed([*writer.start(), *writer.text("")])
            [mould] = writer.text("@")
            mould = writer.frame(mould)
            texts = [*map(delta, range(words)), "END"]
            frames = [mould.replace(b'"@"', json.dumps(text).encode()) for text in texts]
            self._frames[path, words] = start, frames, framed(writer.end(False)), writer.whole
        return self._frames[path, words]
