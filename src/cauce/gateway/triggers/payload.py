"""The body of a webhook's delivery: what it says, and whether it passes `when`. No I/O."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import msgspec

from cauce.core import wire
from cauce.core.wire import Json

_FORM = "application/x-www-form-urlencoded"
_FORM_FIELD = b"payload="


class Payload(NamedTuple):
    """A delivery's body as the model is given it, and its fields if it is a JSON object."""

    text: str
    fields: Json | None


def read_payload(body: bytes, content_type: str) -> Payload:
    """Unless it is told otherwise, GitHub sends its JSON as the only field of a form."""
    if content_type == _FORM and body.startswith(_FORM_FIELD):
        body = unquote_to_bytes(body.removeprefix(_FORM_FIELD).replace(b"+", b" "))
    text = body.decode("utf-8-sig", errors="replace")
    if (fields := wire.decode(text.encode())) is None:
        return Payload(text.strip(), None)
    # On one line: indented, a deeply nested payload would grow with the square of its size.
    return Payload(msgspec.json.format(msgspec.json.encode(fields), indent=0).decode(), fields)


def first_mismatch(fields: Json, conditions: Mapping[str, set[str]]) -> str | None:
    """The path of the first field that has none of its wanted values."""
    for path, wanted in conditions.items():
        if wanted.isdisjoint(_values_at(fields, path)):
            return path
    return None


def _values_at(fields: Json, path: str) -> list[str]:
    """In lower case, and spelt as in JSON. A list on the way stands for each of its items."""
    found: list[object] = [fields]
    for key in path.split("."):
        found = [each[key] for each in _items(found) if isinstance(each, dict) and key in each]
    scalars = [each for each in _items(found) if not isinstance(each, dict | list)]
    return ["null" if each is None else str(each).casefold() for each in scalars]


def _items(values: list[object]) -> list[object]:
    return [item for each in values for item in (each if isinstance(each, list) else [each])]
