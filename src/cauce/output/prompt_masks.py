"""What a prompt may mask, and what it must spell out.

The model writes the command, and could dress a part of it as a secret to have it hidden. So no
mask here depends on how a shell would read the text: only noise is masked. Words, spaces, quotes
and operators always stay, wherever they stand.
"""

import re
from collections.abc import Iterator

import regex

from cauce.output.scanner import Scanner, Span

_LEAST_NOISE_CHARS = 8
_STRETCH = re.compile(r"[A-Za-z0-9+/=_-]+")
_RUN = re.compile(r"[A-Za-z0-9]+=*")
_PLAIN_WORD = re.compile(r"(?:[A-Z]+|[A-Z]?[a-z]+|[A-Z]?[a-z]{2,}(?:[A-Z][a-z]{2,})+)\d{0,4}=*")
_LOWER_CASE_WORD = re.compile(r"[a-z]+\d*=*")
_TOKEN = re.compile(r"[A-Za-z0-9+/=_.:-]+")

# What prints as nothing or as a space, reorders its neighbours, or is drawn over a sign.
_HIDDEN = (
    r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800--[\t\n ]]"
    r"|(?<![\p{L}\p{M}])\p{M}"
)
# Signs, and a few letters, that pass for a quote, a `#` or an operator.
_LOOKALIKE = r"[\p{P}\p{Sm}\p{Sk}\p{Sc}\p{Lm}\u01c0-\u01c3\ua78b\ua78c\u2758-\u2775--\p{ASCII}]"
_MISLEADING = regex.compile(_HIDDEN, regex.VERSION1)
_MISLEADING_IN_A_COMMAND = regex.compile(f"{_HIDDEN}|{_LOOKALIKE}", regex.VERSION1)


def spelt_out(text: str, is_command: bool) -> str:
    """With each character that could mislead a reader written as its escape."""
    misleading = _MISLEADING_IN_A_COMMAND if is_command else _MISLEADING
    return misleading.sub(lambda found: ascii(found[0])[1:-1], text)


def safe_masks(text: str, scanner: Scanner) -> list[Span]:
    """The parts of the secrets in `text` that can hide no command."""
    masks: list[Span] = []
    for span in scanner.as_written(text):
        if _hides_nothing(text, span):
            masks.append(span)
        elif span.kind != "learnt":
            masks += _noise_in(text, span)
    return sorted(masks)


def _hides_nothing(text: str, span: Span) -> bool:
    value = text[span.start : span.end]
    letters_and_digits = value.isascii() and value.isalnum()
    match span.kind:
        case "configured":  # The owner chose it, not the model.
            return True
        case "token" | "pattern":
            return bool(_TOKEN.fullmatch(value))
        case "learnt" if letters_and_digits and _is_noise(value):
            return True
    # Such as `=hunter2`, which is too short or too like a word to count as noise.
    assigned = text.endswith(("=", "='", '="'), 0, span.start)
    return assigned and letters_and_digits and not value.isalpha()


def _noise_in(text: str, span: Span) -> Iterator[Span]:
    """Base64 is masked across its slashes. The words of a path at either end of it are not."""
    for stretch in _STRETCH.finditer(text, span.start, span.end):
        runs = list(_RUN.finditer(text, stretch.start(), stretch.end()))
        if any(len(run[0]) >= _LEAST_NOISE_CHARS and _is_noise(run[0]) for run in runs):
            hidden = [
                run for run in runs if not _LOWER_CASE_WORD.fullmatch(run[0]) or _is_noise(run[0])
            ]
            yield Span(hidden[0].start(), hidden[-1].end(), span.kind)


def _is_noise(run: str) -> bool:
    return not _PLAIN_WORD.fullmatch(run)
