"""JSON from outside, whose shape changes between versions: a wrong type reads as empty."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

Json = dict[str, Any]


def decode(line: bytes) -> Json | None:
    """None unless `line` is a JSON object."""
    try:
        try:
            value = msgspec.json.decode(line)
        except msgspec.DecodeError:
            # JavaScript writes half a surrogate pair when it shortens a text inside an emoji.
            mended = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
            value = msgspec.json.decode(mended)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def decode_all(decoder: msgspec.json.Decoder[T], lines: list[bytes]) -> list[T]:
    """Empty unless every line has the decoder's type."""
    try:
        return list(map(decoder.decode, lines))
    except (msgspec.DecodeError, ValueError, RecursionError):  # In 0.20, it is no `ValueError`.
        return []


def encode(value: Json) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def text(data: Json, key: str) -> str:
    return value if isinstance(value := data.get(key), str) else ""


def number(data: Json, key: str) -> int:
    return value if isinstance(value := data.get(key), int) else 0


def table(data: Json, key: str) -> Json:
    return value if isinstance(value := data.get(key), dict) else {}


def tables(data: Json, key: str) -> list[Json]:
    value = data.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
