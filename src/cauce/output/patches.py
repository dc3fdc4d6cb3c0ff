"""A small patch as Markdown: each file under its name, without git's header lines."""

import re

from cauce.output import wording
from cauce.output.fences import code_block, literal

_PHONE_LINES, _PHONE_BYTES = 80, 3500
_SCREEN_LINES, _SCREEN_BYTES = 1000, 60_000

_FILE = re.compile(r"(?m)^diff --git ")
_NAME = re.compile(r"(?m)^(?:\+\+\+ \"?b/|--- \"?a/|rename to )(.*?)\"?\t?$")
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
        both = header.partition("\n")[0]
        name = (_NAME.findall(header) or [both[len(both) // 2 + 1 :].removeprefix("b/")])[-1]
        facts = ", ".join(
            literal(fact.replace("Binary", "binary")) for fact in _FACTS.findall(header)
        )
        parts.append(f"{wording.file_name(name)} ({facts})" if facts else wording.file_name(name))
        if at:
            parts.append(code_block(f"@@{hunks}".rstrip("\n"), "diff"))
    return "\n\n".join(parts)
