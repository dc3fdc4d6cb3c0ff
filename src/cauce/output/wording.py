"""What cauce itself says about tools, requests and the end of a turn, as Markdown."""

import json
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from cauce.core.channel import ClearedFile
from cauce.core.events import Final, Receipt, Usage
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.core.shortening import start_of
from cauce.output import paths
from cauce.output.alterations import line_numbers
from cauce.output.fences import code_block, code_span, literal
from cauce.output.shown import Outcome

TOOL_MARK = "🔧"
OUTCOME_MARKS: dict[Outcome, tuple[str, str]] = {
    "failed": ("❌", "failed"),
    "denied": ("🚫", "denied"),
    "unfinished": ("❔", "unfinished"),
}
"""The sign and the word for each way in which a call can go wrong."""
AFTER_APPROVAL: dict[Outcome, str] = {
    "failed": "❌ It failed.",
    "denied": "🚫 It was refused after all, and did not run.",
    "unfinished": "❔ The turn ended before its result.",
}
"""What the prompt of a call that was allowed then says."""

_TELLING_ARGUMENTS = ("command", "args", "pattern", "file_path", "path", "url", "query", "task")
_PATH_ARGUMENTS = ("file_path", "path", "notebook_path")
_COMMAND_ARGUMENTS = ("command", "args")
_STEP_PARTS: dict[Outcome, str] = {"worked": "output", "failed": "failure", "denied": "denial"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SUBJECT_CHARS = 100
_PATH_IN_COMMAND_CHARS = 40
_ITEM_CHARS = 80
_STEP_CHARS = 4000
_LISTED_FILES = 5
_OUTPUT_LINES, _OUTPUT_CHARS = 20, 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MASKED_CHARS = 64 * 1024
"""Of each string in a call or a result. Far more than is shown, even once it is masked."""
_ERROR_START_CHARS, _ERROR_END_CHARS = 600, 2400
_ENDINGS = {
    "cancelled": "⏹ Stopped.",
    "max_turns": "⚠ Stopped at the limit of steps (`max_turns`). Say “continue” to go on.",
    "max_tokens": "⚠ Cut off at the limit of length (`max_tokens`). Say “continue” to go on.",
    "timeout": "⚠ Stopped at the limit of time (`timeout`). Say “continue” to go on.",
}


def inert(text: str) -> str:
    """For a terminal: control characters spelt out, so that text cannot hide other text."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\r\n", "\n"))


def abridged(text: str) -> str:
    """The start and the end of a long error. For text that is masked already."""
    if len(text) <= _ERROR_START_CHARS + _ERROR_END_CHARS:
        return text
    return f"{text[:_ERROR_START_CHARS]} … {text[-_ERROR_END_CHARS:]}"


def tool_line(call: PreExecutedToolCall, redact: Callable[[Any], Any], folder: str = "") -> str:
    """Redacted before it is shortened: half a secret would no longer be recognised.

    Paths within `folder` are relative to it.
    """
    arguments, _ = _shortened(call.arguments)
    key, subject = _subject(redact(arguments))
    subject = redact(subject)
    if key in _PATH_ARGUMENTS:
        subject = paths.shortened(" ".join(paths.relative(subject, folder).split()), _SUBJECT_CHARS)
    elif key in _COMMAND_ARGUMENTS:
        subject = _short_command(paths.relative_in_command(subject, folder))
    else:
        subject = one_line(paths.relative(subject, folder), _SUBJECT_CHARS)
    line = f"{TOOL_MARK} {tool_name(call, redact)}"
    return f"{line} {code_span(subject)}" if subject else line.rstrip()


def tool_name(call: PreExecutedToolCall, redact: Callable[[Any], Any]) -> str:
    return literal(one_line(redact(call.name), _SUBJECT_CHARS))


def outcome_of(result: PreExecutedToolResult) -> Outcome:
    if result.denied:
        return "denied"
    return "failed" if result.is_error else "worked"


def marked(line: str, outcome: Outcome) -> str:
    """A tool's line, once it is known what came of the call."""
    if outcome == "worked":
        return line
    mark, word = OUTCOME_MARKS[outcome]
    return f"{mark} {line.removeprefix(f'{TOOL_MARK} ')} ({word})"


def checklist_item(text: str, redact: Callable[[Any], Any]) -> str:
    """On one line, and redacted before it is shortened."""
    return literal(inert(one_line(redact(start_of(text, _MASKED_CHARS)), _ITEM_CHARS)))


def one_line(text: str, limit: int) -> str:
    """Its start, on one line. Mask it first: half a secret would no longer be recognised."""
    line = " ".join(text.split(maxsplit=limit))
    return line if len(line) <= limit else f"{line[:limit]}…"


def _short_command(command: str) -> str:
    """Its paths lose their middles before it loses its end."""
    words = command.split(maxsplit=_SUBJECT_CHARS)[:_SUBJECT_CHARS]
    if len(" ".join(words)) > _SUBJECT_CHARS:
        for place, word in enumerate(words):
            if "/" in word and "://" not in word:
                words[place] = paths.shortened(word, _PATH_IN_COMMAND_CHARS)
    return one_line(" ".join(words), _SUBJECT_CHARS)


def step(event: PreExecutedToolCall | PreExecutedToolResult, redact: Callable[[Any], Any]) -> str:
    """A code block whose language says which part it is, and of which call."""
    if isinstance(event, PreExecutedToolCall):
        arguments, extra = _shortened(event.arguments)
        part, text = "input", json.dumps(redact(arguments), indent=2, ensure_ascii=False)
    else:
        content, extra = _shortened(event.content)
        part, text = _STEP_PARTS[outcome_of(event)], redact(content).rstrip()
    extra += max(len(text) - _STEP_CHARS, 0)
    if extra:
        text = f"{text[:_STEP_CHARS]}\n… and {extra:,} more characters"
    return _step_block(text, part, event.id)


def unfinished_step(call_id: str) -> str:
    """What stands for the result of a call that has none."""
    return _step_block("The turn ended before its result.", "unfinished", call_id)


def _step_block(text: str, part: str, call_id: str) -> str:
    return code_block(text, f"{part}.{zlib.crc32(call_id.encode()):08x}")


def _shortened(data: Any) -> tuple[Any, int]:
    """JSON data with only the start of each very long string, and how much was left out."""
    left_out = 0

    def shorten(value: Any) -> Any:
        nonlocal left_out
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shorten(item) for item in value]
        if not isinstance(value, str):
            return value
        start = start_of(value, _MASKED_CHARS)
        left_out += len(value) - len(start)
        return start

    return shorten(data), left_out


def altered(file: ClearedFile) -> str:
    """Empty for a file that was sent as it is."""
    if not file.altered:
        return ""
    return (
        f"The copy of {code_span(file.name)} that was sent is masked or changed at "
        f"{line_numbers(file.altered)}. It must not replace the original."
    )


def file_name(path: str) -> str:
    """On one line, whatever it holds."""
    whole = path.encode(errors="replace").decode()
    return code_span(inert(whole).replace("\n", "\\n"))


def listed(paths: Sequence[str]) -> str:
    """The first few of many files."""
    names = ", ".join(map(file_name, paths[:_LISTED_FILES]))
    if len(paths) > _LISTED_FILES:
        return f"{names} and {len(paths) - _LISTED_FILES:,} more"
    return names


def files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def receipt(event: Receipt, redact: Callable[[Any], Any]) -> str:
    """The output is masked before it is shortened."""
    lines = inert(redact(_COLOUR.sub("", event.output))).strip().splitlines()
    if not lines:
        return event.text
    end = "\n".join(lines[-_OUTPUT_LINES:])
    if len(end) > _OUTPUT_CHARS or len(lines) > _OUTPUT_LINES:
        end = f"…\n{end[-_OUTPUT_CHARS:]}"
    return f"{event.text}\n\n{code_block(end)}"


def turns(count: int) -> str:
    return "1 turn" if count == 1 else f"{count} turns"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def cost(usage: Usage) -> str:
    decimals = 2 if usage.cost_usd >= 1 else 4
    known = f"${usage.cost_usd:.{decimals}f}"
    if usage.estimated:
        known += " (estimated)"
    if usage.unpriced:
        return f"{known} and more at an unknown price" if usage.cost_usd else "cost unknown"
    return known


def spend(usage: Usage) -> str:
    return f"{usage.input:,} tokens in, {usage.output:,} out, {cost(usage)}"


def _subject(arguments: dict[str, Any]) -> tuple[str, str]:
    """The name and the value of the argument that best tells what a call is about."""
    for key in (*_TELLING_ARGUMENTS, *arguments):
        value = arguments.get(key)
        if isinstance(value, str) and value.strip():
            return key, value
        if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
            return key, " ".join(value)
    return "", ""


def ending(final: Final) -> str | None:
    """Why the answer is not whole, if it is not."""
    if final.finish_reason == "error":
        return f"⚠ {final.error or 'The turn failed.'}"
    return _ENDINGS.get(final.finish_reason)
