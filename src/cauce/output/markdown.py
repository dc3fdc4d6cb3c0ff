"""The one reading of Markdown that every renderer starts from. It drops nothing.

What CommonMark would swallow stays text: raw HTML, entities, link definitions, links that are not
safe to follow, and the cells beyond a table's width. An image becomes a link, so nothing loads.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.token import Token

from cauce.output.fences import after_line

T = TypeVar("T")

_MAX_NESTING = 24
_KEPT_CHARS = 2000
_BLOCK_START = re.compile(r"\n\n(?=[^\W\d]|[#`|]|\*\*\w)")
_PROSE = re.compile(r"[^\W\d_][^\0\r\n\\`*_\[\]<~]*+(?<!\s)")
_SAFE_LINK = re.compile(r"(?:https?://|mailto:)[^\s/]", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{0,40}")


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table, unless a row is wider than its header."""
    if not table(state, start, end, True):
        return False

    def width(line: int) -> int:
        cells = escapedSplit(getLine(state, line).strip())
        return len(cells) - (not cells[0]) - (not cells[-1])

    line = start + 2
    while line < end and not state.isEmpty(line):
        if width(line) > width(start):
            return False
        line += 1
    return table(state, start, end, silent)


class _Reader(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


_reader = _Reader("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
_reader.block.ruler.at("table", _whole_table, {"alt": ["paragraph"]})
_reader.enable(["table", "strikethrough"]).disable(["reference", "entity"])
_plain = _Reader("zero").enable("newline")


def by_block(render: Callable[[str], T]) -> Callable[[str], list[T]]:
    """A renderer that, as a draft grows, does again only its last block."""
    settled, recent = lru_cache(4096)(render), lru_cache(16)(render)

    def render_all(text: str) -> list[T]:
        *earlier, last = _blocks(text)
        done = [(settled if len(each) < _KEPT_CHARS else recent)(each) for each in earlier]
        return [*done, recent(last)]

    return render_all


def is_plain(block: str) -> bool:
    """One line of prose, which needs no parser."""
    return bool(_PROSE.fullmatch(block))


def _blocks(text: str) -> list[str]:
    """Pieces that read the same apart as together."""
    pieces = _BLOCK_START.split(text)
    if "```" not in text and "~~~" not in text:
        return pieces
    blocks: list[list[str]] = []
    fence = None
    for piece in pieces:
        blocks += [] if fence else [[]]
        blocks[-1].append(piece)
        if fence or "```" in piece or "~~~" in piece:
            for line in piece.split("\n"):
                fence = after_line(fence, line)
    return ["\n\n".join(block) for block in blocks]


def parse(text: str) -> list[Token]:
    tokens = _reader.parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        tokens = _plain.parse(text)  # The parser skips what lies deeper.
    for token in tokens:
        if token.children:
            token.children = _inline(token.children, linked=False)
        elif token.type == "fence":
            token.info = token.info.strip()
            if not _LANGUAGE.fullmatch(token.info):
                token.content, token.info = f"{token.info}\n{token.content}", ""
    return tokens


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
