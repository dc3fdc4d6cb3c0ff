"""Markdown as a tree of plain values. The page builds elements from it, and parses no markup."""

from typing import Any

from markdown_it.token import Token

from cauce.output.markdown import by_block, is_plain, parse

Node = Any
"""A string, or `[tag, attributes, *children]`."""


@by_block
def blocks(block: str) -> list[Node]:
    if is_plain(block):
        return [["p", {}, block]]
    return _nodes(parse(block))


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
            stack[-1].append(node := [token.tag, kept, *filter(None, [token.content])])
            stack += [node] * token.nesting
    return stack[0]
