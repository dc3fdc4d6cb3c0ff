"""What a typed text, a button or a reaction says to a request. In doubt, it says nothing."""

import re
from typing import NamedTuple

from cauce.core.events import ApprovalRequest, Question, Request
from cauce.core.requests import PLAN, SCHEDULE
from cauce.core.session import Answer
from cauce.output.prompts import ALWAYS, FOREVER, NO, YES

_WORDS = {
    **dict.fromkeys(("y", "yes", "allow", "allow once", "approve", "ok", "✅", "👍"), YES),
    **dict.fromkeys(("always", "♾"), ALWAYS),
    **dict.fromkeys(("forever", "📌"), FOREVER),
    **dict.fromkeys(("n", "no", "deny", "❌", "👎"), NO),
}
# Without punctuation after it, `no` may begin "no problem, go ahead".
_NO_WITH_REASON = re.compile(
    r"(?:(?:n|no|deny)(?: *[,.:;!\n]| +[-–—])|(?:[/!]no|[/!]?deny)\s)[\s,.:;!]*(.*)",
    re.IGNORECASE | re.DOTALL,
)
_LIKE_AN_ANSWER = re.compile(
    r"[/!]?(?:y|n|yes|yeah|yep|no|nope|ok|okay|sure|always|forever|allow|approved?|deny)\b"
    r"|[/!]?go ahead\b|[✅👍❌👎♾📌]",
    re.IGNORECASE,
)
_LIKE_A_YES = re.compile(
    r"[/!]?(?:y|yes|yeah|yep|ok|okay|sure|approved?|go ahead|no problem)\b|[✅👍]", re.IGNORECASE
)
_MAX_WORDS_OF_A_YES = 3
_EMOJI_MARKS = re.compile("[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]")


class Verdict(NamedTuple):
    """How a request was decided. It has no `answer` if the session no longer waits for one."""

    answer: Answer | None
    outcome: str
    """For the audit record."""
    shown: str
    person: str = ""


def granted_earlier(request: Request) -> Verdict:
    return Verdict(Answer(request.id, True), "earlier grant", "")


def read_answer(request: Request, text: str, free_text: bool = True) -> Verdict | None:
    """None if it is no clear answer. `free_text` lets any words answer a question or a plan."""
    if isinstance(request, ApprovalRequest) and request.tool == PLAN:
        return _read_plan(request, text.strip(), free_text)
    if isinstance(request, ApprovalRequest):
        return _read_approval(request, text.strip())
    return _read_choice(request, text.strip(), free_text)


def tries_to_answer(request: Request, text: str) -> bool:
    """It is an answer or begins like one, so it is not meant for the model."""
    if read_answer(request, text, free_text=False):
        return True
    return isinstance(request, ApprovalRequest) and bool(_LIKE_AN_ANSWER.match(text.strip()))


def _read_approval(request: ApprovalRequest, text: str) -> Verdict | None:
    word = _WORDS.get(_bare(text).lower().rstrip(".!"))
    if word == FOREVER and request.lasting:
        return Verdict(Answer(request.id, True), FOREVER, "✅ Allowed for this agent from now on")
    if word == ALWAYS and request.grants:
        return Verdict(Answer(request.id, True), ALWAYS, "✅ Allowed for this conversation")
    if word in (YES, ALWAYS):
        shown = "✅ Allowed" if request.tool == SCHEDULE else "✅ Allowed once"
        return Verdict(Answer(request.id, True), YES, shown)
    if word == NO:
        return _denial(request, "")
    if found := _NO_WITH_REASON.fullmatch(text) or _NO_WITH_REASON.fullmatch(_bare(text)):
        return _denial(request, found[1])
    return None


def _read_plan(request: ApprovalRequest, text: str, free_text: bool) -> Verdict | None:
    """A few words that begin like a yes, as “ok, go” does, are neither a yes nor comments."""
    verdict = _read_approval(request, text)
    if verdict and verdict.outcome == YES:
        return verdict._replace(shown="✅ Approved")
    may_mean_yes = _LIKE_A_YES.match(text) and len(text.split()) <= _MAX_WORDS_OF_A_YES
    if verdict is None and free_text and text and not may_mean_yes:
        return _denial(request, text)
    return verdict


def _denial(request: ApprovalRequest, reason: str) -> Verdict:
    if request.tool == PLAN:
        next_step = f"Their comments: {reason}" if reason else "Ask what they want changed."
        said = f"The user sent the plan back, and plan mode is still on. {next_step}"
        return Verdict(Answer(request.id, False, said), NO, "↩️ Sent back")
    answer = Answer(request.id, False, f"The user denied this. {reason}".strip())
    return Verdict(answer, NO, "❌ Denied")


def _read_choice(question: Question, text: str, free_text: bool) -> Verdict | None:
    if text.lower() in ("/deny", "!deny"):
        skipped = Answer(question.id, False, "The user chose not to answer.")
        return Verdict(skipped, NO, "❌ Skipped")
    labels = {str(number): option.label for number, option in enumerate(question.options, 1)}
    picked = _bare(text).replace(",", " ").split()
    if picked and set(picked) <= set(labels) and (question.multiple or len(picked) == 1):
        text = ", ".join(labels[number] for number in picked)
    elif not (text and free_text):
        return None
    return Verdict(Answer(question.id, True, text), YES, "✅ Answered")


def _bare(text: str) -> str:
    return _EMOJI_MARKS.sub("", text[1:] if text.startswith(("/", "!")) else text)
