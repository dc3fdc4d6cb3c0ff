"""The line from a conversation's sandbox to its running turn, and so to the room and the model."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from cauce.core.background import Background
from cauce.core.events import ApprovalRequest, Final, Notice, RequestWithdrawn, SessionEvent
from cauce.core.processes import Clock
from cauce.core.session import NOBODY, Answer
from cauce.open_requests import OpenRequests
from cauce.waiting import wait_out

MAX_NOTES = 20
_ASKING = "a person is asked about a host"


class TurnLink:
    """Carries requests and notices to the room, and notes to the model. A session owns it.

    A sandbox speaks at any time, such as while the turn waits for a command. What it says between
    turns waits for the next one. While background tasks run, the room begins a turn for a request,
    and no turn ends before it has the answer.
    """

    def __init__(self, background: Background) -> None:
        self._background = background
        self._in_turn = False
        self._events: list[SessionEvent] = []
        self._news = asyncio.Event()
        self._notes: dict[str, None] = {}
        self._requests = OpenRequests()
        self._clocks: set[Clock] = set()

    @property
    def is_asking(self) -> bool:
        return bool(self._requests)

    @property
    def can_ask(self) -> bool:
        return self._in_turn or bool(self._background.running)

    def tell_model(self, note: str) -> None:
        if len(self._notes) < MAX_NOTES:
            self._notes[note] = None

    def tell_both(self, note: str) -> None:
        """The room hears it once for each time that the model does."""
        if note not in self._notes and len(self._events) < MAX_NOTES:
            self._emit(Notice(f"⚠ {note}"))
        self.tell_model(note)

    def take_notes(self) -> str:
        notes, self._notes = self._notes, {}
        return "\n".join(f"[{note}]" for note in notes)

    async def ask(self, request: ApprovalRequest) -> Answer:
        if not self.can_ask:
            return Answer(request.id, False, NOBODY)
        try:
            with self._requests.expecting(request.id) as answer:
                self._emit(request)
                self._set_clocks()
                self._background.note_asking(True)
                return await answer
        finally:
            self._set_clocks()
            self._background.note_asking(self.is_asking)

    def answer(self, answer: Answer) -> None:
        self._requests.answer(answer)

    @contextmanager
    def pausing(self, clock: Clock) -> Iterator[None]:
        self._clocks.add(clock)
        self._set_clocks()
        try:
            yield
        finally:
            self._clocks.remove(clock)

    async def joined_with(
        self, turn: AsyncGenerator[SessionEvent, None]
    ) -> AsyncGenerator[SessionEvent, None]:
        """The turn's events, with the sandbox's own among them.

        The turn is read on only once its last event has been taken, as if it were read directly.
        """
        taken = asyncio.Event()

        async def read() -> None:
            async with aclosing(turn):
                async for event in turn:
                    if type(event) is Final:
                        await self._tasks_answered()
                        self._end_turn()
                    taken.clear()
                    self._emit(event)
                    await taken.wait()

        if not self._background.running:  # The task that asked between turns has ended.
            self._end_turn()
            self._keep_for_next_turn()
        self._in_turn = True
        reading = asyncio.create_task(read())
        reading.add_done_callback(lambda _: self._news.set())
        try:
            while self._events or not reading.done():
                if self._events:
                    yield (event := self._events.pop(0))
                    if type(event) is Final:
                        return
                else:
                    self._news.clear()
                    taken.set()
                    await self._news.wait()
            reading.result()
        finally:
            if self._in_turn:  # Otherwise any request is a task's, and is for the next turn.
                self._end_turn()
            self._keep_for_next_turn()
            reading.cancel()
            await wait_out(reading)

    async def _tasks_answered(self) -> None:
        changed = asyncio.Event()
        with self._background.watched_by(changed.set):
            while self._background.is_asking:
                changed.clear()
                await changed.wait()

    def _keep_for_next_turn(self) -> None:
        unanswered = self._requests.unanswered
        self._events = [
            event
            for event in self._events
            if type(event) is Notice or (type(event) is ApprovalRequest and event.id in unanswered)
        ]

    def _end_turn(self) -> None:
        self._in_turn = False
        for request_id in self._requests.unanswered:
            self.answer(Answer(request_id, False, "The turn ended first."))
            self._emit(RequestWithdrawn(request_id))

    def _emit(self, event: SessionEvent) -> None:
        self._events.append(event)
        self._news.set()

    def _set_clocks(self) -> None:
        for clock in self._clocks:
            clock.pause(self.is_asking, _ASKING)
