"""Values as the YAML that a person would write."""

import json
import re
from collections.abc import Mapping
from typing import Any

_NOT_TEXT = {"null", "true", "false", "yes", "no", "on", "off"}


def inline(value: Any) -> str:
    """On one line. Text is quoted unless it is a plain word or path."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w./-]*", value)
    if is_word and value.lower() not in _NOT_TEXT:
        return str(value)
    return as_json(value)


def as_json(value: Any) -> str:
    """The parser reads an escaped emoji as two halves, which can only be written escaped."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def item_lines(value: Any, comments: Mapping[str, str] | None = None) -> list[str]:
    """An item of a list, with its dash. `comments` go after the keys that they are for."""
    if not isinstance(value, dict):
        return [f"- {inline(value)}"]
    first, *rest = _key_lines(value, comments or {})
    return [f"- {first}", *(f"  {line}" for line in rest)]


def _key_lines(mapping: dict[str, Any], comments: Mapping[str, str]) -> list[str]:
    lines = []
    for key, value in mapping.items():
        if isinstance(value, dict):
            lines.append(f"{key}:")
            lines += [f"  {line}" for line in _key_lines(value, comments)]
        elif key in comments:
            lines.append(f"{key}: {inline(value)}  # {comments[key]}")
        else:
            lines.append(f"{key}: {inline(value)}")
    return lines
