"""Small additions to a YAML or JSON text. Every other character stays where it is.

The parser's marks say where each node and token stands. An anchor can make one edit show in two
places, so whoever edits must read the result before trusting it.
"""

import re
from typing import Any

from ruamel.yaml import YAML, tokens
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from cauce.config.conform import plain_key
from cauce.config.yaml_writing import as_json, inline, item_lines
from cauce.core.errors import CauceError, KeyPath, spell_path

_NEWLINE = re.compile(r"\r\n|\r|\n")


class CannotEdit(CauceError):
    """The file cannot be changed safely. The message gives the reason."""


class YamlText:
    """A text while it is edited. As in the config, one value may stand for a list of one."""

    def __init__(self, text: str) -> None:
        found = _NEWLINE.search(text)
        self._newline = found[0] if found else "\n"
        self._is_json = text.lstrip().startswith("{")
        self._read(text)

    def words_at(self, path: KeyPath) -> list[str] | None:
        """The items of the list of words that is written there. None if there is no such list."""
        node = self._find(path)
        return [item.value for item in node.value] if isinstance(node, SequenceNode) else None

    def append(self, path: KeyPath, item: Any) -> None:
        """Add to the end of a list."""
        node = self._find(path)
        if isinstance(node, MappingNode):
            self._make_a_list(node)
            node = self._find(path)
        if not isinstance(node, SequenceNode):
            raise CannotEdit(f"`{spell_path(path)}` is not written out as a list")
        if node.flow_style:
            self._add_in_brackets(node, item)
        else:
            dash = self._token_from(node.start_mark.index, tokens.BlockEntryToken)
            self._add_lines(node, dash.start_mark.column, item_lines(item))

    def put(self, path: KeyPath, key: str, words: list[str]) -> None:
        """Add a key to a mapping, or replace the single value that it has."""
        node = self._find(path)
        if not isinstance(node, MappingNode):
            raise CannotEdit(f"`{spell_path(path)}` is not written out as keys")
        if entry := _entry_of(node, key):
            colon = self._token_from(entry[0].end_mark.index, tokens.ValueToken)
            start = end = colon.end_mark.index
            value = self._token_from(start, tokens.Token)
            if isinstance(value, tokens.ScalarToken | tokens.AliasToken):
                end = value.end_mark.index
            self._replace(start, end, f" {self._inline(words)}")
        elif node.flow_style:
            self._add_in_brackets(node, words, f"{self._inline(key)}: ")
        else:
            first_key = self._token_from(node.start_mark.index, tokens.KeyToken)
            self._add_lines(node, first_key.start_mark.column, [f"{key}: {inline(words)}"])

    def _read(self, text: str) -> None:
        self.text = text
        try:
            self._root: Node | None = YAML(typ="safe", pure=True).compose(text)
            self._tokens = list(YAML(typ="safe", pure=True).scan(text))
        except YAMLError:
            raise CannotEdit("the result would not be valid YAML") from None

    def _replace(self, start: int, end: int, new: str) -> None:
        self._read(self.text[:start] + new + self.text[end:])

    def _inline(self, value: Any) -> str:
        return as_json(value) if self._is_json else inline(value)

    def _find(self, path: KeyPath) -> Node | None:
        node = self._root
        for step in path:
            if isinstance(step, str):
                entry = _entry_of(node, step) if isinstance(node, MappingNode) else None
                node = entry[1] if entry else None
            elif isinstance(node, SequenceNode):
                node = node.value[step]
        return node

    def _token_from(self, index: int, kind: type[tokens.Token]) -> tokens.Token:
        for token in self._tokens:
            if token.start_mark.index >= index and isinstance(token, kind):
                return token
        raise CannotEdit("its layout is not one that cauce can edit")

    def _token_before(self, index: int) -> tokens.Token:
        """The last one that is written. The end of a block is a token too, with no text."""
        written = [t for t in self._tokens if t.start_mark.index < min(t.end_mark.index, index)]
        last: tokens.Token = written[-1]
        return last

    def _end_of_line(self, index: int) -> int:
        """Where the next line begins."""
        found = _NEWLINE.search(self.text, index)
        return found.end() if found else len(self.text)

    def _end_of_block(self, node: Node, column: int) -> int:
        """After its last line, and the comments below that are indented past `column`."""
        end = self._end_of_line(self._token_before(node.end_mark.index).end_mark.index - 1)
        while True:
            line = self.text[end : self._end_of_line(end)]
            if not line.lstrip().startswith("#") or line.index("#") <= column:
                return end
            end += len(line)

    def _add_lines(self, node: Node, column: int, lines: list[str]) -> None:
        end = self._end_of_block(node, column)
        new = "".join(" " * column + line + self._newline for line in lines)
        if not self.text[:end].endswith(("\r", "\n")):
            new = self._newline + new
        self._replace(end, end, new)

    def _add_in_brackets(self, node: Node, value: Any, key: str = "") -> None:
        """On a line of its own, if the closing bracket has one."""
        closing = node.end_mark.index - 1
        last = self._token_before(closing)
        end = last.end_mark.index
        if not node.value:
            self._replace(end, end, key + self._inline(value))
            return
        comma = "" if isinstance(last, tokens.FlowEntryToken) else ","
        next_line = self._end_of_line(end)
        if next_line > closing:
            self._replace(end, end, f"{comma} {key}{self._inline(value)}")
            return
        first = node.value[0][0] if isinstance(node, MappingNode) else node.value[0]
        line = " " * first.start_mark.column + key + self._inline(value) + self._newline
        self._replace(end, next_line, comma + self.text[end:next_line] + line)

    def _make_a_list(self, node: MappingNode) -> None:
        """Make a mapping the one item of a list."""
        start = node.start_mark.index
        if node.flow_style:
            end = node.end_mark.index
            self._replace(start, end, f"[{self.text[start:end]}]")
            return
        first_key = self._token_from(start, tokens.KeyToken).start_mark
        end = self._end_of_block(node, first_key.column - 1)
        first, *rest = self.text[first_key.index : end].splitlines(keepends=True)
        indented = [f"  {line}" if line.strip() else line for line in rest]
        self._replace(first_key.index, end, "".join([f"- {first}", *indented]))


def _entry_of(mapping: MappingNode, name: str) -> tuple[Node, Node] | None:
    """The nodes of a key and of its value."""
    for key, value in mapping.value:
        if isinstance(key, ScalarNode) and plain_key(key.value) == name:
            return key, value
    return None
