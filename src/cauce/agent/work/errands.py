"""Carries out `/check`, `/undo`, `/merge`, `/pr` and `/discard`, each as a turn with no model."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from cauce.agent.work.check import run_check
from cauce.agent.work.closing import discard
from cauce.agent.work.context import Work
from cauce.agent.work.merge import merge
from cauce.agent.work.pull_request import open_pull_request
from cauce.agent.work.undo import undo
from cauce.core.errors import CauceError
from cauce.core.events import Final, Receipt, SessionEvent
from cauce.core.work import Errand
from cauce.process.deadline import TurnInterrupted
from cauce.workspace.git import GitFailed


async def _check(work: Work) -> Receipt:
    try:
        now = await work.folder.snapshot()
    except CauceError:  # A folder that cannot be recorded can still be checked.
        outcome = await run_check(work, None)
        return Receipt(outcome.text, outcome.output)
    outcome = await run_check(work, now)
    return work.receipt(outcome.text, outcome.changed_to or now, outcome.output)


_ERRANDS: dict[str, Callable[[Work], Awaitable[Receipt]]] = {
    "check": _check,
    "undo": undo,
    "merge": merge,
    "pr": open_pull_request,
    "discard": discard,
}


async def run_errand(work: Work, errand: Errand) -> AsyncGenerator[SessionEvent, None]:
    """Ends with a `Final`. Unless it is stopped, a `Receipt` says what came of it."""
    final = Final()
    if errand.kind == "ask":  # The sandbox keeps the turn open until it has its answer.
        yield final
        return

    async def carry_out() -> None:
        nonlocal final
        try:
            await work.reporter.tell(await _ERRANDS[errand.kind](work))
        except GitFailed as error:  # git quotes the agent's files, which must stay text.
            await work.reporter.tell(Receipt(f"⚠ `/{errand.kind}` did not finish.", str(error)))
        except CauceError as error:
            await work.reporter.tell(Receipt(f"⚠ {error}"))
        except TurnInterrupted:
            final = Final(finish_reason="cancelled")

    async with aclosing(work.reporter.events_of(carry_out())) as events:
        async for event in events:
            yield event
    yield final
