"""A prompt or a receipt, cut into messages. The last has the choices, and room for the outcome."""

from cauce.core.channel import Choice, Cleared, Form
from cauce.core.events import ApprovalRequest, Request
from cauce.core.requests import PLAN
from cauce.output import prompts
from cauce.output.pacing import Pacer
from cauce.output.policy import OutputPolicy
from cauce.output.shown import Words
from cauce.output.split import Fits
from cauce.output.transcript import Page, Transcript

_OUTCOME = "x" * 200


async def request_pages(
    request: Request, policy: OutputPolicy, through: int, fits: Fits
) -> list[Page]:
    """Raises `Withheld`."""
    if isinstance(request, ApprovalRequest) and request.tool == PLAN:
        texts = await _plan_texts(request.title, await policy.plan(request), fits, policy)
        return _with_choices(texts, prompts.PLAN_CHOICES, through, "plan")
    text, choices = await policy.prompt(request)
    return await prompt_pages(text, choices, through, fits, policy.pacer, _form_of(request))


async def prompt_pages(
    text: Cleared,
    choices: tuple[Choice, ...],
    through: int,
    fits: Fits,
    pacer: Pacer,
    form: Form = "",
) -> list[Page]:
    texts = await _cut(text, lambda page: fits(Cleared(f"{page}\n\n{_OUTCOME}")), pacer)
    return _with_choices(texts, choices, through, form)


def _form_of(request: Request) -> Form:
    if isinstance(request, ApprovalRequest):
        return "approval"
    return "multiple choice" if request.multiple else "question"


async def _plan_texts(title: str, plan: Cleared, fits: Fits, policy: OutputPolicy) -> list[Cleared]:
    """It is cut before it is quoted. A cut within a quoted line would free the rest of it."""
    title = policy.redact(title)

    def fits_quoted(piece: Cleared) -> bool:
        return fits(Cleared(f"{prompts.plan_text(title, piece)}\n\n{_OUTCOME}"))

    pieces = await _cut(plan, fits_quoted, policy.pacer) or [Cleared("")]
    last = len(pieces) - 1
    return [
        Cleared(prompts.plan_text(title, piece, is_first=number == 0, is_last=number == last))
        for number, piece in enumerate(pieces)
    ]


async def _cut(text: Cleared, fits: Fits, pacer: Pacer) -> list[Cleared]:
    transcript = Transcript(fits, pacer)
    await transcript.add(Words(text))
    return [page.text for page in await transcript.pages(complete=True)]


def _with_choices(
    texts: list[Cleared], choices: tuple[Choice, ...], through: int, form: Form
) -> list[Page]:
    *earlier, last = texts
    pages = [Page(text, form=form) for text in earlier]
    return [*pages, Page(last, choices=choices, through=through, form=form)]
