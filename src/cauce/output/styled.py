"""Markdown as plain text with marked ranges, for a platform that takes no markup."""

from typing import NamedTuple

from markdown_it.token import Token

from cauce.output.block_renderer import BlockRenderer

_STYLES = {
    "strong": "bold",
    "em": "italic",
    "s": "strikethrough",
    "a": "link",
    "blockquote": "quote",
}
_STYLES |= {f"h{level}": "bold" for level in range(1, 7)}


class Mark(NamedTuple):
    """A range of a text, and the style that it is shown in."""

    style: str
    start: int
    end: int
    detail: str = ""
    """A link's address, or a code block's language."""


class Styled(NamedTuple):
    """A text without markup, and the ranges of it that have a style."""

    text: str
    marks: list[Mark]


def render_styled(text: str) -> Styled:
    texts, marks, at = [], [], 0
    for block in styled_blocks(text):
        if block.text:
            texts.append(block.text)
            marks += [
                mark._replace(start=mark.start + at, end=mark.end + at) for mark in block.marks
            ]
            at += len(block.text) + 2
    return Styled("\n\n".join(texts), marks)


@BlockRenderer
def styled_blocks(tokens: list[Token]) -> Styled:
    writer = _Writer()
    for token in tokens:
        writer.take(token)
    return Styled("".join(writer.pieces), writer.marks)


class _Writer:
    """Turns the tokens of one block into text and marks."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.marks: list[Mark] = []
        self._length = 0
        self._gap = ""
        """Line breaks that are owed before any more text."""
        self._open: list[tuple[int, str]] = []
        self._lists: list[int | None] = []
        self._table: list[list[str]] | None = None

    def take(self, token: Token) -> None:
        if self._table is not None or token.type == "table_open":
            return self._tabulate(token)
        match token.type:
            case "inline":
                for child in token.children or []:
                    self.take(child)
            case "text":
                self._write(token.content)
            case "hardbreak":
                self._write("\n" + "   " * len(self._lists))
            case "code_inline":
                self._write(token.content, "code")
            case "fence" | "code_block":
                self._write(token.content.removesuffix("\n") or token.info, "pre", token.info)
            case "hr":
                self._write("———")
            case "bullet_list_open" | "ordered_list_open":
                self._lists.append(int(token.attrs.get("start", 1)) if token.tag == "ol" else None)
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                number = self._lists[-1]
                self._write(
                    "   " * (len(self._lists) - 1) + ("• " if number is None else f"{number}. ")
                )
                self._lists[-1] = None if number is None else number + 1
        if token.tag in _STYLES and token.nesting > 0:
            self._open.append((self._length + len(self._gap), str(token.attrs.get("href", ""))))
        elif token.tag in _STYLES and token.nesting < 0:
            self._mark(_STYLES[token.tag], *self._open.pop())
        if token.block and token.nesting <= 0 and token.type != "inline" and self._length:
            self._gap = "\n" if self._lists else "\n\n"
        return None

    def _write(self, text: str, style: str = "", detail: str = "") -> None:
        if text:
            self.pieces += [self._gap, text]
            self._length += len(self._gap) + len(text)
            self._gap = ""
            if style:
                self._mark(style, self._length - len(text), detail)

    def _mark(self, style: str, start: int, detail: str) -> None:
        if start < self._length:
            self.marks.append(Mark(style, start, self._length, detail))

    def _tabulate(self, token: Token) -> None:
        """In a fixed-width block, as nothing else keeps columns."""
        if self._table is None:
            self._table = []
        rows = self._table
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            cell = _Writer()
            cell.take(token)
            links = "".join(f" ({mark.detail})" for mark in cell.marks if mark.style == "link")
            rows[-1].append("".join(cell.pieces) + links)
        elif token.type == "table_close":
            widths = [min(max(map(len, column)), 30) for column in zip(*rows, strict=True)]
            lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            self._write("\n".join(lines), "pre")
            self._table, self._gap = None, "\n\n"
