"""The front matter of a skill, a command or a subagent, reduced to the keys that do no harm.

The CLI never sees the original. It gets one line of JSON for each key that is kept, so no
difference between its YAML reader and ours can let another key through.
"""

import json
import re
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

Fields = dict[str, str | list[str]]

# Among those left out: `hooks` run programs, `allowed-tools` and `permissionMode` allow calls,
# `isolation` makes a worktree, `memory` adds files to the prompt, and under `context: fork` a call
# is refused with no request to cauce.
_KEPT = (
    *("name", "description", "when_to_use", "argument-hint", "arguments", "model", "effort"),
    *("user-invocable", "disable-model-invocation"),
    *("tools", "disallowedTools", "disallowed-tools", "skills", "maxTurns"),
)
_MAX_VALUE_CHARS = 8000
_MAX_BRACKETS = 50  # The reader's time grows with the square of their depth.
_BLOCK = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_BEFORE_KEY = re.compile(r"^(?=[^\s#-])", re.MULTILINE)


def split(data: bytes) -> tuple[Fields, str]:
    """The keys that are kept, and the text after the front matter."""
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    block = _BLOCK.match(text)
    if block is None:
        return {}, text
    entries = {}
    for entry in _BEFORE_KEY.split(block[1]):
        key, _, written = entry.partition(":")
        entries[key.strip("\"' ")] = written[:_MAX_VALUE_CHARS]
    fields = {key: _value(entries[key]) for key in _KEPT if key in entries}
    return {key: value for key, value in fields.items() if value != ""}, text[block.end() :]


def join(fields: Fields, body: str) -> bytes:
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()]
    # The CLI ends the front matter at three dashes, even in the middle of a line.
    block = "\n".join(lines).replace("---", r"-\u002d\u002d")
    return f"---\n{block}\n---\n{body}".encode(errors="replace")


def one_line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _value(written: str) -> str | list[str]:
    """What is not YAML is taken as it stands, as in `argument-hint: [file] [line]`."""
    if written.count("[") + written.count("{") > _MAX_BRACKETS:
        return one_line(written)
    with suppress(YAMLError, RecursionError, ValueError, TypeError, OverflowError):
        value = YAML(typ="base", pure=True).load(f"key:{written}")
        if isinstance(value, dict):
            value = value.get("key")
        if isinstance(value, str):
            return one_line(value)
        are_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if are_texts and sum(map(len, value)) <= _MAX_VALUE_CHARS:  # An alias repeats a text.
            return [one_line(each) for each in value]
    return one_line(written)
