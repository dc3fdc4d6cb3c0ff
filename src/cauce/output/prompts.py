"""A request for a person's word, as Markdown. What is to be allowed is shown whole."""

from collections.abc import Sequence

from msgspec.structs import replace

from cauce.core.channel import Choice, Cleared
from cauce.core.events import ApprovalRequest, Question, Request
from cauce.output.fences import code_block, code_span, literal
from cauce.output.prompt_masks import safe_masks, spelt_out
from cauce.output.scanner import MASK, Scanner, masked

YES, ALWAYS, FOREVER, NO = "yes", "always", "forever", "no"

RECEIPT_BUTTONS = {
    "diff": ("📄", "Diff"),
    "merge": ("🔀", "Merge"),
    "pr": ("📤", "Pull request"),
    "undo": ("↩️", "Undo"),
    "merge resolve": ("🛠️", "Have the agent resolve it"),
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
    if not request.grants:
        return "\n\n".join([*lines, f"Answer **{YES}** or **{NO}**."])
    if request.lasting:
        how = (
            f"Answer **{YES}** (this time), **{ALWAYS}** (for this conversation), "
            f"**{FOREVER}** (for this agent from now on) or **{NO}**."
        )
        return "\n\n".join([*lines, how])
    if request.grants[0].kind == "line":
        scope = "exactly this command"
    else:
        grants = [replace(grant, subject=shown(grant.subject)) for grant in request.grants]
        scope = ", ".join(code_span(grant.label.replace("\n", "\\n")) for grant in grants)
    how = f"Answer **{YES}**, **{ALWAYS}** (for this conversation: {scope}) or **{NO}**."
    return "\n\n".join([*lines, how])


def how_to_answer(request: Request) -> str:
    if isinstance(request, Question):
        return "Answer the question with a number, or in your own words."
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
