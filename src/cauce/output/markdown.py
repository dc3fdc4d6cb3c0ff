"""The one reading of Markdown that every renderer starts from. It drops nothing.

What CommonMark would swallow stays text: raw HTML, entities, link definitions, links that are not
safe to follow, and the cells beyond a table's width (`tables`). So do the marks inside words
(`emphasis`) and nearly every backslash (`escapes`). An image becomes a link, so nothing loads.

The parser's time grows with the square of the length on some texts, so its work is metered.
"""

import re
from collections.abc import Callable
from itertools import groupby

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, autolink
from markdown_it.token import Token

from cauce.output.emphasis import paired, read_marks
from cauce.output.escapes import read_escape
from cauce.output.fences import language_of, unescaped
from cauce.output.formulas import read_formula
from cauce.output.numbering import numbered_as_written
from cauce.output.tables import read_table

BlockRule = Callable[[StateBlock, int, int, bool], bool]

_MAX_NESTING = 24
_LINE_OF_PROSE = re.compile(r"[^\W\d_][^\0\r\n]*+(?<!\s)")
_SAFE_LINK = re.compile(r"(?:https?://|mailto:)[^\s/]", re.IGNORECASE)
_FENCE_TITLE = re.compile(r"""\b(?:title|filename|file)=(?:"([^"]+)"|'([^']+)'|([^\s"'}]+))""")
_FENCE_OPTIONS = re.compile(
    r"""(?:,\w+|\s*+(?:\{[\d, -]+\}|showLineNumbers|\w+=(?:"[^"]*"|'[^']*'|[^\s"']+)))*+"""
)
_ONLY_LIKE_A_BLOCK = re.compile(r">(?:[=\d/.&$]|>>|>?[A-Za-z])|\* \* \* \*|~++\^")
"""`>= 3.11`, `>>> 1 + 1`, `>out.txt`, a line of a crontab, and a traceback's `~~~^^^`."""
_INLINE_SIGN = re.compile(r"[\n\\`*_\[<~]")
_LINE_BREAK = re.compile(r"\r\n?|\n")

# What each kind of work costs, with rendering it. A unit is roughly a microsecond.
_BLOCK_COST = 45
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


def _unless_prose(rule: BlockRule) -> BlockRule:
    def guarded_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        is_prose = _ONLY_LIKE_A_BLOCK.match(state.src, state.bMarks[start] + state.tShift[start])
        return not is_prose and rule(state, start, end, silent)

    return guarded_rule


def _web_address(state: StateInline, silent: bool) -> bool:
    """`<https://…>` is a link. `Sam <sam@example.org>` keeps its brackets."""
    return state.src.startswith("<http", state.pos) and autolink(state, silent)


class _Parser(MarkdownIt):
    """markdown-it, which here makes a link only of an address that is safe to follow."""

    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))

    def normalizeLinkText(self, link: str) -> str:
        return link


def _build_parser() -> _Parser:
    parser = _Parser("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    parser.enable("table").disable(["reference", "entity", "escape", "balance_pairs"])
    parser.core.ruler.disable(["inline", "text_join"])  # `_words_of` does their work.
    block_rules, inline_rules = parser.block.ruler, parser.inline.ruler
    block_rules.at("table", read_table, {"alt": ["paragraph"]})
    interrupts = ["paragraph", "blockquote", "list"]
    block_rules.at("blockquote", _unless_prose(rules_block.blockquote), {"alt": interrupts})
    block_rules.at("fence", _unless_prose(rules_block.fence), {"alt": interrupts})
    block_rules.after("fence", "formula", read_formula, {"alt": ["paragraph"]})
    block_rules.at("hr", _unless_prose(rules_block.hr), {"alt": interrupts})
    block_rules.at(
        "list", _unless_prose(rules_block.list_block), {"alt": ["paragraph", "blockquote"]}
    )
    block_rules.before("table", "meter", _meter_block, {"alt": interrupts})
    inline_rules.before("text", "meter", _meter_inline)
    inline_rules.after("text", "backslash", read_escape)
    inline_rules.at("emphasis", read_marks)
    inline_rules.at("autolink", _web_address)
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
    if _LINE_OF_PROSE.fullmatch(text):  # It can only be a paragraph.
        return _paragraph(_words_of(Token("inline", "", 0, content=text), meter))
    tokens = _parser.parse(text, {"meter": meter})
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        return _as_plain_text(text)  # The parser skips what lies deeper.
    kept = []
    for token in numbered_as_written(tokens):
        if token.type == "inline":
            token.children = _words_of(token, meter)
        elif token.type == "fence":
            kept += _take_caption(token)
        kept.append(token)
    return kept


def _words_of(inline: Token, meter: Meter) -> list[Token]:
    """The tokens within a paragraph, a heading or a cell."""
    if not inline.content:
        return []
    if inline.meta.get("is_formula") or not _INLINE_SIGN.search(inline.content):
        meter.charge(_INLINE_COST * (1 + inline.content.count("\n")))
        return _lines_as_text(inline.content)
    tokens = _parser.inline.parse(inline.content, _parser, {"meter": meter}, [])
    return _joined(paired(_inline(tokens, linked=False)))


def _take_caption(fence: Token) -> list[Token]:
    """Leave only a language in the fence's `info`. What else it says goes above the block."""
    info = fence.info.strip()
    fence.info = language_of(info)
    if _FENCE_OPTIONS.fullmatch(info, len(fence.info)):
        if title := _FENCE_TITLE.search(info):
            return _paragraph([_text("".join(title.groups("")))])
        if "=" not in info:  # Or it may be code, such as `export A=1`.
            return []
    if fence.info:
        return _paragraph([_text(info)])
    fence.content = f"{info}\n{fence.content}"  # The code began on the fence's own line.
    return []


def reading_cost(text: str) -> int:
    """The least that a text costs, before anything is known of its markup."""
    return len(text) // _CHARS_PER_UNIT + _LINE_COST * (text.count("\n") + text.count("\r"))


def _as_plain_text(text: str) -> list[Token]:
    return _paragraph(_lines_as_text(text.strip()))


def _lines_as_text(text: str) -> list[Token]:
    line_break, children = Token("hardbreak", "br", 0), []
    for line in _LINE_BREAK.split(unescaped(text).replace("\0", "\ufffd")):
        children += [line_break, _text(line)] if line else [line_break]
    return children[1:]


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
        elif token.type != "text" or token.content:
            if token.type == "link_close" and kept[-1].type == "link_open":
                kept.append(_text(str(kept[-1].attrs["href"])))
            linked = token.type == "link_open" or (linked and token.type != "link_close")
            kept.append(token)
    return kept


def _joined(tokens: list[Token]) -> list[Token]:
    """Each stretch of text as one token, so that whoever escapes it sees all of it."""
    joined: list[Token] = []
    for is_text, group in groupby(tokens, lambda token: token.type == "text"):
        if not is_text:
            joined += group
        elif content := "".join(token.content for token in group):
            joined.append(_text(content))
    return joined


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)
