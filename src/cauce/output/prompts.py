"""A request for a person's word, as Markdown. What is to be allowed is shown whole."""

import re
import unicodedata
from collections.abc import Iterator

from cauce.core.events import ApprovalRequest, Question
from cauce.output.fences import code_block, code_span, literal
from cauce.output.scanner import MASK, Scanner, Span, masked

YES, ALWAYS, NO = "yes", "always", "no"

_INERT = re.compile(r"[\w+/=.:@%^,!#~-]+")
_WORD = re.compile(r"(?:[^\s`;|$]|\$(?![({]))+")
_SHELL_QUOTES = re.compile(r"""\\.|'([^']*+)'|"((?:[^"\\]|\\.)*+)\"""")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/]+=+")
_UNUSUAL = re.compile(r"[^\t\n -~]")


def approval_text(request: ApprovalRequest, scanner: Scanner | None) -> str:
    detail = _visible(request.detail)
    spans = sorted(_single_values(detail, scanner, request.language == "sh")) if scanner else []
    lines = [f"**{literal(request.title)}**", code_block(masked(detail, spans), request.language)]
    lines += ["Secret values are masked here; the real ones will be used."] * (
        bool(spans) or MASK in detail
    )
    scope = ", ".join(code_span(_visible(each).replace("\n", "\\n")) for each in request.scopes)
    always = f", **{ALWAYS}** (for this conversation: {scanner.mask(scope) if scanner else scope})"
    return "\n\n".join([*lines, f"Answer **{YES}**{always * bool(scope)} or **{NO}**."])


def question_text(question: Question) -> str:
    options = [
        f"{number}. **{literal(option.label)}**: {literal(option.description)}".removesuffix(": ")
        for number, option in enumerate(question.options, 1)
    ]
    how = f"Answer with {'numbers' if question.multiple else 'a number'}, or in your own words."
    return "\n\n".join([literal(question.text), "\n".join(options), how])


def _visible(text: str) -> str:
    """Characters that print as nothing, or reorder their neighbours, are spelt out."""

    def spell(found: re.Match[str]) -> str:
        hidden = unicodedata.category(found[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return ascii(found[0])[1:-1] if hidden else found[0]

    return _UNUSUAL.sub(spell, text)


def _single_values(text: str, scanner: Scanner, shell: bool) -> Iterator[Span]:
    """The model writes the text, and could dress a command as a secret to have it hidden."""
    quoted = {
        found.span(found.lastindex) for found in _SHELL_QUOTES.finditer(text) if found.lastindex
    }
    for span in scanner.as_written(text):
        value, before = text[span.start : span.end], text[max(span.start - 60, 0) : span.start]
        if span.kind == "configured":
            yield span
        elif span.kind == "key":
            lines = _KEY_LINE.finditer(text, span.start, span.end)
            yield from (Span(*line.span(), "key") for line in lines if not _may_be_path(line[0]))
        elif shell and span.kind == "value" and before.endswith("`"):
            continue
        elif not _INERT.fullmatch(value):
            if _WORD.fullmatch(value) and (not shell or span[:2] in quoted):
                yield span
        elif (
            span.kind != "value"
            or not before[-1:].isspace()
            or not (
                re.search(r"\w=\S*\s+$", before)
                or ("/" in value and "bearer" not in before.lower())
            )
        ):
            yield span


def _may_be_path(word: str) -> bool:
    if word.endswith("="):
        return False
    return (
        word.islower()
        or ("/" in word and len(word) < 60)
        or (word[0] == "/" and word.count("/") > 3)
    )
