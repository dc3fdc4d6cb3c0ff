"""The lines that cauce writes to the CLI of its own accord."""

from cauce.core.wire import Json

Content = list[Json] | str
"""Blocks, which stay text; or a command that cauce has composed, such as `/compact`."""


def user_message(message_id: str, content: Content) -> Json:
    return {
        "type": "user",
        "uuid": message_id,
        # It keeps the CLI from reading `@path` and running `/command`.
        "client_composed": not isinstance(content, str),
        "message": {"role": "user", "content": content},
    }


def control_request(request_id: str, subtype: str, more: Json | None = None) -> Json:
    request = {"subtype": subtype, **(more or {})}
    return {"type": "control_request", "request_id": request_id, "request": request}
