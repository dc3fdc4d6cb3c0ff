"""Changes to a history, for a model that does not take it as it is.

They are made to what is sent, never to what is stored. Each gives the same start to a history that
has grown since, because prompt caches and thinking signatures depend on that.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from cauce.core.messages import ImagePart, Message, Opaque, Part, TextPart, ToolResult

NO_ANSWER = Message("assistant", "[No answer was given here.]")
IMAGE_PLACEHOLDER = "[An image is left out here, because this model cannot take it.]"
_OPENING = Message("user", "[The conversation begins.]")


def answered(turn: list[Message]) -> list[Message]:
    """A past turn that ends with the assistant, even after a stop, a limit or an empty answer."""
    spoken = [message for message in turn if not _is_blank(message)]
    if spoken and spoken[-1].role == "user":
        return [*spoken, NO_ANSWER]
    return spoken


def alternating(messages: list[Message]) -> list[Message]:
    """The user first, then each role in turn, and tool results in a message of their own."""
    shaped: list[Message] = []
    for message in _results_apart(messages):
        if not shaped and message.role == "assistant":
            shaped.append(_OPENING)
        if not shaped or shaped[-1].role != message.role:
            shaped.append(message)
        elif _has_results(shaped[-1]) and not _has_results(message):
            shaped += [NO_ANSWER, message]
        else:
            # An opaque part stands for one whole message, so it cannot be kept in a joined one.
            parts = [*shaped[-1].parts, *message.parts]
            shaped[-1] = Message(message.role, [p for p in parts if not isinstance(p, Opaque)])
    return shaped


def with_placeholders(message: Message, is_left_out: Callable[[ImagePart], bool]) -> Message:
    """With words in place of images, also of those in tool results."""
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ImagePart) and is_left_out(part):
            parts.append(TextPart(IMAGE_PLACEHOLDER))
        elif isinstance(part, ToolResult) and part.images:
            kept = tuple(image for image in part.images if not is_left_out(image))
            lines = [part.content, *[IMAGE_PLACEHOLDER] * (len(part.images) - len(kept))]
            parts.append(replace(part, content="\n".join(lines), images=kept))
        else:
            parts.append(part)
    return Message(message.role, parts)


def _results_apart(messages: list[Message]) -> Iterator[Message]:
    """A result's images go with the user's parts, since some APIs take them only from the user."""
    for message in messages:
        results: list[Part] = []
        rest: list[Part] = []
        for part in message.parts:
            if not isinstance(part, ToolResult):
                rest.append(part)
                continue
            results.append(replace(part, images=()))
            if part.images:
                rest += [TextPart(f"[From the tool {part.name}, not from the user:]"), *part.images]
        for parts in (results, rest):
            if not _is_blank(piece := Message(message.role, parts)):
                yield piece


def _has_results(message: Message) -> bool:
    return any(isinstance(part, ToolResult) for part in message.parts)


def _is_blank(message: Message) -> bool:
    """Each request asks this of every message, so it makes nothing on the way."""
    if isinstance(message.content, str):
        return not message.content or message.content.isspace()
    for part in message.content:
        if isinstance(part, TextPart):
            if part.text and not part.text.isspace():
                return False
        elif not isinstance(part, Opaque):
            return False
    return True
