"""A patch, file by file and without git's header lines; and a small one as Markdown."""

import re

from cauce.core.overview import FileDiff
from cauce.output import wording
from cauce.output.fences import code_block, literal

_PHONE_LINES, _PHONE_BYTES = 80, 3500
_SCREEN_LINES, _SCREEN_BYTES = 1000, 60_000

_FILE = re.compile(r"(?m)^diff --git ")
_NEW_NAME = re.compile(r"(?m)^rename to (.*)$")
_FACTS = re.compile(r"(?m)^(?:new file|deleted file|rename from .*|new mode .*|Binary(?= files))")
_SYMBOLIC_LINK = re.compile(r"(?m)^(?:index \S+|.* mode) 120000$")
_REORDERS = re.compile("[\u202a-\u202e\u2066-\u2069]")
"""The controls by which code can read otherwise than it runs."""
_OF_ONE_FILE = re.compile(r".* \| +(?:\d+|Bin)\b.*")


def is_small(patch: bytes, on_a_phone: bool) -> bool:
    lines, size = (_PHONE_LINES, _PHONE_BYTES) if on_a_phone else (_SCREEN_LINES, _SCREEN_BYTES)
    return len(patch) <= size and patch.count(b"\n") <= lines


def by_file(patch: str, summary: str) -> str:
    """`patch` must be masked already. Of git's `summary`, the notes and the totals are shown."""
    parts = [literal(note) for note in notes_in(summary)]
    for file in files_in(patch):
        name = wording.file_name(file.path)
        parts.append(f"{name} ({', '.join(map(literal, file.facts))})" if file.facts else name)
        if file.hunks:
            parts.append(code_block(file.hunks, "diff"))
    return "\n\n".join(parts)


def notes_in(summary: str) -> list[str]:
    """The lines of git's summary that are not the counts of one file."""
    lines = [line.strip() for line in summary.splitlines() if not _OF_ONE_FILE.fullmatch(line)]
    return [line for line in lines if line]


def files_in(patch: str) -> list[FileDiff]:
    files = []
    for section in _FILE.split(patch)[1:]:
        shown = _REORDERS.sub(lambda found: f"\\u{ord(found[0]):04x}", wording.inert(section))
        header, at, hunks = shown.partition("\n@@")
        facts = [fact.replace("Binary", "binary") for fact in _FACTS.findall(header)]
        if _SYMBOLIC_LINK.search(header):
            facts.append("symbolic link")
        if _changes_line_endings(section.partition("\n@@")[2]):
            facts.append("line endings change")
        files.append(FileDiff(path_in(header), facts, f"@@{hunks}".rstrip("\n") if at else ""))
    return files


def _changes_line_endings(hunks: str) -> bool:
    """The lines are shown without their endings, so they would seem not to differ."""
    lines = hunks.split("\n")
    removed = {line.endswith("\r") for line in lines if line.startswith("-")}
    added = {line.endswith("\r") for line in lines if line.startswith("+")}
    return bool(removed and added) and removed != added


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
