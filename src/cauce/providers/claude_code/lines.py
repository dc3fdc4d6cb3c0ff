"""The lines that cauce writes to the CLI of its own accord."""

from typing import NamedTuple

from cauce.core.messages import ImagePart
from cauce.core.wire import Json
from cauce.providers.http.history import in_base64


class Prompt(NamedTuple):
    """A message for the CLI."""

    content: list[Json] | str
    is_command: bool = False
    """It ends in a `/command` that cauce has chosen. Otherwise all of it stays text."""
    attends: bool = False
    """The model is not asked. It is sent when the turn is to end, for a result with the cost."""


def content_blocks(images: list[ImagePart], *texts: str) -> list[Json]:
    """A blank text is left out."""
    blocks: list[Json] = []
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": in_base64(image)}
        blocks.append({"type": "image", "source": source})
    return blocks + [{"type": "text", "text": text} for text in texts if text.strip()]


def user_message(message_id: str, prompt: Prompt) -> Json:
    line: Json = {
        "type": "user",
        "uuid": message_id,
        # It keeps the CLI from reading `@path` and running `/command`.
        "client_composed": not prompt.is_command,
        "message": {"role": "user", "content": prompt.content},
    }
    if prompt.attends:
        line["shouldQuery"] = False
    return line


def control_request(request_id: str, subtype: str, more: Json | None = None) -> Json:
    request = {"subtype": subtype, **(more or {})}
    return {"type": "control_request", "request_id": request_id, "request": request}
