"""One response in, stream events out. A pure state machine; each API adds its own events."""

import secrets
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from cauce.core import wire
from cauce.core.events import Final, FinishReason, Retract, StreamEvent, TextDelta, Usage
from cauce.core.lines import LineTooLong
from cauce.core.messages import Message, Opaque, Part, TextPart, ToolCall
from cauce.core.wire import Json
from cauce.providers.http.failure import Failure, read_failure
from cauce.providers.http.framing import JsonLines, ServerSentEvents


class Reader(ABC):
    """Reads one response. The provider makes one for each try of a request."""

    framing: ClassVar[type[JsonLines | ServerSentEvents]] = ServerSentEvents

    def __init__(self, origin: str = "") -> None:
        self._origin = origin
        self._framer = self.framing()
        self._out: list[StreamEvent] = []
        self._said: list[str] = []
        self._reasoned = 0
        self.parts: list[Part] = []
        self.calls: list[ToolCall] = []
        self._call_ids: set[str] = set()
        self._received: set[tuple[str, str, str]] = set()
        """The id, the name and the arguments that each call came with."""
        self.native: list[Json] = []
        """What the API wants back with this message, in its own form."""
        self.usage = Usage()
        self.metadata: dict[str, Any] = {}
        self.reason: FinishReason | None = None
        """Set once the answer is known to be whole."""
        self.ended = False
        """The terminal event has come, or a failure. Nothing after it is read."""
        self.paused = False
        """The API wants the message sent back, to go on with it."""
        self.failure: Failure | None = None
        self.joins_text = False
        """Deltas of text that are read together may be given as one."""

    @property
    def sse(self) -> bool:
        return self.framing is ServerSentEvents

    @property
    def backlog(self) -> int:
        """The bytes of a payload that is not whole yet. They are all read when it is."""
        return self._framer.backlog

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def read_whole(self, body: Json) -> None:
        """A response that is not streamed."""

    def read_texts(self, payloads: list[bytes]) -> bool:
        """The short way, for payloads that all hold only text. False leaves them unread."""
        return False

    def joined(self, texts: list[str]) -> list[str]:
        return ["".join(texts)] if self.joins_text else texts

    def conclude(self) -> None:
        """Give what was held back until the end."""
        return None

    def feed(self, data: bytes) -> list[StreamEvent]:
        try:
            self._read(self._framer.feed(data))
        except LineTooLong as error:
            self.fail(Failure(f"sent too much: {error}", retry=False))
        return self._take()

    def feed_whole(self, data: bytes) -> list[StreamEvent]:
        if (body := wire.decode(data)) is None:
            self.fail(Failure("did not answer in JSON", "Check `base_url`.", retry=False))
        elif body.get("error"):
            self.fail(read_failure(body))
        else:
            self.read_whole(body)
        return self._take()

    def close(self) -> list[StreamEvent]:
        self._read(self._framer.flush())
        if self.reason is None:
            self.fail(Failure("closed the stream before the answer was whole"))
        if not self.failure:
            self.conclude()
        return self._take()

    def fail(self, failure: Failure) -> None:
        self.failure, self.ended = self.failure or failure, True

    def say(self, text: str) -> None:
        if text:
            self._said.append(text)
            self._out.append(TextDelta(text))

    def think(self, text: str) -> None:
        if text:
            self._reasoned += len(text)
            self._out.append(TextDelta(reasoning=text))

    def begin_block(self) -> None:
        """Leave a blank line after any text so far."""
        if self._said and not self._said[-1].endswith("\n"):
            self.say("\n\n")

    def unsay(self) -> str:
        text, self._said = "".join(self._said), []
        if text:
            self._out.append(Retract(len(text)))
        return text

    def call(self, call_id: str, name: str, arguments: object) -> ToolCall | None:
        """None for one that has come before: some proxies repeat a call, id and all."""
        if isinstance(arguments, str):
            arguments = wire.decode(arguments.strip().encode() or b"{}")
        received = (call_id, name, repr(arguments))
        if call_id and received in self._received:
            return None
        self._received.add(received)
        if not call_id or call_id in self._call_ids:
            call_id = f"call_{secrets.token_hex(8)}"
        self._call_ids.add(call_id)
        if isinstance(arguments, dict):
            call = ToolCall(call_id, name, arguments)
        else:
            call = ToolCall(call_id, name, {}, "The arguments are not a JSON object.")
        self.calls.append(call)
        self._out.append(call)
        return call

    def report(self, event: Any) -> None:
        """A call or a result of a tool that the server runs."""
        if text := "".join(self._said):
            self.parts.append(TextPart(text))
        self._said, self._reasoned = [], 0
        self.parts.append(event)
        self._out.append(event)

    def retraction(self) -> list[StreamEvent]:
        retract = Retract(sum(map(len, self._said)), self._reasoned, len(self.calls))
        return [retract] if retract != Retract(0) else []

    def final(self) -> Final:
        """Calls count only in an answer that is whole. Some servers end those with `stop`."""
        text = "".join(self._said)
        reason = "error" if self.failure or self.reason is None else self.reason
        parts = list(self.parts)
        if text:
            parts.append(TextPart(text))
        if reason == "stop":
            parts += self.calls
            if self.calls:
                reason = "tool_calls"
            if parts and self.native:
                parts.append(Opaque(self._origin, self.native))
        messages = [Message("assistant", parts)] if parts else []
        return Final(text, reason, self.usage, None, self.metadata, messages)

    def _read(self, payloads: list[bytes]) -> None:
        if payloads and not self.ended and self.read_texts(payloads):
            return
        for payload in payloads:
            if self.ended:
                return
            if payload == b"[DONE]":
                self.read_done()
            elif (event := wire.decode(payload)) is None:
                self.fail(Failure("sent an event that is not JSON"))
            elif event.get("error") or event.get("type") == "error":
                self.fail(read_failure(event))
            else:
                self.read_event(event)

    def read_done(self) -> None:
        self.ended = True

    def _take(self) -> list[StreamEvent]:
        events, self._out = self._out, []
        if not self.joins_text or len(events) < 2:
            return events
        texts = [each.text for each in events if type(each) is TextDelta and not each.reasoning]
        return [TextDelta("".join(texts))] if len(texts) == len(events) else events
