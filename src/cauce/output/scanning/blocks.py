"""Finds values whose name is on an earlier line: in a table's header, or above an indented block.

A block may have any number of rows, so its heading may be far back. `open_headings` says which
lines must be kept for a scan to go on from the middle of a text.
"""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from cauce.output.scanning.literals import JUDGED_CHARS, Setting, is_secret
from cauce.output.scanning.names import (
    ABOUT_A_SECRET,
    Holds,
    Name,
    find_names,
    what_it_holds,
    words_of,
)
from cauce.output.scanning.readability import looks_random
from cauce.output.scanning.spans import Finding, Span, Undecided, places
from cauce.output.scanning.values import Reader

MAX_HEADING_CHARS = 380
MAX_ROW_CHARS = 2_000
CUT = "\x1a"
"""Stands for the start of a line that was dropped. Such a line is no heading, and ends no block."""

SIGN = r"""\b(?:data|stringData)"?:(?: \{)?\r?\n"""
"""In RE2's syntax: the heading of a Kubernetes Secret's values, which is not a secret's name."""


class Block(Protocol):
    """What a heading says about the lines below it."""

    def goes_on(self, row: str) -> bool:
        """Whether this whole line is still part of the block."""

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        """The secrets in a line that begins at `at`, and may be unfinished."""


# Tables.

_RULE = re.compile(r"[-=─━═]{3}")
_WORD = re.compile(r"\S+")
_GREP_MARGIN = re.compile(r"(?:[\w./-]+[:-])?\d{1,6}[:-](?=\S)")
_LABEL = re.compile(r"""[ "'`*]*([A-Za-z_#][\w .()/#-]{0,40}?)[ "'`*\r]*""")
# By what divides them, the cells of a row. A bar inside a password has no spaces around it.
_CELLS = {
    "│": re.compile(r"(?:^|(?<=[│┃║]))[^│┃║]*"),
    " | ": re.compile(r"(?:^|(?<=(?<![^\s:+-])\|)(?!\S))(?:(?!(?<![^\s:+-])\|(?!\S)).)*"),
    "|": re.compile(r"(?:^|(?<=\|))(?:\\.|[^|])*"),
    "\t": re.compile(r"(?:^|(?<=\t))[^\t]*"),
    ",": re.compile(r'(?:^|(?<=,))(?:"(?:[^"]|"")*+"?|[^,]*)'),
    ";": re.compile(r'(?:^|(?<=;))(?:"(?:[^"]|"")*+"?|[^;]*)'),
}
_ALIGNED_CELL = re.compile(r"[^\s|]+(?: [^\s|]+)*")
_CODE_SIGN = re.compile(r"""["'.,]""")
_HEAVY_BARS = str.maketrans("┃║", "││")


@dataclass(frozen=True)
class _DividedTable:
    """Markdown, CSV, and what psql and mysql print."""

    divider: str
    columns: dict[int, Holds]

    def goes_on(self, row: str) -> bool:
        return self.divider.strip(" ") in row.translate(_HEAVY_BARS) or bool(_RULE.search(row))

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        for index, cell in enumerate(_cells(self.divider, row)):
            if index in self.columns and (word := _first_word(row, cell, index)):
                yield from _cell_value(at + word.start(), word[0], self.columns[index])


@dataclass(frozen=True)
class _AlignedTable:
    """Columns that only spaces divide."""

    columns: dict[int, Holds]
    """By where each begins."""

    def goes_on(self, row: str) -> bool:
        return "  " in row.strip() or bool(_RULE.search(row))

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        for word in _WORD.finditer(row):
            for column, holds in self.columns.items():
                # A line number in the margin may have grown by a digit.
                if word.start() <= column + 1 < word.end():
                    yield from _cell_value(at + word.start(), word[0], holds)


def _cells(divider: str, row: str) -> list[re.Match[str]]:
    """A divider inside quotes, or an escaped one, begins no cell."""
    cells: list[re.Match[str]] = []
    for cell in _CELLS[divider].finditer(row):
        if not cells or cell.start() > cells[-1].end():
            cells.append(cell)
    return cells


def _first_word(row: str, cell: re.Match[str], index: int) -> re.Match[str] | None:
    margin = _GREP_MARGIN.match(row) if index == 0 else None
    return _WORD.search(row, margin.end() if margin else cell.start(), cell.end())


def _cell_value(at: int, word: str, holds: Holds) -> Iterator[Span]:
    if word[0] in "\"'`" and word.endswith(word[0]):
        at, word = at + 1, word[1:-1]
    if is_secret(word[:JUDGED_CHARS], holds, Setting.NEARBY):
        yield Span(at, at + len(word), "value")


def _table_under(line: str) -> Block | None:
    for divider in _CELLS:
        is_list_in_code = (
            divider in ",;" and line.rstrip().endswith((",", ";", ".", ")")) and " " in line
        )
        if is_list_in_code or divider not in line.translate(_HEAVY_BARS):
            continue
        labels = [cell[0] for cell in _cells(divider, line)]
        columns = _secret_columns(labels)
        # With wide gaps inside a cell, the divider belongs to a margin.
        if columns and not any("  " in labels[index].strip() for index in columns):
            return _DividedTable(divider, columns)
    cells = list(_ALIGNED_CELL.finditer(line))
    if len(cells) < 2 or _CODE_SIGN.search(line, cells[1].start()):
        return None
    if columns := _secret_columns([cell[0] for cell in cells]):
        return _AlignedTable({cells[index].start(): holds for index, holds in columns.items()})
    return None


def _secret_columns(cells: list[str]) -> dict[int, Holds]:
    """Empty unless all cells are labels. The first may hold a margin too."""
    if sum(bool(cell.strip()) for cell in cells) < 2 and cells[0].strip():
        return {}  # One line of a list in code.
    columns = {}
    for index, cell in enumerate(cells):
        label = _LABEL.fullmatch(re.split(r"[:+]|\d-", cell)[-1] if index == 0 else cell)
        if label and not looks_random(label[1].replace(" ", "_")):
            if holds := what_it_holds(label[1]):
                columns[index] = holds
        elif index and cell.strip():
            return {}
    return columns


# Indented blocks.

_OPENS_SCALAR = re.compile(r"""["']?:[ ]+(?:![a-z]+ )?[|>][-+\d]{0,2}\s*""")
_OPENS_COLLECTION = re.compile(r"""["']?(?::|:? ?=? ?[\[{])\s*""")
_ENTRY = re.compile(r"""\s*(?:- +)?(?:["']?(?P<key>[\w./-]+)["']?(?:: +| += +))?(?=\S)""")
_BASE64 = re.compile(r'"?([A-Za-z0-9+/]{6,}={0,2})(?:",?)?(?!\S)')


@dataclass(frozen=True)
class _Indented:
    """The lines that are indented below a key. With a margin, only the column tells."""

    column: int

    def goes_on(self, row: str) -> bool:
        return self._content(row) is not None

    def _content(self, row: str) -> int | None:
        """Where the indented part begins; None if the line is not indented."""
        # A line number in the margin may have grown by a digit.
        grown = re.search(r"\d[:-]\Z", row[: self.column + 1]) is not None
        column = self.column + 1 if grown else self.column
        indent = row[column : column + 2]
        return column if indent == "- " or not indent.strip() else None


@dataclass(frozen=True)
class _Scalar(_Indented):
    """YAML's `password: |`."""

    holds: Holds

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        column = self._content(row)
        if column is None or not (word := _WORD.search(row, column)):
            return
        value = row[word.start() :].rstrip()
        start = at + word.start()
        if at + len(row) == len(reader.text):
            yield Undecided(start)
        setting = (
            Setting.DATA if self.holds is Holds.PASSWORD and " " not in value else Setting.QUOTED
        )
        if is_secret(value[:JUDGED_CHARS], self.holds, setting):
            yield Span(start, start + len(value), "value")


@dataclass(frozen=True)
class _Collection(_Indented):
    """A list or a map under a secret's name, such as `api_keys:`."""

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        column = self._content(row)
        if column is None or not (entry := _ENTRY.match(row, column)):
            return
        if not _is_about_a_secret(entry["key"] or ""):
            yield from reader.value(at + entry.end(), Holds.PERHAPS, Setting.NEARBY)


@dataclass(frozen=True)
class _SecretData(_Indented):
    """A Secret's `data`. Its `kind` may come later, so the values must show what they are."""

    def values(self, reader: Reader, at: int, row: str) -> Iterator[Finding]:
        column = self._content(row)
        if column is None or not (entry := _ENTRY.match(row, column)) or not entry["key"]:
            return
        is_child = row[column : entry.start("key")] in ("  ", '  "', '    "')
        if (
            not is_child
            or entry["key"] == "value"
            or not (value := _BASE64.match(row, entry.end()))
        ):
            return
        # The `data` of most JSON is an API's answer, whose ids look random too.
        is_yaml = not value[0].startswith('"') and not _is_about_a_secret(entry["key"])
        is_random = value[1].lower() != value[1] and looks_random(value[1])
        if _is_encoded_text(value[1]) or (is_yaml and is_random):
            yield Span(at + value.start(1), at + value.end(1), "value")


def _is_about_a_secret(key: str) -> bool:
    return not ABOUT_A_SECRET.isdisjoint(words_of(key)[-1:])


def _is_encoded_text(value: str) -> bool:
    try:
        decoded = base64.b64decode(value, validate=True)
    except binascii.Error:
        return False
    return re.fullmatch(rb"[\t\n\r -~]+", decoded) is not None


def _indented_under(line: str, start: int, name: Name) -> Block | None:
    column = name.start - start
    if line[:column].endswith(('"', "'")):
        column -= 1
    if _OPENS_SCALAR.fullmatch(line, name.end - start):
        return _Scalar(column, name.holds)
    is_plural = name.text.lower().endswith("s")
    if is_plural and _OPENS_COLLECTION.fullmatch(line, name.end - start):
        return _Collection(column)
    return None


# Going through the lines.


@dataclass(frozen=True)
class _Heading:
    """A whole line, with its line break, and the block that it opens."""

    start: int
    end: int
    block: Block


def find_in_blocks(
    reader: Reader, names: Sequence[Name], first_rows_only: bool
) -> Iterator[Finding]:
    """`first_rows_only` keeps to the usual context, for a view whose headings are not kept."""
    for heading, at, row in _rows(reader.text, names):
        limit = heading.start + MAX_HEADING_CHARS if first_rows_only else len(reader.text)
        if at <= limit and not row.startswith(CUT):
            yield from (
                each for each in heading.block.values(reader, at, row) if each.start <= limit
            )


def open_headings(text: str) -> list[tuple[int, int]]:
    """The start and end of the heading of each block that the last line may belong to."""
    last_line = text.rfind("\n") + 1
    if not last_line:
        return []
    rows = _rows(text, list(find_names(text)))
    return sorted({(each.start, each.end) for each, at, _ in rows if at == last_line})


def _rows(text: str, names: Sequence[Name]) -> Iterator[tuple[_Heading, int, str]]:
    """Each row of each block, and where it begins. A heading ends the last block of its kind."""
    next_of_kind: dict[type, int] = {}
    for heading in sorted(_headings(text, names), key=lambda each: -each.start):
        stop = next_of_kind.get(type(heading.block), len(text))
        next_of_kind[type(heading.block)] = heading.start
        at = heading.end
        while at <= stop:
            row, line_break, _ = text[at : at + MAX_ROW_CHARS].partition("\n")
            if len(row) == MAX_ROW_CHARS:
                # The rest of a word that is cut here is still part of its value.
                rest = _WORD.match(text, at + MAX_ROW_CHARS)
                row += rest[0] if rest else ""
            yield heading, at, row
            if not line_break or not (row.startswith(CUT) or heading.block.goes_on(row)):
                break
            at += len(row) + 1


def _headings(text: str, names: Sequence[Name]) -> Iterator[_Heading]:
    tried = -1
    for name in names:
        if not (bounds := _line_around(text, name.start)):
            continue
        start, end = bounds
        line = text[start : end - 1]
        if block := _indented_under(line, start, name):
            yield _Heading(start, end, block)
        if start != tried and (block := _table_under(line)):
            yield _Heading(start, end, block)
        tried = start
    for at, _ in places(SIGN, text):
        if bounds := _line_around(text, at):
            column = at - bounds[0]
            if text.endswith('"', 0, at):
                column -= 1
            kind = _SecretData if text.startswith("data", at) else _Collection
            yield _Heading(*bounds, kind(column))


def _line_around(text: str, at: int) -> tuple[int, int] | None:
    """None if the line is unfinished, cut, or too long for a heading."""
    earliest = max(at - MAX_HEADING_CHARS, 0)
    start = text.rfind("\n", earliest, at) + 1
    end = text.find("\n", at, start + MAX_HEADING_CHARS) + 1
    if not end or start < earliest or text.startswith(CUT, start):
        return None
    return start, end
