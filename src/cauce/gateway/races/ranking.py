"""Which attempt to recommend, and why. It knows only what cauce has measured, and does no I/O.

An attempt is out if it did not finish, changed nothing, failed its check, or changed the tests and
does not pass the original ones. Of the rest, each row of `_CRITERIA` in turn keeps the best.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cauce.core.events import Usage
from cauce.core.race import ORIGINAL, Attempt
from cauce.core.race_steps import TestChange


class Recommendation(NamedTuple):
    """An attempt's number, or None; and the reason, as the end of a sentence."""

    number: int | None
    reason: str


class _Criterion(NamedTuple):
    """The lowest score is the best. It decides nothing if any score is unknown."""

    score: Callable[[Attempt, Sequence[Attempt]], float | None]
    reason: str


def known_cost(spent: Usage) -> float | None:
    """An agent that reports no usage at all has not worked for free."""
    is_reported = spent.input or spent.output or spent.cost_usd
    return spent.cost_usd if is_reported and not spent.unpriced else None


def recommend(attempts: Sequence[Attempt]) -> Recommendation:
    left = [each for each in attempts if each.has_finished]
    if not left:
        return Recommendation(None, "no attempt finished")
    if not (left := [each for each in left if each.has_changes]):
        return Recommendation(None, "no attempt that finished changed a file")
    if not (left := [each for each in left if each.check != "failed"]):
        return Recommendation(None, "no attempt with changes passed its check")
    reason = "each other one failed its check, changed nothing or did not finish"
    if in_doubt := [str(each.number) for each in left if _may_have_weakened(each)]:
        reason = f"{' and '.join(in_doubt)} changed the tests without passing the original ones"
    if not (left := [each for each in left if not _may_have_weakened(each)]):
        return Recommendation(
            None,
            "each one that might be has changed the tests, and has not passed the original ones. "
            "That is right only if the task was to change what they test",
        )
    for criterion in _CRITERIA:
        scores = [criterion.score(each, attempts) for each in left]
        known = [score for score in scores if score is not None]
        if len(known) == len(left) and len(set(known)) > 1:
            left = [each for each, score in zip(left, known, strict=True) if score == min(known)]
            reason = criterion.reason
    if len(left) > 1:
        reason = "nothing that was measured sets the best ones apart, and it was named first"
    return Recommendation(left[0].number, reason)


def _may_have_weakened(attempt: Attempt) -> bool:
    if attempt.check == "none" or attempt.tests is TestChange.NONE:
        return False
    result = attempt.against.get(ORIGINAL)
    if attempt.tests is TestChange.NEW_FILES:
        return result == "failed"
    return result != "passed"


def _failures_against_others(attempt: Attempt, attempts: Sequence[Attempt]) -> int:
    """Tests that their own author fails prove nothing."""
    sound = [each.number for each in attempts if each.check == "passed"]
    return sum(attempt.against.get(number) == "failed" for number in sound)


def _size(attempt: Attempt) -> int:
    return attempt.measures.outside_tests if attempt.measures else 0


_CRITERIA = (
    _Criterion(lambda each, _: each.check != "passed", "the next best was not checked"),
    _Criterion(_failures_against_others, "its code does best against the others' tests"),
    _Criterion(lambda each, _: not _size(each), "it changes the code, and not only the tests"),
    _Criterion(lambda each, _: bool(each.warnings), "it leaves no file that a merge would lack"),
    _Criterion(
        lambda each, _: max(each.tests, TestChange.NEW_FILES),
        "it does least to the tests that were there",
    ),
    _Criterion(lambda each, _: _size(each), "its change outside the tests is the smallest"),
    _Criterion(lambda each, _: known_cost(each.spent), "it did as well as any, and cost least"),
    _Criterion(lambda each, _: each.seconds, "it did as well as any, and was the quickest"),
)
