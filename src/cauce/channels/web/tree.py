"""Markdown as a tree of plain values. The page builds elements from it, and parses no markup."""

from typing import Any

from markdown_it.token import Token

from cauce.output.block_renderer import BlockRenderer

MAX_CHARS = 100_000

Node = Any
"""A string, or `[tag, attributes, *children]`."""


def fits(text: str) -> bool:
    return len(text) <= MAX_CHARS and blocks.is_affordable(text)


def _nodes(tokens: list[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for token in tokens:
        if token.type == "inline":
            stack[-1] += _nodes(token.children or [])
        elif token.type == "text":
            stack[-1].append(token.content)
        elif token.type in ("fence", "code_block"):
            stack[-1].append(["pre", {"language": token.info}, token.content.removesuffix("\n")])
        elif token.nesting < 0 and not token.hidden:
            stack.pop()
        elif not token.hidden:
            kept = {
                key: token.attrs[key] for key in ("href", "title", "start") if key in token.attrs
            }
            node: list[Node] = [token.tag, kept]
            if token.content:
                node.append(token.content)
            stack[-1].append(node)
            if token.nesting > 0:
                stack.append(node)
    return stack[0]


blocks = BlockRenderer(_nodes)
"""Gives the nodes of each block of a text."""
