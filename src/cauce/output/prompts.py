"""A request for a person's word, as Markdown. What is to be allowed is shown whole."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cauce.core.channel import Choice, Cleared
from cauce.core.events import ApprovalRequest, Question, Request
from cauce.core.grants import Grant
from cauce.core.requests import PLAN
from cauce.output.fences import code_block, code_span, literal
from cauce.output.prompt_masks import safe_masks, spelt_out
from cauce.output.scanner import MASK, Scanner, masked

YES, ALWAYS, FOREVER, NO = "yes", "always", "forever", "no"
ALLOWED_MARK = "✅"
"""Begins the outcome of a prompt that was allowed."""

PLAN_CHOICES = (Choice(YES, Cleared("Approve"), "✅"), Choice(NO, Cleared("Send back"), "❌"))
_HOW_TO_ANSWER_A_PLAN = f"Answer **{YES}** to carry it out, or write your comments to send it back."
_WITH_A_REASON = f"To say why not: `{NO}, REASON`."

RECEIPT_BUTTONS = {
    "diff": ("📄", "Diff"),
    "merge": ("🔀", "Merge"),
    "pr": ("📤", "Pull request"),
    "undo": ("↩️", "Undo"),
    "merge resolve": ("🛠️", "Have the agent resolve it"),
    "continue": ("⏰", "Go on then"),
    # A reaction is known by its emoji alone, so each attempt of a race has two of its own.
    **{f"diff {n}": (book, f"Diff {n}") for n, book in enumerate("📕📗📘📙📓", 1)},
    **{f"pick {n}": (f"{n}\ufe0f\u20e3", f"Pick {n}") for n in range(1, 6)},
}
"""The emoji and the label of each command that a receipt may offer."""


def receipt_choices(commands: Sequence[str]) -> tuple[Choice, ...]:
    buttons = {command: RECEIPT_BUTTONS[command] for command in commands}
    return tuple(
        Choice(f"/{command}", Cleared(label), emoji) for command, (emoji, label) in buttons.items()
    )


def approval_text(request: ApprovalRequest, scanner: Scanner | None) -> str:
    def shown(text: str) -> str:
        text = masked(text, safe_masks(text, scanner)) if scanner else text
        return spelt_out(text, is_command=request.language == "sh")

    detail = shown(request.detail)
    lines = [f"**{literal(request.title)}**", code_block(detail, request.language)]
    if request.reason:
        lines.append(f"⚠ This always asks. {literal(request.reason)}")
    if MASK in detail:  # A worker may have put it there.
        lines.append("Secret values are masked here; the real ones will be used.")
    answers = f"**{YES}**"
    if request.grants:
        answers += f", **{ALWAYS}** (for this conversation: {_scope(request.grants, shown)})"
        if request.lasting:
            answers += f", **{FOREVER}** (the same, for this agent from now on)"
    return "\n\n".join([*lines, f"Answer {answers} or **{NO}**. {_WITH_A_REASON}"])


def _scope(grants: list[Grant], shown: Callable[[str], str]) -> str:
    """What `always` and `forever` would cover."""
    if grants[0].kind == "line":
        return "exactly this command"
    labels = [replace(grant, subject=shown(grant.subject)).label for grant in grants]
    return ", ".join(code_span(label.replace("\n", "\\n")) for label in labels)


def plan_text(title: str, plan: str, is_first: bool = True, is_last: bool = True) -> str:
    """A plan, or one page of it, as a quotation: none of it can pass for cauce's own words."""
    parts = ["\n".join(f"> {line}".rstrip() for line in plan.splitlines())]
    if is_first:
        parts.insert(0, f"**{literal(title)}**")
    if is_last:
        parts.append(_HOW_TO_ANSWER_A_PLAN)
    return "\n\n".join(part for part in parts if part)


def how_to_answer(request: Request) -> str:
    if isinstance(request, Question):
        return "Answer the question with a number, or in your own words."
    if request.tool == PLAN:
        return _HOW_TO_ANSWER_A_PLAN
    words = f"**{YES}**, **{ALWAYS}**" if request.grants else f"**{YES}**"
    if request.lasting:
        words += f", **{FOREVER}**"
    return f"Answer just {words} or **{NO}**, or give a reason as in “{NO}, use a copy”."


def question_text(question: Question) -> str:
    options = [
        f"{number}. **{literal(option.label)}**: {literal(option.description)}".removesuffix(": ")
        for number, option in enumerate(question.options, 1)
    ]
    how = f"Answer with {'numbers' if question.multiple else 'a number'}, or in your own words."
    return "\n\n".join([literal(question.text), "\n".join(options), how])
