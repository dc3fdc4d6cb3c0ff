"""Tells random characters from words and code, by which character follows which.

`Ed25519PrivateKey` and `config.get("key")` are made of pairs that programmers write all the time.
In a generated password, most pairs are odd. This is only ever asked of a value that has a secret's
name or place: it is no rule for finding random text.
"""

import re
from functools import lru_cache
from itertools import pairwise

LEAST_RANDOM_CHARS = 8
_JUDGED_CHARS = 64
_LEAST_ODD_PAIRS = 2.5
_LEAST_ODD_SHARE = 0.3

# The letters that commonly follow each letter. Together these pairs make up 97.5% of those in the
# words of Python's standard library, and under half of all pairs.
_FOLLOWERS = {
    "a": "bcdfgiklmnprstuvwxy",
    "b": "aceijloprsuy",
    "c": "acehiklmorstuy",
    "d": "abcdefgilnorstuy",
    "e": "abcdefgiklmnopqrstuvwxy",
    "f": "adefilorstuy",
    "g": "aeghilnorsu",
    "h": "aeiortu",
    "i": "abcdefglmnoprstvxz",
    "j": "eu",
    "k": "aeilsw",
    "l": "abcdefilnopstuy",
    "m": "abdeilmopstu",
    "n": "acdefgiklmnopstuvy",
    "o": "abcdfgiklmnoprstuvwx",
    "p": "acdehiloprstuy",
    "q": "u",
    "r": "abcdefgiklmnoprstuvwy",
    "s": "acdefghiklmnoprstuwy",
    "t": "abcdefhiklmnoprstuwy",
    "u": "abcdefgilmnoprst",
    "v": "aeio",
    "w": "adehinors",
    "x": "aceipt",
    "y": "eimnpst",
    "z": "ei",
}
_JOINERS = "_-./"
_AFTER_A_NAME = "()[]<>},;:='\""
_BEFORE_A_NAME = "([{<,:=$'\""
_PUNCTUATION_IN_CODE = re.compile(
    r"""\(\)|\[\]|\{\}|[)\]>}][)\]>},;.:]|[)\]][\[(]|[(\[{,=:]['"]|['"][)\]},;:]|\$[({]|\([\[{]"""
    r"|[?!]\.|->|=>|[.~:]/|/\.|[.(\[]_|_[.(]"
)
# What looks like a word in camelCase, when it follows a small letter or a digit.
_CAPITALISED = re.compile(r"[A-Z][a-z]{2}")
_PLAIN_WORD = re.compile(r"([A-Za-z][a-z]{0,14}(?:['’][a-z]{1,2})?)[.,!?]?")
_LONG_WORD = re.compile(r"[A-Z][a-z]{4,}|[a-z]{5,}")
_SYMBOL = re.compile(r"[^\w./-]")


def looks_random(text: str) -> bool:
    """Whether a text has too many odd pairs of characters to be words or code."""
    text = text[:_JUDGED_CHARS]
    if len(text) < LEAST_RANDOM_CHARS or _is_mostly_words(text):
        return False
    return odd_pairs(text) >= max(_LEAST_ODD_PAIRS, _LEAST_ODD_SHARE * (len(text) - 1))


@lru_cache(maxsize=4096)
def is_plain_word(word: str) -> bool:
    """A word of a sentence, with the punctuation that ends a clause."""
    found = _PLAIN_WORD.fullmatch(word)
    return found is not None and not looks_random(found[1]) and not looks_random(word)


def _is_mostly_words(text: str) -> bool:
    """`JWTPayload` is a name, though its abbreviation is all odd pairs."""
    words = [word for word in _LONG_WORD.findall(text) if not odd_pairs(word)]
    return 2 * sum(map(len, words)) >= len(text) and not _SYMBOL.search(text)


def is_readable(text: str) -> bool:
    """Whether even a short text is plainly a word or a name. Stricter than not looking random."""
    text = text[:_JUDGED_CHARS]
    return odd_pairs(text) <= 0.2 * len(text)


def odd_pairs(text: str) -> float:
    """How many neighbouring characters are odd together. Some pairs count as a fraction."""
    mixed_case = not text.isupper() and not text.islower()
    total = 0.0
    for at, (one, other) in enumerate(pairwise(text)):
        if not (one.isascii() and other.isascii()):
            continue
        if one.isalnum() and other.isalnum():
            opens_word = _CAPITALISED.match(text, at + 1) is not None
            total += _oddness_in_word(one, other, opens_word, mixed_case)
        else:
            total += _oddness_at_symbol(one, other)
    return total


def _oddness_in_word(one: str, other: str, opens_word: bool, mixed_case: bool) -> float:
    if opens_word:
        return 0.5
    if one.isdigit() and other.isdigit():
        return 0.25
    if one.isdigit() or other.isdigit() or (one.islower() and other.isupper()):
        return 1
    if one != other and other.lower() not in _FOLLOWERS[one.lower()]:
        return 1
    if mixed_case and other.isupper():
        return 0.4
    return 0


def _oddness_at_symbol(one: str, other: str) -> float:
    if one.isalnum():
        usual = _AFTER_A_NAME
        symbol = other
    elif other.isalnum():
        usual = _BEFORE_A_NAME
        symbol = one
    else:
        return 0 if one == other or _PUNCTUATION_IN_CODE.match(one + other) else 1
    if symbol in _JOINERS:
        return 0.15
    return 0.4 if symbol in usual else 1
