"""A turn's requests for a person's word, put one at a time so that an answer binds to one."""

import asyncio
import math
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from cauce.core.channel import Press
from cauce.core.events import ApprovalRequest, Notice, Request
from cauce.core.incoming import Incoming
from cauce.core.requests import SCHEDULE
from cauce.core.session import Answer
from cauce.delivery.outbox import Moment
from cauce.delivery.reply import Reply
from cauce.gateway.answers import Verdict, granted_earlier, read_answer, tries_to_answer
from cauce.gateway.conversation import Conversation
from cauce.gateway.speakers import Speaker
from cauce.gateway.triggers.proposal import Proposals
from cauce.gateway.turn import ActiveTurn
from cauce.output.fences import literal
from cauce.output.policy import Withheld
from cauce.output.prompts import how_to_answer
from cauce.output.wording import duration
from cauce.waiting import is_set_within

_CONFIRMATION_SECS = 2.0
_NOT_AIMED = "In a group, answer a request by its button or reaction, or mention the bot."
_NOT_FOR_THIS = "That was not written to the request that waits now, so it decided nothing."
_UNCLEAR = "That is no clear answer, so it decided nothing and was not passed on."


class Heard(NamedTuple):
    """A message that was meant as an answer: a verdict if it counts, and else a hint."""

    prompt_id: str
    verdict: Verdict | None = None
    hint: str = ""


@dataclass
class _Prompt:
    """A request that has reached the room."""

    request: Request
    message_id: str
    asked_at: Moment
    verdict: asyncio.Future[Verdict]


class Approvals:
    """The prompts of one turn. Its `RoomAudience` owns it."""

    def __init__(
        self,
        reply: Reply,
        turn: ActiveTurn,
        conversation: Conversation,
        proposals: Proposals | None = None,
    ) -> None:
        self._proposals = proposals
        self._reply = reply
        self._conversation = conversation
        self._turn = turn
        self._channel = reply.channel
        self._requests: dict[str, Request] = {}
        self._arrived = asyncio.Event()
        self._sending_ended = asyncio.Event()
        self._prompt: _Prompt | None = None
        self._ended = False
        self.spoken_over_by: set[Speaker] = set()
        """Who else has written in the room since the latest prompt."""

    @property
    def waiting(self) -> bool:
        """A prompt has reached the room, and is the only one that can be answered."""
        return self._prompt is not None and not self._prompt.verdict.done()

    @property
    def has_asked(self) -> bool:
        return self._prompt is not None

    def add(self, request: Request) -> None:
        self._requests[request.id] = request
        self._arrived.set()

    def withdraw(self, request_id: str) -> None:
        self._requests.pop(request_id, None)
        if self._prompt and self._prompt.request.id == request_id:
            self.decide(Verdict(None, "withdrawn", "⏹ No longer needed"))

    def end(self) -> None:
        """Makes `run` return, with every prompt closed."""
        self._ended = True
        for request_id in list(self._requests):
            self.withdraw(request_id)
        self._arrived.set()

    @property
    def hint(self) -> str:
        """How to answer the prompt that waits. Empty if none does."""
        return how_to_answer(self._prompt.request) if self._prompt and self.waiting else ""

    def note_spoken_over(self, speaker: Speaker) -> None:
        if self.waiting or self._reply.is_asking:
            self.spoken_over_by.add(speaker)

    def is_unconfirmed_for(self, sender: str) -> bool:
        """A prompt that they may answer is perhaps in the room, but cannot be answered yet."""
        may_answer = self._channel.settings.is_approver(sender)
        return may_answer and self._reply.is_asking and not self._ended

    async def wait_for_confirmation(self) -> None:
        await is_set_within(self._sending_ended, _CONFIRMATION_SECS)

    def is_answered_by(self, message: Incoming) -> bool:
        """Whether it reads as a clear answer to the prompt that waits. Decides nothing."""
        prompt = self._open_to(message.sender)
        return bool(prompt and read_answer(prompt.request, message.text, free_text=False))

    def hear(self, message: Incoming, arrived_at: float) -> Heard | None:
        """None for a message that is not meant as an answer. Decides nothing.

        `arrived_at` is by `time.monotonic`, from before any wait: a prompt may have opened since.
        """
        if not (prompt := self._open_to(message.sender)):
            return None
        request, text = prompt.request, message.text
        if not message.addressed or message.overheard:
            if not read_answer(request, text, free_text=False):
                return None
            return Heard(prompt.message_id, hint=_NOT_AIMED)
        follows = self._follows(message, prompt, arrived_at)
        if follows and (verdict := read_answer(request, text)):
            return Heard(prompt.message_id, verdict)
        if not tries_to_answer(request, text):
            return None
        why = _UNCLEAR if follows else _NOT_FOR_THIS
        return Heard(prompt.message_id, hint=f"{why} {how_to_answer(request)}")

    def press(self, press: Press) -> bool:
        """Returns whether it has decided the prompt that waits."""
        if not (prompt := self._open_to(press.sender)):
            return False
        verdict = read_answer(prompt.request, press.key, free_text=False)
        if verdict is None:
            return False
        return self.answer(press.message_id, verdict, press.sender, press.sender_name)

    def answer(self, prompt_id: str, verdict: Verdict, person: str, name: str = "") -> bool:
        if not self._prompt or self._prompt.message_id != prompt_id:
            return False
        shown = f"{verdict.shown} by {literal((name or person)[:50])}"
        return self.decide(verdict._replace(shown=shown, person=person))

    def decide(self, verdict: Verdict) -> bool:
        """False if no prompt was waiting."""
        if not (self._prompt and self.waiting):
            return False
        self._prompt.verdict.set_result(verdict)
        self._turn.prompt_closed()
        return True

    async def run(self) -> None:
        while not self._ended:
            await self._arrived.wait()
            self._arrived.clear()
            while self._requests:
                request = next(iter(self._requests.values()))
                verdict = await self._verdict_on(request)
                if self._requests.pop(request.id, None) is None:
                    verdict = verdict._replace(answer=None)  # It was withdrawn meanwhile.
                await self._turn.decide(request, verdict)

    async def _verdict_on(self, request: Request) -> Verdict:
        if await self._conversation.has_granted(request):
            return granted_earlier(request)
        with self._reply.typing_sign.paused():
            if (
                isinstance(request, ApprovalRequest)
                and request.tool == SCHEDULE
                and self._proposals
            ):
                return await self._proposals.decide(request, self._ask)
            return await self._ask(request)

    def _follows(self, message: Incoming, prompt: _Prompt, arrived_at: float) -> bool:
        """Whether the person could see the prompt when they sent the message."""
        channel = self._channel
        if message.reply_to == prompt.message_id:
            return True
        if message.reply_to:  # It counts if it replies to something below it, such as a reminder.
            replied_to = replace(message, id=message.reply_to)
            return bool(channel.came_after(replied_to, prompt.message_id))
        if (in_order := channel.came_after(message, prompt.message_id)) is not None:
            return in_order
        arrived_later = arrived_at > prompt.asked_at.monotonic
        if message.sent_at is None:
            return arrived_later
        whole_seconds = message.sent_at % 1 == 0
        shown_at = math.floor(prompt.asked_at.wall) if whole_seconds else prompt.asked_at.wall
        return arrived_later and message.sent_at >= shown_at

    def _open_to(self, sender: str) -> _Prompt | None:
        """The prompt that waits, if that person may answer it."""
        if not self._channel.settings.is_approver(sender):
            return None
        return self._prompt if self.waiting else None

    def _labelled(self, request: Request) -> Request:
        """A firing's request must not pass for one of the person's own turn."""
        trigger = self._reply.trigger
        return labelled(request, f"From {trigger}") if trigger else request

    async def _ask(self, request: Request) -> Verdict:
        self._sending_ended.clear()
        self.spoken_over_by = set()
        try:
            place, message_id = await self._reply.ask(self._labelled(request))
        except Withheld as refusal:
            self._reply.add(Notice(f"⚠ {refusal}"))
            return Verdict(Answer(request.id, False, str(refusal)), "not shown", "")
        finally:
            self._sending_ended.set()
        future: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._prompt = _Prompt(request, message_id, self._reply.asked_at(place), future)
        if request.id in self._requests:
            self._turn.prompt_opened()
        else:
            self.withdraw(request.id)
        async with asyncio.TaskGroup() as tasks:
            offering = tasks.create_task(self._reply.offer(place, message_id))
            await self._wait_for(future)
            offering.cancel()
        silence = Answer(request.id, False, "Nobody answered in time, so the answer is no.")
        self.decide(Verdict(silence, "timed out", "⌛ Denied, as nobody answered"))
        await self._reply.close_prompt(place, f"{future.result().shown}.")
        return future.result()

    async def _wait_for(self, verdict: asyncio.Future[Verdict]) -> None:
        """Until the timeout. Halfway there, the room is reminded."""
        half = self._channel.settings.approval_timeout_secs / 2
        await asyncio.wait([verdict], timeout=half)
        if verdict.done():
            return
        reminder = f"⏰ Still waiting for an answer. In {duration(half)} it will be no."
        if trigger := self._reply.trigger:
            reminder += f" The request is from {literal(trigger)}."
        await self._reply.interject(reminder)
        await asyncio.wait([verdict], timeout=half)


def labelled(request: Request, label: str) -> Request:
    if isinstance(request, ApprovalRequest):
        return replace(request, title=f"{label}: {request.title}")
    return replace(request, text=f"{label}: {request.text}")
