"""What a room is told of a race, as Markdown. No I/O.

The table has a few short lines for each attempt, since columns do not fit a phone. Whatever a model
or a tool wrote is masked before it is shortened.
"""

import textwrap
from collections.abc import Mapping

from cauce.core.events import Receipt
from cauce.core.race import ORIGINAL, Attempt, Ending, Race
from cauce.core.race_steps import CheckResult, TestChange
from cauce.core.work import Seen
from cauce.gateway.excerpts import Redact
from cauce.gateway.races.ranking import known_cost, recommend
from cauce.output import wording
from cauce.output.fences import code_span, literal

HOW_TO_CHOOSE = "`/diff N` shows an attempt, `/pick N` keeps it, and `/discard` drops them all."
RESTARTED = "⚠ cauce ended in the middle of this race. Nothing was run again."

_ERROR_CHARS = 200
_MARKS: dict[CheckResult, str] = {"passed": "✅", "failed": "❌", "not run": "❔", "none": "❔"}
_CHECKS: dict[CheckResult, str] = {
    "passed": "✅ check passed",
    "failed": "❌ check failed",
    "not run": "❔ not checked",
    "none": "no check",
}
_ENDINGS: dict[Ending, str] = {
    "cancelled": "⏹ stopped",
    "interrupted": "⚠ interrupted",
    "timeout": "⌛ out of time",
    "max_turns": "⚠ out of steps",
    "max_tokens": "⚠ cut off",
}
_TESTS = {
    TestChange.NEW_FILES: "New tests",
    TestChange.LINES_ADDED: "Added lines to existing tests",
    TestChange.ALTERED: "⚠ Changed existing tests, or what runs them",
}


def board(race: Race, doing: Mapping[int, str], limits: str, redact: Redact) -> list[str]:
    """The live message, and a shorter one. `doing` is what each attempt is busy with."""
    heading = f"🏁 **Racing**: {_title(race)}"
    rows = [_row(each, redact, doing.get(each.number, "")) for each in race.attempts]
    foot = f"{limits} `/stop` ends the race.".lstrip()
    if any(each.can_be_picked for each in race.attempts):
        foot += " `/diff N` shows an attempt, and `/pick N` keeps a finished one now."
    short = "\n".join(map(_first_line, race.attempts))
    return ["\n\n".join([heading, *rows, *race.notices, foot]), short]


def limits(seconds: float, budget_usd: float | None) -> str:
    time = f"{seconds / 60:g} min"
    return f"Limits: {time}, and ${budget_usd:g} for all." if budget_usd else f"Limit: {time}."


def table(race: Race, redact: Redact) -> Receipt:
    parts = [f"🏁 **Race**: {_title(race)}", *(_row(each, redact) for each in race.attempts)]
    parts += race.notices
    choices = [each.number for each in race.attempts if each.can_be_picked]
    if not choices:
        parts.append("There is nothing to pick. The conversation is as it was.")
        if not race.discard_asked_by:  # Otherwise the report is the answer to that message.
            parts.append(race.report)
        return Receipt("\n\n".join(filter(None, parts)))
    parts += [*_verdict(race), HOW_TO_CHOOSE]
    commands = tuple(f"{verb} {number}" for number in choices for verb in ("diff", "pick"))
    return Receipt("\n\n".join(parts), commands=commands, seen=Seen(race.id, ""))


def name_of(attempt: Attempt) -> str:
    return f"Attempt {attempt.number} ({attempt.agent})"


def picked(attempt: Attempt, redact: Redact) -> str:
    return f"🏁 **Picked attempt {attempt.number}.**\n\n{_row(attempt, redact)}"


def kept_at(refs: Mapping[int, str], uncertain: Mapping[int, str]) -> str:
    """Where the work of discarded attempts is. Of an `uncertain` one, no change was measured."""
    text = ""
    if refs:
        text += f" Their work is kept: {_list_of_refs(refs)}."
    if uncertain:
        text += f" Whatever git can record is kept: {_list_of_refs(uncertain)}."
    return text


def _list_of_refs(refs: Mapping[int, str]) -> str:
    return ", ".join(f"{number} at {code_span(ref)}" for number, ref in refs.items())


def not_copied(ignored: list[str]) -> str:
    return (
        f"⚠ Ignored by git, so not copied to the attempts: {wording.listed(ignored)}. "
        "`/pick` removes that with the conversation's present folder."
    )


def _title(race: Race) -> str:
    return f"“{literal(race.title)}”"


def _verdict(race: Race) -> list[str]:
    number, reason = recommend(race.attempts)
    parts = []
    if not any(each.check in ("passed", "failed") for each in race.attempts):
        lacks_check = all(each.check == "none" for each in race.attempts if each.measures)
        why = ": there is no `check`" if lacks_check else ""
        parts.append(f"**Nothing was checked**{why}.")
    if number is None:
        return [*parts, f"**None is recommended**: {reason}."]
    has_passed = race.attempts[number - 1].check == "passed"
    check = "Its check passed, and" if has_passed else "It was not checked, but"
    return [*parts, f"⭐ **Recommended: {number}.** {check} {reason}."]


def _row(attempt: Attempt, redact: Redact, doing: str = "") -> str:
    lines = [_first_line(attempt), _facts(attempt), _TESTS.get(attempt.tests, "")]
    lines += [*attempt.warnings, _against(attempt), _error(attempt, redact), doing]
    return "\n".join(filter(None, lines))


def _first_line(attempt: Attempt) -> str:
    return f"**{attempt.number} · {literal(attempt.agent)}** {_standing(attempt)}"


def _standing(attempt: Attempt) -> str:
    if attempt.ending is None:
        return "⏳ working" if attempt.turn else "⏳ getting ready"
    if attempt.ending != "stop":
        ending = _ENDINGS.get(attempt.ending, "⚠ failed")
        was_checked = attempt.check in ("passed", "failed")
        return f"{ending}, {_CHECKS[attempt.check]}" if was_checked else ending
    if attempt.measures is None:
        return "finished, but not measured"
    if attempt.measures.check_timed_out:
        return "finished, ❌ check timed out"
    return f"finished, {_CHECKS[attempt.check]}" if attempt.has_changes else "finished"


def _facts(attempt: Attempt) -> str:
    facts = []
    if (size := attempt.measures) and size.files:
        facts.append(f"{wording.files(size.files)}, +{size.added:,} −{size.removed:,}")
    elif size:
        facts.append("no change")
    if attempt.spent.cost_usd or known_cost(attempt.spent) is not None:
        facts.append(wording.cost(attempt.spent))
    elif attempt.turn and attempt.ending:
        facts.append("cost unknown")
    if attempt.seconds is not None:
        facts.append(wording.duration(attempt.seconds))
    return " · ".join(facts)


def _against(attempt: Attempt) -> str:
    results = []
    for number, result in sorted(attempt.against.items()):
        whose = "original" if number == ORIGINAL else f"of {number}"
        results.append(f"{_MARKS[result]} {whose}")
    return f"Other tests: {', '.join(results)}" if results else ""


def _error(attempt: Attempt, redact: Redact) -> str:
    said = wording.inert(redact(attempt.error))
    return literal(textwrap.shorten(said, _ERROR_CHARS, placeholder="…"))
