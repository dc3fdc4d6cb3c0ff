"""Markdown for a platform that reads a dialect of its own: prose and code are escaped apart."""

import re
from collections.abc import Callable

from cauce.output.fences import Fence, after_line

JOINER = "\u2060"
"""Shows as nothing, and keeps a platform from reading the characters around it as one token."""

_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,2}+)(?!`)(.{1,1000}?)(?<!`)\1(?!`)")
_TABLE_RULE = re.compile(r" {0,3}\|?(?: *:?-+:? *\|)+(?: *:?-+:? *)?")


def rewrite(
    text: str, prose: Callable[[str], str], code: Callable[[str], str], tables: bool
) -> str:
    """Every fence becomes three backticks, the only kind that chat apps know.

    Unless the platform has `tables`, each is put in a code block.
    """
    lines, in_table = text.split("\n"), False
    fence: Fence | None = None
    written = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        before, fence = fence, after_line(fence, line)
        if in_table and ("|" not in line or fence):
            written.append("```")
            in_table = False
        if (
            not (tables or in_table or fence or before)
            and "|" in line
            and _TABLE_RULE.fullmatch(following)
        ):
            written.append("```")
            in_table = True
        if (before and fence) or in_table:
            written.append(code(_unfenced(line)))
        elif fence:
            written.append(
                line.replace(fence.marks, "```", 1).replace(fence.info, code(fence.info), 1)
            )
        elif before and before.marks in line and not line.strip(" \t\r>`~"):
            written.append(f"{before.indent}```")
        else:
            written += [f"{before.indent}```"] if before else []
            written.append(_inline(line, prose, code))
    return "\n".join(written + ["```"] * in_table)


def _inline(line: str, prose: Callable[[str], str], code: Callable[[str], str]) -> str:
    pieces, at = [], 0
    for span in _CODE_SPAN.finditer(line):
        pieces += [prose(line[at : span.start()]), code(span[0])]
        at = span.end()
    return _unfenced("".join(pieces) + prose(line[at:]))


def _unfenced(text: str) -> str:
    return re.sub("``(?=`)", f"``{JOINER}", text) if "```" in text else text
