"""A history that any model may have written, in a form that this one takes. Pure."""

import base64
import re
from collections.abc import Set
from typing import NamedTuple

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.messages import ImagePart, Message, Opaque, ToolCall, ToolResult, retell
from cauce.core.wire import Json

_SAFE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic's alphabet, OpenAI's length.
_NAME_CHARS = 64


class Entry(NamedTuple):
    """One message of the history, sorted into the parts that every dialect needs."""

    role: str
    text: str
    images: list[ImagePart]
    calls: list[ToolCall]
    results: list[ToolResult]
    native: list[Json]
    """Empty unless this provider made the message."""


class EntryMaker:
    """Turns the messages of one history into entries, in their order.

    Tools that another model ran itself become text. So do all calls, if no tool is `offered`.
    """

    def __init__(self, offered: Set[str], origin: str) -> None:
        self._offered = offered
        self._origin = origin
        self._used_ids: set[str] = set()
        self._renamed: dict[str, str] = {}

    def entry(self, message: Message) -> Entry | None:
        """None for a message with nothing to send."""
        entry, texts = Entry(message.role, "", [], [], [], []), []
        parts = message.parts
        own = [part for part in parts if isinstance(part, Opaque) and part.origin == self._origin]
        for part in parts:
            if isinstance(part, ImagePart):
                entry.images.append(part)
            elif isinstance(part, ToolCall) and self._offered:
                entry.calls.append(self._with_unique_id(part, is_own=bool(own)))
            elif isinstance(part, ToolResult) and self._offered:
                entry.results.append(replace(part, id=self._renamed.get(part.id, part.id)))
            else:
                if isinstance(part, ToolResult):
                    entry.images.extend(part.images)
                texts.append(retell(part))
        if own and (self._offered or not any(isinstance(part, ToolCall) for part in parts)):
            entry.native.extend(own[0].items)
        text = "\n\n".join(each for each in texts if each.strip())
        if not (text or entry.images or entry.calls or entry.results):
            return None
        return _with_safe_names(entry._replace(text=text), self._offered)

    def _with_unique_id(self, call: ToolCall, is_own: bool) -> ToolCall:
        """This provider's own ids stay, since its signatures vouch for them."""
        call_id = call.id
        if not is_own and (call_id in self._used_ids or not _SAFE_ID.fullmatch(call_id)):
            call_id = f"cauce{len(self._used_ids):04}"
        self._renamed[call.id] = call_id
        self._used_ids.add(call_id)
        return replace(call, id=call_id)


def _with_safe_names(entry: Entry, offered: Set[str]) -> Entry:
    """A model can make up any name for a tool, and an API refuses a history that has an odd one."""

    def safe(name: str) -> str:
        if name in offered:
            return name
        return re.sub(r"[^A-Za-z0-9_-]", "_", name[:_NAME_CHARS]) or "_"

    return entry._replace(
        calls=[replace(call, name=safe(call.name)) for call in entry.calls],
        results=[replace(result, name=safe(result.name)) for result in entry.results],
        native=[
            item | {"name": safe(wire.text(item, "name"))} if "name" in item else item
            for item in entry.native
        ],
    )


def with_images_outside(entry: Entry, results: list[ToolResult]) -> Entry:
    """For results that an API takes no image in: theirs follow, in the user's part of the entry."""
    if not (moved := [result for result in results if result.images]):
        return entry
    sources = ", ".join(f"{len(result.images)} from {result.name}" for result in moved)
    note = f"[These images are tool results, not the user's: {sources}]"
    return entry._replace(
        text=f"{note}\n\n{entry.text}".strip(),
        images=[*(image for result in moved for image in result.images), *entry.images],
        results=[replace(each, images=()) if each in moved else each for each in entry.results],
    )


def in_base64(image: ImagePart) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: ImagePart) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def result_text(result: ToolResult) -> str:
    """For an API with no flag for a failed call."""
    return f"Error: {result.content}" if result.is_error else result.content
