r"""Where the cells of a table's row end.

GitHub ends a cell at every `|` that is not written `\|`, even in a code span. Models seldom escape
one there, so here a code span keeps its pipes.
"""

import re
from collections.abc import Callable

Span = tuple[int, int]
PairTest = Callable[[str, Span, Span], bool]
"""Whether two runs of backticks, at these places in a row, enclose code."""

_BORDER = re.compile(r"(?<!\\)\|")
_BACKTICKS = re.compile(r"`+")
_CLEAR_OPENER = re.compile(r"""(?<![A-Za-z0-9'"\\])`++\S""")


def cells_of(row: str, columns: int) -> list[str]:
    """The cells of a row in a table of that width. There may be more of them, or fewer."""
    if "`" not in row:
        return cells_as_on_github(row)
    # Two cells may each hold a backtick as a sign of its own, with a true border between them.
    # So doubtful pairs count as code only where the row then fits the table better.
    cells = _split(row, _code_spans(row, _is_clearly_code))
    if len(cells) == columns:
        return cells
    with_doubtful = _split(row, _code_spans(row, _may_be_code))
    if len(cells) > columns or len(with_doubtful) == columns:
        return with_doubtful
    return cells


def cells_of_unfinished(row: str, columns: int) -> list[str]:
    """For a table's last row, which in a draft may end inside a code span."""
    cells = cells_of(row, columns)
    if len(cells) > columns:
        cells = cells_of(row + "`", columns)
        cells[-1] = cells[-1].removesuffix("`")
    return cells


def cells_as_on_github(row: str) -> list[str]:
    return _trimmed([cell.replace("\\|", "|") for cell in _BORDER.split(row)])


def _may_be_code(row: str, opener: Span, closer: Span) -> bool:
    return not row.endswith("\\", 0, opener[0])


def _is_clearly_code(row: str, opener: Span, closer: Span) -> bool:
    """It begins a word, and has no space just inside its backticks."""
    return bool(_CLEAR_OPENER.match(row, opener[0])) and not row[closer[0] - 1].isspace()


def _code_spans(row: str, is_pair: PairTest) -> list[Span]:
    """From the left, each run of backticks is paired with the next one of its length."""
    runs = [run.span() for run in _BACKTICKS.finditer(row)]
    next_alike: dict[Span, Span] = {}
    last_of_length: dict[int, Span] = {}
    for start, end in runs:
        if earlier := last_of_length.get(end - start):
            next_alike[earlier] = start, end
        last_of_length[end - start] = start, end
    spans, free_from = [], 0
    for opener in runs:
        closer = next_alike.get(opener)
        if closer and opener[0] >= free_from and is_pair(row, opener, closer):
            spans.append((opener[0], closer[1]))
            free_from = closer[1]
    return spans


def _split(row: str, code_spans: list[Span]) -> list[str]:
    r"""At each border outside those spans.

    `\|` becomes `|`, except in code that also has a bare `|`, as in `grep 'a\|b' | wc`. Its writer
    was not escaping pipes, so the backslash is part of the code.
    """
    kept_whole = [span for span in code_spans if _BORDER.search(row, *span)]
    cells: list[list[str]] = [[]]
    at = 0
    for start, end in [*kept_whole, (len(row), len(row))]:
        first, *others = (part.replace("\\|", "|") for part in _BORDER.split(row[at:start]))
        cells[-1].append(first)
        cells += [[part] for part in others]
        cells[-1].append(row[start:end])
        at = end
    return _trimmed(["".join(cell) for cell in cells])


def _trimmed(texts: list[str]) -> list[str]:
    if not texts[0]:  # The borders at a row's two ends are optional.
        del texts[0]
    if texts and not texts[-1]:
        del texts[-1]
    return [text.strip() for text in texts]
