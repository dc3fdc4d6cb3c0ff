"""Histories as an API takes them, kept so that a request has only its new messages to write.

Every request carries the whole conversation. Without this, the cost of a turn would grow with
every turn before it.
"""

from collections.abc import Callable, Hashable

import msgspec
from msgspec.structs import replace

from cauce.core.messages import Message, Part, PreExecutedToolCall, ToolCall
from cauce.core.provider import CompletionRequest
from cauce.core.wire import Json
from cauce.providers.http.history import Entry, EntryMaker

LEAST_KEPT_MESSAGES = 16
"""A shorter history is written anew each time, which is quick."""
MAX_KEPT_HISTORIES = 64
MAX_KEPT_BYTES = 16 * 1024 * 1024

Write = Callable[[Entry], list[Json]]
"""One entry in a dialect's own form."""


class _Written:
    """The messages that one conversation has sent so far, and what the API got for them."""

    def __init__(self, conditions: Hashable, maker: EntryMaker) -> None:
        self.items: list[Json] = []
        self.size = 0
        """Of the items as JSON, in bytes."""
        self._conditions = conditions
        self._maker = maker
        self._messages: list[Message] = []

    def is_start_of(self, messages: list[Message], conditions: Hashable) -> bool:
        return conditions == self._conditions and messages[: len(self._messages)] == self._messages

    def extend_to(self, messages: list[Message], write: Write) -> None:
        items = []
        for message in map(_copy_of, messages[len(self._messages) :]):
            if entry := self._maker.entry(message):
                items += write(entry)
            self._messages.append(message)
        self.items += items
        self.size += len(msgspec.json.encode(items))


class WrittenHistories:
    """Those of the latest long conversations. A provider owns it."""

    def __init__(self) -> None:
        self._kept: list[_Written] = []
        """The one that was used last comes last."""

    def items(
        self, request: CompletionRequest, origin: str, write: Write, variant: Hashable = None
    ) -> list[Json]:
        """The request's messages, each as `write` gives it. Do not change an item.

        `variant` is whatever besides an entry decides what `write` makes of it.
        """
        offered = frozenset(tool.name for tool in request.tools)
        conditions = (origin, offered, variant)
        written = self._take(request.messages, conditions)
        if written is None:
            written = _Written(conditions, EntryMaker(offered, origin))
        written.extend_to(request.messages, write)
        if len(request.messages) >= LEAST_KEPT_MESSAGES and written.size <= MAX_KEPT_BYTES:
            self._keep(written)
        return list(written.items)

    def _take(self, messages: list[Message], conditions: Hashable) -> _Written | None:
        for written in reversed(self._kept):
            if written.is_start_of(messages, conditions):
                self._kept.remove(written)
                return written
        return None

    def _keep(self, written: _Written) -> None:
        self._kept.append(written)
        del self._kept[:-MAX_KEPT_HISTORIES]
        while sum(each.size for each in self._kept) > MAX_KEPT_BYTES:
            del self._kept[0]


def _copy_of(message: Message) -> Message:
    """A caller may change a list of parts, or a call's arguments, between two requests."""
    if isinstance(message.content, str):
        return message
    return Message(message.role, list(map(_copy_of_part, message.content)))


def _copy_of_part(part: Part) -> Part:
    if isinstance(part, ToolCall | PreExecutedToolCall):
        return replace(part, arguments=msgspec.to_builtins(part.arguments))
    return part
