"""Where to cut a text that does not fit in one message.

The platform's own `fits` decides, on the text as it will be sent: with the code block that the
last cut interrupted opened again, and the one that this cut interrupts closed.
"""

from collections.abc import Callable

from cauce.core.channel import Cleared
from cauce.output.fences import after_line, closing

Fits = Callable[[Cleared], bool]

_FIRST_TRY = 2048
_LIKELY_TO_FIT = 32_000


def framed(opener: str, piece: str) -> Cleared:
    text = (opener + piece).lstrip("\n").rstrip()
    return Cleared(text + closing(text))


def cut(text: str, start: int, opener: str, fits: Fits) -> int:
    """The end of the message that begins at `start`. Costs the same however much text follows."""

    def fits_to(end: int) -> bool:
        return fits(framed(opener, text[start:end]))

    if len(text) - start <= _LIKELY_TO_FIT and fits_to(len(text)):
        return len(text)
    good, reach = start, _FIRST_TRY
    while fits_to(bad := min(start + reach, len(text))):
        if bad == len(text):
            return bad
        good, reach = bad, reach * 2
    while bad - good > 1 + (good - start) // 64:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits_to(middle) else (good, middle)
    # A shorter text can render longer, as when a cut leaves markup unpaired.
    while good > start + 1:
        end = start + seam(opener, text[start:good], text[good])
        if fits_to(end):
            return end
        good = start + (end - start) * 7 // 8
    return start + 1


def seam(opener: str, piece: str, following: str) -> int:
    """The best place to end in the second half of `piece`: a paragraph, a line or a word."""
    paragraph = line_end = at = 0
    fence = after_line(None, opener.rstrip("\n"))
    for line in piece.split("\n")[:-1]:
        at += len(line) + 1
        before, fence = fence, after_line(fence, line)
        if fence is None and not line.strip():
            paragraph = at
        if before or not fence:  # Never between a fence and its first line.
            line_end = at
    half = len(piece) // 2
    for end in (paragraph, line_end):
        if end > half:
            return end
    # A space can carry a combining mark, so words too are found among graphemes.
    import regex

    starts = [each.start() for each in regex.finditer(r"\X", piece + following)]
    words = (end for end in reversed(starts) if end > half and piece[end - 1] in " \t")
    return next(words, starts[-1] or len(piece))
