"""The parser's rule for a table.

It differs from GitHub's in two ways. A code span keeps its pipes (`cells`). And a row that is wider
than the header would lose cells, so then the lines are no table.
"""

import re
from itertools import zip_longest

from markdown_it.rules_block import StateBlock

from cauce.output.cells import cells_as_on_github, cells_of, cells_of_unfinished

_RULE = re.compile(r"(?!-[ \t])[-:|][-:| \t]++")
"""The line under the header. One that begins with `- ` is an item of a list."""
_RULE_CELL = re.compile(r"(:?)-++(:?)")
_ALIGNMENTS = {("", ""): "", (":", ""): "left", (":", ":"): "center", ("", ":"): "right"}

# In the units of `markdown.Meter`.
_CELL_COST = 25
_ROW_COST = 2
_BACKTICK_COST = 2


def read_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table's opening token has its source in `meta["lines"]`. A cell's may have an `align`."""
    if start + 2 > end or not (alignments := _alignments(state, start + 1)):
        return False
    columns = len(alignments)
    header = _header(state, start, columns)
    if header is None:
        return False
    outer_type, state.parentType = state.parentType, "table"  # The rule for lists looks at it.
    body = _body(state, start + 2, end, columns)
    state.parentType = outer_type
    if body is None:
        return False
    if not silent:
        _charge(state, _CELL_COST * columns * (1 + len(body)))  # Short rows are filled up.
        _push_table(state, start, header, body, alignments)
    return True


def _alignments(state: StateBlock, line: int) -> list[str]:
    """One for each column. Empty if this is not the line under a header."""
    if not _is_in_block(state, line) or not _RULE.fullmatch(_line(state, line)):
        return []
    alignments = []
    for cell in cells_as_on_github(_charged_row(state, line)):
        if not (found := _RULE_CELL.fullmatch(cell)):
            return []
        alignments.append(_ALIGNMENTS[found[1], found[2]])
    return alignments


def _header(state: StateBlock, line: int, columns: int) -> list[str] | None:
    """None unless the line has a cell for each column."""
    row = _charged_row(state, line)
    if "|" not in row or state.is_code_block(line):
        return None
    cells = cells_of(row, columns)
    if len(cells) != columns:
        cells = cells_as_on_github(row)
    return cells if len(cells) == columns else None


def _body(state: StateBlock, start: int, end: int, columns: int) -> list[list[str]] | None:
    """The cells of each row. None if a row has too many."""
    # Each row of a table that was refused may be tried as a header. The same row refuses those.
    refused: dict[tuple[int, int], range] = state.env.setdefault("refused_rows", {})
    if start in refused.get((columns, state.level), ()):
        return None
    rows = []
    for line in range(start, end):
        if _ends_table(state, line, end):
            break
        if line + 1 == end or state.isEmpty(line + 1):
            cells = cells_of_unfinished(_charged_row(state, line), columns)
        else:
            cells = cells_of(_charged_row(state, line), columns)
        if len(cells) > columns:
            refused[columns, state.level] = range(start, line + 1)
            return None
        rows.append(cells)
    return rows


def _ends_table(state: StateBlock, line: int, end: int) -> bool:
    """What interrupts a quote interrupts a table too."""
    if not _is_in_block(state, line) or not _line(state, line).strip():
        return True
    ruler = state.md.block.ruler
    return any(rule(state, line, end, True) for rule in ruler.getRules("blockquote"))


def _is_in_block(state: StateBlock, line: int) -> bool:
    """Whether it is indented enough for the list's item around it, and too little to be code."""
    return state.sCount[line] >= state.blkIndent and not state.is_code_block(line)


def _push_table(
    state: StateBlock, start: int, header: list[str], body: list[list[str]], alignments: list[str]
) -> None:
    end = start + 2 + len(body)
    table = state.push("table_open", "table", 1)
    table.map = [start, end]
    table.meta["lines"] = [_line(state, line) for line in range(start, end)]
    state.push("thead_open", "thead", 1)
    _push_row(state, "th", header, alignments)
    state.push("thead_close", "thead", -1)
    if body:
        state.push("tbody_open", "tbody", 1)
        for cells in body:
            _push_row(state, "td", cells, alignments)
        state.push("tbody_close", "tbody", -1)
    state.push("table_close", "table", -1)
    state.line = end


def _push_row(state: StateBlock, tag: str, cells: list[str], alignments: list[str]) -> None:
    state.push("tr_open", "tr", 1)
    for cell, alignment in zip_longest(cells, alignments, fillvalue=""):
        opening = state.push(f"{tag}_open", tag, 1)
        if alignment:
            opening.meta["align"] = alignment
            opening.attrs["style"] = f"text-align:{alignment}"  # Where rich looks for it.
        state.push("inline", "", 0).content = cell
        state.push(f"{tag}_close", tag, -1)
    state.push("tr_close", "tr", -1)


def _line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _charged_row(state: StateBlock, line: int) -> str:
    """A line that is about to be cut into cells, with that work paid for."""
    row = _line(state, line).strip()
    _charge(state, _ROW_COST + len(row) // 2 + _BACKTICK_COST * row.count("`"))
    return row


def _charge(state: StateBlock, cost: int) -> None:
    state.env["meter"].charge(cost)
