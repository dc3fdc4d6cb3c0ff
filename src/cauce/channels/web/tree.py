"""Markdown as a tree of plain values. The page builds elements from it, and parses no markup."""

import re
from typing import Any

from markdown_it.token import Token

from cauce.output.addresses import bare_addresses
from cauce.output.block_renderer import BlockRenderer

MAX_CHARS = 100_000

Node = Any
"""A string, or `[tag, attributes, *children]`.

| Tag | May have |
|---|---|
| `a` | `href`, `title` |
| `ol` | `start` |
| `li` | `checked`, true or false, if it is a task |
| `th`, `td` | `align`: "left", "center" or "right" |
| `pre` | `language` |
"""

_ATTRIBUTES = ("href", "title", "start", "checked", "align")
_CHECKBOX = re.compile(r"\[([ xX])\][ \t]+")


def fits(text: str) -> bool:
    return len(text) <= MAX_CHARS and blocks.is_affordable(text)


def _nodes(tokens: list[Token]) -> list[Node]:
    _take_checkboxes(tokens)
    stack: list[list[Node]] = [[]]
    open_links = 0
    for token in tokens:
        if token.tag == "a":
            open_links += token.nesting
        if token.type == "inline":
            stack[-1] += _nodes(token.children or [])
        elif token.type == "text" and open_links:
            stack[-1].append(token.content)
        elif token.type == "text":
            stack[-1] += _with_links(token.content)
        elif token.type in ("fence", "code_block"):
            stack[-1].append(["pre", {"language": token.info}, token.content.removesuffix("\n")])
        elif token.nesting < 0 and not token.hidden:
            stack.pop()
        elif not token.hidden:
            node: list[Node] = [token.tag, _attributes(token)]
            if token.content:
                node.append(token.content)
            stack[-1].append(node)
            if token.nesting > 0:
                stack.append(node)
    return stack[0]


def _attributes(token: Token) -> dict[str, object]:
    known = token.attrs | token.meta
    return {key: known[key] for key in _ATTRIBUTES if key in known}


def _take_checkboxes(tokens: list[Token]) -> None:
    """Move the `[ ]` or `[x]` that begins a list's item from its words to its `meta`."""
    for item, paragraph, inline in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if item.type != "list_item_open" or paragraph.type != "paragraph_open":
            continue
        # `content` is the source, in which brackets that were escaped make no checkbox.
        if inline.children and (checkbox := _CHECKBOX.match(inline.content)):
            item.meta["checked"] = checkbox[1] != " "
            words = inline.children[0]
            words.content = words.content.removeprefix(checkbox[0].rstrip()).lstrip(" \t")


def _with_links(text: str) -> list[Node]:
    """The text, with a link for each bare address in it."""
    nodes: list[Node] = []
    at = 0
    for start, end in bare_addresses(text):
        address = text[start:end]
        nodes += [text[at:start], ["a", {"href": address}, address]]
        at = end
    nodes.append(text[at:])
    return [node for node in nodes if node]


blocks = BlockRenderer(_nodes)
"""Gives the nodes of each block of a text."""
