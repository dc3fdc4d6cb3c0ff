"""A turn's requests for a person's word, put one at a time so that an answer binds to one."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cauce.core.channel import Incoming, Press
from cauce.core.events import ApprovalRequest, Notice, Request
from cauce.core.session import Answer
from cauce.output.fences import literal
from cauce.output.policy import Withheld
from cauce.output.prompts import ALWAYS, NO, YES
from cauce.output.wording import duration
from cauce.runtime.conversation import Conversation
from cauce.runtime.reply import Reply
from cauce.waiting import is_set_within

_WORDS = dict.fromkeys(("y", "yes", "allow", "allow once", "approve", "ok", "✅", "👍"), YES)
_WORDS |= dict.fromkeys(("always", "♾"), ALWAYS) | dict.fromkeys(("❌", "👎"), NO)
_NO = re.compile(r"(?:n|no|deny)\b[\s,.:;!]*(.*)", re.IGNORECASE | re.DOTALL)
_EMOJI_MARKS = re.compile("[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]")
_CLOCK_SKEW_SECS = 30
_LANDING_SECS = 2.0


class Verdict(NamedTuple):
    answer: Answer | None
    outcome: str
    """For the audit record."""
    shown: str
    person: str = ""


def read_answer(request: Request, text: str, free_text: bool = True) -> Verdict | None:
    """What a typed text or a button's key says to a request, if it is an answer at all."""
    text = text.strip()
    bare = _EMOJI_MARKS.sub("", text[1:] if text.startswith(("/", "!")) else text)
    if isinstance(request, ApprovalRequest):
        word = _WORDS.get(bare.lower().rstrip(".!"))
        if word == ALWAYS and request.scopes:
            return Verdict(Answer(request.id, True), ALWAYS, "✅ Allowed for this conversation")
        if word in (YES, ALWAYS):
            return Verdict(Answer(request.id, True), YES, "✅ Allowed once")
        if no := _NO.fullmatch(word or bare):
            reason = f"The user denied this. {no[1]}".strip()
            return Verdict(Answer(request.id, False, reason), NO, "❌ Denied")
        return None
    if text.lower() in ("/deny", "!deny"):
        return Verdict(Answer(request.id, False, "The user chose not to answer."), NO, "❌ Skipped")
    labels = {str(number): option.label for number, option in enumerate(request.options, 1)}
    picked = bare.replace(",", " ").split()
    if picked and set(picked) <= set(labels) and (request.multiple or len(picked) == 1):
        text = ", ".join(labels[number] for number in picked)
    elif not (text and free_text):
        return None
    return Verdict(Answer(request.id, True, text), YES, "✅ Answered")


@dataclass
class _Prompt:
    request: Request
    message_id: str
    shown_at: float
    verdict: asyncio.Future[Verdict]


class Approvals:
    def __init__(self, reply: Reply, conversation: Conversation, asked: Callable[[], None]) -> None:
        self._reply = reply
        self._conversation = conversation
        self._asked = asked
        self._settings = settings = reply.channel.settings
        listed = settings.allow_from if settings.approvers is None else settings.approvers
        self._approvers = {each.strip().casefold() for each in listed}
        self._requests: dict[str, Request] = {}
        self._arrived = asyncio.Event()
        self._landed = asyncio.Event()
        self._prompt: _Prompt | None = None
        self.ended = False

    @property
    def waiting(self) -> bool:
        """A prompt has reached the room, and is the only one that can be answered."""
        return self._prompt is not None and not self._prompt.verdict.done()

    def add(self, request: Request) -> None:
        self._requests[request.id] = request
        self._arrived.set()

    def withdraw(self, request_id: str) -> None:
        self._requests.pop(request_id, None)
        if self._prompt and self._prompt.request.id == request_id:
            self.decide(Verdict(None, "withdrawn", "⏹ No longer needed"))

    def end(self) -> None:
        """Makes `run` return, with every prompt closed."""
        self.ended = True
        for request_id in list(self._requests):
            self.withdraw(request_id)
        self._arrived.set()

    async def hear(self, message: Incoming) -> tuple[str, Verdict] | None:
        """The prompt's id and what the message says to it, if it is an answer. Decides nothing."""
        if not (prompt := await self._open_to(message.sender)):
            return None
        if message.reply_to not in ("", prompt.message_id):
            return None
        if message.sent_at and message.sent_at < prompt.shown_at - _CLOCK_SKEW_SECS:
            return None
        verdict = read_answer(prompt.request, message.text, message.addressed)
        return verdict and (prompt.message_id, verdict)

    async def press(self, press: Press) -> bool:
        if not (prompt := await self._open_to(press.sender)):
            return False
        verdict = read_answer(prompt.request, press.key, free_text=False)
        return bool(
            verdict and self.answer(press.message_id, verdict, press.sender, press.sender_name)
        )

    def answer(self, prompt_id: str, verdict: Verdict, person: str, name: str = "") -> bool:
        if not self._prompt or self._prompt.message_id != prompt_id:
            return False
        shown = f"{verdict.shown} by {literal((name or person)[:50])}"
        return self.decide(verdict._replace(shown=shown, person=person))

    def decide(self, verdict: Verdict) -> bool:
        if waiting := self.waiting:
            assert self._prompt
            self._prompt.verdict.set_result(verdict)
        return waiting

    async def run(self) -> None:
        while not self.ended and await self._arrived.wait():
            self._arrived.clear()
            while self._requests:
                request = next(iter(self._requests.values()))
                if self._conversation.has_granted(request):
                    verdict = Verdict(Answer(request.id, True), "earlier grant", "")
                else:
                    self._reply.working.clear()
                    verdict = await self._put(request)
                    self._reply.working.set()
                if isinstance(request, ApprovalRequest):
                    await self._conversation.record(request, verdict.person, verdict.outcome)
                if self._requests.pop(request.id, None) and verdict.answer:
                    await self._conversation.answer(verdict.answer)

    async def _open_to(self, sender: str) -> _Prompt | None:
        if sender.casefold() not in self._approvers:
            return None
        if self._reply.delivery.asking:  # An answer can overtake the platform's receipt.
            await is_set_within(self._landed, _LANDING_SECS)
        return self._prompt if self.waiting else None

    async def _put(self, request: Request) -> Verdict:
        self._landed.clear()
        try:
            place, message_id = await self._reply.ask(request)
        except Withheld as refusal:
            self._reply.add(Notice(f"⚠ {refusal}"))
            return Verdict(Answer(request.id, False, str(refusal)), "not shown", "")
        finally:
            self._reply.delivery.asking = False
            self._landed.set()
        future: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._prompt = _Prompt(request, message_id, time.time(), future)
        if request.id not in self._requests:
            self.withdraw(request.id)
        self._asked()
        async with asyncio.TaskGroup() as tasks:
            offering = tasks.create_task(self._reply.offer(place, message_id))
            half = self._settings.approval_timeout_secs / 2
            if not (await asyncio.wait([future], timeout=half))[0]:
                reminder = f"⏰ Still waiting for an answer. In {duration(half)} it will be no."
                await self._reply.interject(reminder)
                await asyncio.wait([future], timeout=half)
            offering.cancel()
        silence = Answer(request.id, False, "Nobody answered in time, so the answer is no.")
        self.decide(Verdict(silence, "timed out", "⌛ Denied, as nobody answered"))
        await self._reply.close_prompt(place, f"{future.result().shown}.")
        return future.result()
