"""Markdown as Slack takes it, and its own markup as text. No I/O."""

import html
import re
from functools import lru_cache

from cauce.core.channel import Post
from cauce.core.wire import Json
from cauce.output.dialect import JOINER, rewrite

MAX_CHARS = 12_000
_SECTION_CHARS = 3000

_ENTITY = re.compile(r"&(?=#?\w+;)")
_BROADCAST = re.compile(r"@(?=channel|here|everyone)|!(?=\[)")
_TOKEN = re.compile(r"<(?=[!@#])")


@lru_cache(maxsize=16)
def render(text: str) -> str:
    """A longer text nearly always renders as an extension of a shorter, as a stream needs."""
    return rewrite(text, _prose, _code, tables=True)


def fits(text: str) -> bool:
    return len(text) <= MAX_CHARS and len(render(text).encode("utf-16-le")) <= 2 * MAX_CHARS


def body(post: Post) -> Json:
    return (
        {"blocks": blocks(post), "text": summary(post)}
        if post.plain
        else {"markdown_text": render(post.text)}
    )


def blocks(post: Post) -> list[Json]:
    if not post.plain:
        return [{"type": "markdown", "text": render(post.text)}]
    pieces = (
        post.text[at : at + _SECTION_CHARS] for at in range(0, len(post.text), _SECTION_CHARS)
    )
    return [{"type": "section", "text": {"type": "plain_text", "text": piece}} for piece in pieces]


def summary(post: Post) -> str:
    """What a notification shows of a message made of blocks."""
    return html.escape(post.text[:200], quote=False)


def read(text: str, bot_id: str) -> str:
    text = re.sub(rf"^<@{re.escape(bot_id)}(\|[^>]*)?>[\s,:]*(?=\S)", "", text)

    def spelt(found: re.Match[str]) -> str:
        target, _, label = found[1].partition("|")
        if target[:1] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:])
        return (
            label
            if label and target.endswith(label)
            else f"{label} ({target})"
            if label
            else target
        )

    text = re.sub(r"<([^<>]+)>", spelt, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _prose(text: str) -> str:
    text = _ENTITY.sub("&amp;", text).replace("\\<", "<").replace("<", "&lt;")
    return _BROADCAST.sub(rf"\g<0>{JOINER}", text)


def _code(text: str) -> str:
    """No switch turns mentions off, and Slack may not agree with cauce on where code ends."""
    return _TOKEN.sub("&lt;", text)
