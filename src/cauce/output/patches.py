"""A small patch as Markdown: each file under its name, without git's header lines."""

import re

from cauce.output import wording
from cauce.output.fences import code_block, literal

_PHONE_LINES, _PHONE_BYTES = 80, 3500
_SCREEN_LINES, _SCREEN_BYTES = 1000, 60_000

_FILE = re.compile(r"(?m)^diff --git ")
_NEW_NAME = re.compile(r"(?m)^rename to (.*)$")
_FACTS = re.compile(r"(?m)^(?:new file|deleted file|rename from .*|new mode .*|Binary(?= files))")
_OF_ONE_FILE = re.compile(r".* \| +(?:\d+|Bin)\b.*")


def is_small(patch: bytes, on_a_phone: bool) -> bool:
    lines, size = (_PHONE_LINES, _PHONE_BYTES) if on_a_phone else (_SCREEN_LINES, _SCREEN_BYTES)
    return len(patch) <= size and patch.count(b"\n") <= lines


def by_file(patch: str, summary: str) -> str:
    """`patch` must be masked already. Of git's `summary`, the notes and the totals are shown."""
    totals = [line.strip() for line in summary.splitlines() if not _OF_ONE_FILE.fullmatch(line)]
    parts = [literal(line) for line in totals if line]
    for section in _FILE.split(wording.inert(patch))[1:]:
        header, at, hunks = section.partition("\n@@")
        name = path_in(header)
        facts = ", ".join(
            literal(fact.replace("Binary", "binary")) for fact in _FACTS.findall(header)
        )
        parts.append(f"{wording.file_name(name)} ({facts})" if facts else wording.file_name(name))
        if at:
            parts.append(code_block(f"@@{hunks}".rstrip("\n"), "diff"))
    return "\n\n".join(parts)


def path_in(header: str) -> str:
    """The file that a part of a patch is about. `header` begins after `diff --git `."""
    if renamed := _NEW_NAME.search(header):
        return unquoted(renamed[1])
    twice = header.partition("\n")[0]
    return unquoted(twice[len(twice) // 2 + 1 :]).removeprefix("b/")


def unquoted(name: str) -> str:
    """git writes a name that holds a quote, a backslash or a control character as a C string."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    escaped = name[1:-1].encode("raw_unicode_escape")
    return escaped.decode("unicode_escape", "replace")
