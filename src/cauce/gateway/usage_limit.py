"""A model's usage limit: saying when it ends, and keeping a command back until then."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from cauce.core.events import Final, Receipt
from cauce.core.incoming import Address, Incoming
from cauce.core.work import Seen
from cauce.output import wording
from cauce.store.inbox import Job, StoredInbox

GO_ON = "continue"
"""The command by which a turn goes on after the limit."""
GO_ON_AFTER_THE_LIMIT = "A usage limit cut your last turn short. Go on with it."
"""What the model is then told."""
MARGIN_SECS = 5.0
"""The API's clock may be behind this machine's."""


def spell_time(seconds: float) -> str:
    """In this machine's time zone, and as a wait for a reader who is in another."""
    clock = time.strftime("%a %H:%M %Z", time.localtime(seconds))
    return f"{clock}, in {wording.duration(max(seconds - time.time(), 0))}"


def with_end_of_limit(final: Final) -> Final:
    if not (final.limit_ends and final.error):
        return final
    return replace(final, error=f"{final.error} It ends on {spell_time(final.limit_ends)}.")


def offering_to_go_on(receipt: Receipt | None, turn_id: str) -> Receipt:
    """The turn's receipt with one more button, or else one for that button alone."""
    offer = f"`/{GO_ON}` has the turn go on by itself when the limit ends."
    if receipt is None:
        return Receipt(offer, commands=(GO_ON,), seen=Seen(turn_id, ""))
    return replace(receipt, text=f"{offer}\n\n{receipt.text}", commands=(GO_ON, *receipt.commands))


class Postponed:
    """The stored messages whose time has not come. A gateway owns it."""

    def __init__(self, inbox: StoredInbox, on_due: Callable[[Job], object]) -> None:
        self._inbox = inbox
        self._on_due = on_due
        self._waiting: dict[Address, tuple[Job, asyncio.TimerHandle]] = {}

    def due_at(self, address: Address) -> float | None:
        if address not in self._waiting:
            return None
        job, _ = self._waiting[address]
        return job.message.not_before

    async def add(self, message: Incoming) -> None:
        if job := await self._inbox.add(message):
            await self.keep(job)

    async def keep(self, job: Job) -> None:
        """It takes the place of any that waits in its room."""
        address = job.message.conversation
        await self.cancel(address)
        wait = (job.message.not_before or 0) - time.time()
        timer = asyncio.get_running_loop().call_later(wait, self._release, address)
        self._waiting[address] = job, timer

    async def cancel(self, address: Address) -> bool:
        """Returns whether one was waiting there."""
        if address not in self._waiting:
            return False
        job, timer = self._waiting.pop(address)
        timer.cancel()
        await self._inbox.done(job)
        return True

    def close(self) -> None:
        """They stay in the store, for the next start."""
        for _, timer in self._waiting.values():
            timer.cancel()

    def _release(self, address: Address) -> None:
        job, _ = self._waiting.pop(address)
        self._on_due(job)
