"""Finding words in what was said, in any case and script, and cutting an excerpt around them."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable

from cauce.core.errors import ConfigError

_CHARS_BEFORE = 30
_EXCERPT_CHARS = 100


class Search:
    """The words of one `cauce history search`. A conversation must hold them all."""

    def __init__(self, words: list[str]) -> None:
        self._words = [_folded(_one_line(word)) for word in words if word.strip()]
        if not self._words:
            raise ConfigError("there is nothing to search for. Give a word.")

    def excerpt(self, texts: list[str], mask: Callable[[str], str]) -> str | None:
        """From the text that holds the most words. None unless each word is in some text.

        Only masked text counts, or a match would confirm a guess at a secret.
        """
        # Masking is slow, so it is spent only on texts that may match.
        lines = [_one_line(mask(text)) for text in texts if self._words_in(_one_line(text))]
        found = {line: self._words_in(line) for line in lines}
        if {word for words in found.values() for word in words} != set(self._words):
            return None
        best = max(found, key=lambda line: len(found[line]))
        return _around(found[best][0], best)

    def _words_in(self, line: str) -> list[str]:
        folded = _folded(line)
        return [word for word in self._words if word in folded]


def _one_line(text: str) -> str:
    """An accent can be typed as part of its letter, or after it. This has the first form."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _folded(text: str) -> str:
    # The Turkish capital İ folds to an `i` and a dot of its own.
    return text.casefold().replace("i\N{COMBINING DOT ABOVE}", "i")


def _around(word: str, line: str) -> str:
    # Folding changes lengths, as of `ß` to `ss`, so the place is looked up again in the line.
    folded_at = _folded(line).index(word)
    at = bisect_left(range(len(line)), folded_at, key=lambda end: len(_folded(line[:end])))
    start = max(at - _CHARS_BEFORE, 0)
    end = start + _EXCERPT_CHARS
    excerpt = line[start:end]
    if start > 0:
        excerpt = f"…{excerpt}"
    if end < len(line):
        excerpt = f"{excerpt}…"
    return excerpt
