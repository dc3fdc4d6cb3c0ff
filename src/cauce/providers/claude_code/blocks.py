"""The content blocks of the CLI's `assistant` and `user` events."""

from cauce.core.wire import Json, table, tables, text


def blocks_of(event: Json, kind: str) -> list[Json]:
    """The content blocks of one kind in an `assistant` or `user` event."""
    return [each for each in tables(table(event, "message"), "content") if each.get("type") == kind]


def result_text(block: Json) -> str:
    """A tool result is a string, or a list of blocks."""
    pieces = [text(each, "text") for each in tables(block, "content") if each.get("type") == "text"]
    return text(block, "content") or "\n".join(pieces)


def is_synthetic(event: Json) -> bool:
    """The CLI reports an API failure in a made-up assistant message."""
    made_up = text(table(event, "message"), "model") == "<synthetic>"
    return made_up or bool(event.get("is_api_error_message"))
