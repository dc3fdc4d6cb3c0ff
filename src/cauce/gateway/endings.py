"""Notes how the turn of one message ended: in the log, and among the channel's failures."""

import logging
import time
from dataclasses import replace

from cauce.core.events import Final
from cauce.gateway.invocation import RoomView
from cauce.output import wording
from cauce.output.fences import unescaped
from cauce.store.conversations import Conversations
from cauce.store.failures import Ending, FailedTurn
from cauce.store.inbox import Job

log = logging.getLogger(__name__)

_OUT_OF_TIME = "The turn reached its limit of time."
_BEFORE_RESTART = "The turn failed just before a restart. Its answer in the room says why."


class Endings:
    """Judges whether a message's turn has failed. Its `Responder` owns it."""

    def __init__(self, room: RoomView, job: Job) -> None:
        self.is_stopped_by_a_person = False
        """Then it is no failure, however the session ends it."""
        self._room = room
        self._context = room.context
        self._job = job

    async def ended(self, final: Final) -> None:
        reason, spend = final.finish_reason, wording.spend(final.usage)
        cause = self._plain(final.error or reason)
        if self.is_stopped_by_a_person or reason not in ("error", "timeout"):
            log.info("turn ended: %s, %s", cause, spend)
            await self._clear_if_well(final)
            return
        self._log_failure(f"turn ended: {cause}, {spend}")
        if reason == "timeout":
            await self._record("timeout", _OUT_OF_TIME)
        else:
            await self._record("error", cause)

    async def failed(self, ending: Ending, cause: str) -> None:
        """For a turn that no session has ended: it never began, or a restart cut it off."""
        if self.is_stopped_by_a_person:
            return
        cause = self._plain(cause)
        self._log_failure(f"turn ended: {cause}")
        await self._record(ending, cause)

    async def ended_before_restart(self) -> None:
        """Its answer was stored, but the process ended before it had noted the ending."""
        if not self._job.turn:
            return
        final = await Conversations(self._context.db).final_of(self._job.turn)
        if final is None:
            return
        if final.finish_reason in ("error", "timeout"):
            # Not its own error, as the conversation that knows its secrets may not be loaded.
            await self.failed("error", _BEFORE_RESTART)
        else:
            await self._clear_if_well(final)

    def _plain(self, text: str) -> str:
        """Masked with all that the conversation has learnt, and only then shortened."""
        # The metric of masks counts the room's copy of this text already.
        policy = replace(self._context.policy, count_masks=lambda count: None)
        if conversation := self._room.current.loaded:
            policy = policy.knowing(conversation.learnt)
        return wording.abridged(policy.redact(unescaped(text)))

    def _log_failure(self, line: str) -> None:
        if self._context.channel.durable:
            log.warning("%s", line)
        else:  # `cauce chat` prints warnings to the terminal, which has shown the error already.
            log.info("%s", line)

    async def _clear_if_well(self, final: Final) -> None:
        if final.finish_reason not in ("cancelled", "error", "timeout"):
            await self._context.failures.clear(self._job.message.address.place)

    async def _record(self, ending: Ending, cause: str) -> None:
        conversation, message = self._room.current.loaded, self._job.message
        failed = FailedTurn(
            message.address.place,
            ending,
            cause,
            time.time(),
            conversation.id if conversation else "",
            message.conversation.trigger,
        )
        await self._context.failures.record(failed)
