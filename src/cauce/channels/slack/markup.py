"""Markdown as Slack takes it. No I/O."""

import html
import re
from functools import lru_cache

from cauce.channels.utf16 import utf16_length
from cauce.core.channel import Post
from cauce.core.wire import Json
from cauce.output.dialect import JOINER, Dialect, Rewriter
from cauce.output.fences import after_line, open_fence, unescaped

MAX_CHARS = 12_000
MAX_BLOCKS = 50
_HELD_CHARS = 300
"""The most of a line that a stream holds back while a mark waits for its partner."""

_ENTITY = re.compile(r"&(?=#?\w+;)")
_BROADCAST = re.compile(r"@(?=channel|here|everyone)|!(?=\[)")
_MENTION = re.compile(r"<(?=[@#]\w|!(?:channel|everyone|group|here|subteam))", re.IGNORECASE)
# A heading, a rule, or the line under a table's head.
_OWN_BLOCK = re.compile(r" {0,3}(?:#{1,6} .*|[-=*_|:][-=*_|: ]{2,})")
# Slack's "standard Markdown". These signs are safe between spaces, and `_` inside a word.
_SPECIAL = re.compile(
    r"[\\`] | (?<!\ )\*|\*(?!\ ) | (?<![^\W_])_|_(?![^\W_]) | (?<!\ )~|~(?=~) | (?<=\])\(",
    re.VERBOSE,
)
_UNFINISHED_LINES = re.compile(
    r"""(?m)^(?:
        (?:(?!\n)[\W\d_]){0,40}             # Perhaps a list's marker, a rule or a fence.
      | [ >]*```.*                          # A fence's language.
      | [ ]*\|.*                            # A row.
      | (?<!\|\n)[ ]*\|.*\n[-|: ]*          # A header with no rule yet.
    )\Z""",
    re.VERBOSE,
)
_MAY_BECOME_MARKUP = re.compile(
    r"""(?<![A-Za-z0-9\\])\\[*_~`(](?!\ )  # A mark that has no partner yet.
    | (?:&lt;|<)?\bh(?:t{0,2}|ttps?:?/?|ttps?://\S*+)\Z | &lt;(?:http|\Z)  # An address.
    | \[[^\[\]]*+(?:\](?:\\\(.*)?)?\Z      # A link.
    | \\.\Z""",
    re.VERBOSE,
)


@lru_cache(maxsize=16)
def render(text: str) -> str:
    return _rewrite(text)


def settled(draft: str) -> str:
    """As much of its rendering as more text will nearly always leave as it is, for a stream."""
    finished = _UNFINISHED_LINES.sub("", draft, count=1).rstrip("*_~")
    text = render(finished)
    if open_fence(finished):
        return text.rpartition("\n")[0]
    if finished.endswith("\n"):
        return text
    unpaired = _MAY_BECOME_MARKUP.search(text, max(text.rfind("\n") + 1, len(text) - _HELD_CHARS))
    return text[: unpaired.start()] if unpaired else text


def fits(text: str) -> bool:
    if len(text) > MAX_CHARS or not _rewrite.is_affordable(text):
        return False
    return utf16_length(render(text)) <= MAX_CHARS and _count_blocks(text) < MAX_BLOCKS


def body(post: Post) -> Json:
    if post.plain:
        return {"blocks": blocks(post), "text": summary(post)}
    return {"markdown_text": render(post.text)}


def blocks(post: Post) -> list[Json]:
    if not post.plain:
        return [{"type": "markdown", "text": render(post.text)}]
    # Slack keeps Markdown as rich text, and lets only rich text replace that.
    words = {"type": "text", "text": unescaped(post.text)}
    section = {"type": "rich_text_section", "elements": [words]}
    return [{"type": "rich_text", "elements": [section]}]


def summary(post: Post) -> str:
    """What a notification shows of a message made of blocks."""
    return html.escape(unescaped(post.text)[:200], quote=False)


def _count_blocks(text: str) -> int:
    """The most that Slack makes of it: one for each heading, rule and table, and one between."""
    count, fence = 1, None
    for line in text.split("\n"):
        fence = after_line(fence, line)
        if fence is None and _OWN_BLOCK.fullmatch(line):
            count += 2
    return count


def _prose(text: str) -> str:
    text = _ENTITY.sub("&amp;", _SPECIAL.sub(r"\\\g<0>", text)).replace("<", "&lt;")
    return _BROADCAST.sub(rf"\g<0>{JOINER}", text)


def _code(text: str) -> str:
    """No switch turns mentions off, and Slack may not agree with cauce on where code ends.

    Markdown decodes no entity in code, so `&lt;` would be shown as such.
    """
    return _MENTION.sub(f"<{JOINER}", text)


_rewrite = Rewriter(Dialect(_prose, _code, has_tables=True))
