"""The one reading of Markdown that every renderer starts from. It drops nothing.

What CommonMark would swallow stays text: raw HTML, entities, link definitions, links that are not
safe to follow, and the cells beyond a table's width. An image becomes a link, so nothing loads.

The parser's time grows with the square of the length on some texts, so its work is metered.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_MAX_NESTING = 24
_PROSE = re.compile(r"[^\W\d_][^\0\r\n\\`*_\[\]<~]*+(?<!\s)")
_SAFE_LINK = re.compile(r"(?:https?://|mailto:)[^\s/]", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{0,40}")
_LINE_BREAK = re.compile(r"\r\n?|\n")

# What each kind of work costs, with rendering it. A unit is roughly a microsecond.
_BLOCK_COST = 45
_CELL_COST = 25
_INLINE_COST = 11
_LOOK_AHEAD_COST = 6
_LINE_COST = 2
_CHARS_PER_UNIT = 8
MAX_COST_PER_CHAR = 150
"""Well above what sound Markdown needs, however dense. Only work that is repeated exceeds it."""


class TooCostly(Exception):
    """A `Meter` has run out."""


class Meter:
    """Counts the parser's work on one text, and stops the parser at a limit."""

    def __init__(self, limit: int) -> None:
        self.spent = 0
        self._limit = limit

    def charge(self, cost: int) -> None:
        self.spent += cost
        if self.spent > self._limit:
            raise TooCostly


def _charge(state: StateBlock | StateInline, cost: int) -> None:
    meter: Meter = state.env["meter"]
    meter.charge(cost)


def _meter_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A rule that never matches. The parser tries it first on each line that it looks at."""
    length = state.eMarks[start] - state.bMarks[start]
    _charge(state, (_LOOK_AHEAD_COST if silent else _BLOCK_COST) + length // _CHARS_PER_UNIT)
    return False


def _meter_inline(state: StateInline, silent: bool) -> bool:
    _charge(state, _INLINE_COST)
    return False


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table, unless a row is wider than its header."""
    if not table(state, start, end, True):
        return False
    columns, line = _width(state, start), start + 2
    # Each row of a table that was refused may be tried as a header. The same row refuses those.
    wide_rows: dict[tuple[int, int], range] = state.env.setdefault("wide_rows", {})
    if line in wide_rows.get((columns, state.level), ()):
        return False
    while line < end and not state.isEmpty(line):
        if _width(state, line) > columns:
            wide_rows[columns, state.level] = range(start, line + 1)
            return False
        line += 1
    if not silent:
        _charge(state, _CELL_COST * columns * (line - start - 1))  # Short rows are filled up.
    return table(state, start, end, silent)


def _width(state: StateBlock, line: int) -> int:
    row = getLine(state, line).strip()
    _charge(state, _LINE_COST + len(row) // 2)
    cells = escapedSplit(row)
    return len(cells) - [cells[0], cells[-1]].count("")


class _Parser(MarkdownIt):
    """markdown-it, which here makes a link only of an address that is safe to follow."""

    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


def _build_parser() -> _Parser:
    parser = _Parser("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    parser.enable(["table", "strikethrough"]).disable(["reference", "entity"])
    block_rules, inline_rules = parser.block.ruler, parser.inline.ruler
    block_rules.at("table", _whole_table, {"alt": ["paragraph"]})
    block_rules.before("table", "meter", _meter_block, {"alt": ["paragraph", "blockquote", "list"]})
    inline_rules.before("text", "meter", _meter_inline)
    return parser


_parser = _build_parser()


def parse(text: str) -> list[Token]:
    """At a cost that is linear in the length. What would cost more is read as plain text."""
    try:
        return parse_metered(text, Meter(MAX_COST_PER_CHAR * (len(text) + 1)))
    except TooCostly:
        return _as_plain_text(text)


def parse_metered(text: str, meter: Meter) -> list[Token]:
    """Raises `TooCostly`."""
    meter.charge(reading_cost(text))
    if _PROSE.fullmatch(text):  # One line of prose needs no parser.
        meter.charge(_INLINE_COST)
        return _paragraph([_text(text)])
    tokens = _parser.parse(text, {"meter": meter})
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return _as_plain_text(text)  # The parser skips what lies deeper.
    for token in tokens:
        if token.children:
            token.children = _inline(token.children, linked=False)
        elif token.type == "fence":
            token.info = token.info.strip()
            if not _LANGUAGE.fullmatch(token.info):
                token.content, token.info = f"{token.info}\n{token.content}", ""
    return tokens


def reading_cost(text: str) -> int:
    """The least that a text costs, before anything is known of its markup."""
    return len(text) // _CHARS_PER_UNIT + _LINE_COST * (text.count("\n") + text.count("\r"))


def _as_plain_text(text: str) -> list[Token]:
    line_break, children = Token("hardbreak", "br", 0), []
    for line in _LINE_BREAK.split(text.strip().replace("\0", "\ufffd")):
        children += [line_break, _text(line)] if line else [line_break]
    return _paragraph(children[1:])


def _paragraph(children: list[Token]) -> list[Token]:
    return [
        Token("paragraph_open", "p", 1, block=True),
        Token("inline", "", 0, children=children, block=True),
        Token("paragraph_close", "p", -1, block=True),
    ]


def _inline(tokens: list[Token], linked: bool) -> list[Token]:
    kept: list[Token] = []
    for token in tokens:
        if token.type == "image":
            address = str(token.attrs["src"])
            label = _inline(token.children or [], linked=True) or [_text(address)]
            link = Token("link_open", "a", 1, {"href": address})
            kept += label if linked else [link, *label, Token("link_close", "a", -1)]
        elif token.type == "softbreak":
            kept.append(Token("hardbreak", "br", 0))
        elif token.type == "text_special":
            kept.append(_text(token.content))
        elif token.type != "text" or token.content:
            if token.type == "link_close" and kept[-1].type == "link_open":
                kept.append(_text(str(kept[-1].attrs["href"])))
            linked = token.type == "link_open" or (linked and token.type != "link_close")
            kept.append(token)
    return kept


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)
