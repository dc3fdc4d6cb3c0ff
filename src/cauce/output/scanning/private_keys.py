"""Finds private keys in PEM form, whatever stands before and after each of their lines.

A key is a chain of pieces with short gaps between them: the BEGIN line, runs of base64 and the END
line. Either of the two lines is enough, as `head` and `tail` cut off the other.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cauce.output.scanning.readability import looks_random
from cauce.output.scanning.spans import Finding, Span, Undecided, places

_MAX_GAP_CHARS = 320
_FULL_LINE_CHARS = 60
# Between BEGIN and the body there may be notes, such as `Proc-Type`. Between the body and END
# there may be a short line and a checksum.
_MAX_LINES_BEFORE_BODY = 5
_MAX_LINES_IN_BODY = 3
_MAX_LINES_AFTER_BODY = 3

_EDGE = r"-----? ?(?:BEGIN|END) [A-Z0-9 ]{1,40}-----?"
_PUTTY_EDGE = r"Private-Lines: \d+|Private-MAC:"
_LONG_RUN = "[A-Za-z0-9+/]{16,}={0,2}"
_PADDED_LINE = "[A-Za-z0-9+/]{7,15}==?(?m:$)"
_PIECE = "|".join([_EDGE, _PUTTY_EDGE, _LONG_RUN, _PADDED_LINE])
SIGN = (
    r"----? ?(?:BEGIN|END)|Private-Lines|[A-Za-z0-9+/]{7}(?:[A-Za-z0-9+/]{9}|==?)(?:[\r\n\\\"']|$)"
)
"""In RE2's syntax: what a text must have for this module to find anything in it."""

_EDGE_BEGUN = re.compile(r"(?:-----? ?BEGIN [A-Z0-9 ]{0,40}|Private-Lines: )\Z")
_LINE_END = re.compile(r"""[\r\n"']|\\+[nr]|\Z""")
_NEW_LINE = re.compile(r"\n|\\n")
_SHORT_LINE = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{8,15}(?![A-Za-z0-9+/])")
_LAST_LINE = re.compile(r"\r?\n(?:[^\n]{0,100}?[\s:|-])??([A-Za-z0-9+/]{1,15}={0,2})(?=[\r\n]|\Z)")
_PROSE = re.compile(r"[A-Za-z][a-z]* [a-z]+ [a-z]+[ ,.]")


@dataclass
class _Chain:
    """The pieces so far of what may be a key."""

    start: int
    end: int
    has_begin: bool
    has_body: bool


def find_private_keys(text: str) -> Iterator[Finding]:
    if not any(places(SIGN, text)):
        return
    chain: _Chain | None = None
    for start, end in places(_PIECE, text):
        piece = text[start:end]
        is_edge = piece.startswith(("----", "Private-"))
        if not is_edge and not _is_base64(piece):
            continue
        if chain and not _reaches(chain, text, start, is_edge):
            yield from _cut_off(chain, text)
            chain = None
        if not is_edge:
            if chain and (chain.has_begin or _LINE_END.match(text, end)):
                chain.end, chain.has_body = end, True
            elif _LINE_END.match(text, end):
                chain = _Chain(start, end, has_begin=False, has_body=True)
            continue
        is_private = "PRIVATE KEY" in piece or piece.startswith("Private-")
        is_begin = "BEGIN" in piece or "Lines" in piece
        if chain and is_private and not is_begin:
            if chain.has_body or _has_short_body(text[chain.end : start]):
                yield Span(chain.start, end, "key")
        elif chain:
            yield from _cut_off(chain, text)
        chain = None
        if is_private and is_begin:
            chain = _Chain(start, end, has_begin=True, has_body=False)
    if chain:
        yield from _cut_off(chain, text)
        if _reaches(chain, text, len(text), is_edge=True):
            yield Undecided(chain.start)
    if found := _EDGE_BEGUN.search(text, max(len(text) - 60, 0)):
        yield Undecided(found.start())


def _is_base64(run: str) -> bool:
    """Not a path, a long name or a hash in a margin. A key's line may be mostly `A`, for zeros."""
    if "AAAA" in run:
        return True
    if run.islower() or run.isdigit():
        return False
    return looks_random(run) or (len(run) >= _FULL_LINE_CHARS and "/" not in run)


def _reaches(chain: _Chain, text: str, start: int, is_edge: bool) -> bool:
    """Whether a piece at `start` is near enough to belong to the chain."""
    if start - chain.end > _MAX_GAP_CHARS:
        return False
    gap = text[chain.end : start]
    lines = _NEW_LINE.split(gap)
    prose = _PROSE.search(lines[0] if chain.has_begin else gap)
    if prose and prose[0] not in _margin(text, chain.start):
        return False
    if not chain.has_body:
        most = _MAX_LINES_BEFORE_BODY
    else:
        most = _MAX_LINES_AFTER_BODY if is_edge else _MAX_LINES_IN_BODY
    # In a log of JSON, each line ends twice: once escaped and once in fact.
    return max(gap.count("\n"), gap.count("\\n")) <= most


def _margin(text: str, at: int) -> str:
    return text[max(at - 120, 0) : at].rpartition("\n")[2]


def _has_short_body(gap: str) -> bool:
    return any(looks_random(found[0]) for found in _SHORT_LINE.finditer(gap))


def _cut_off(chain: _Chain, text: str) -> Iterator[Span]:
    """A key with no END line goes as far as its base64 does."""
    if not (chain.has_begin and chain.has_body):
        return
    last = _LAST_LINE.match(text, chain.end)
    if last and (last[1].endswith("=") or not last[1][1:].islower()):
        yield Span(chain.start, last.end(), "key")
    else:
        yield Span(chain.start, chain.end, "key")
