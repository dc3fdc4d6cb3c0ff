"""Turns what a conversation's background tasks do into messages for its room.

| A task | The room gets |
|---|---|
| ended by itself | a follow-up: a turn in which the model is given the output |
| was ended by cauce | a notice. The model is told with the next message |
| is a subagent at work | a turn that attends to it, since no call is served outside one |
| asks about a host | a turn that carries the prompt |

A turn is queued only while nothing else waits. So it never passes a person's message, and a
command such as `/new` or `/undo` finds no turn behind it that was meant for the time before.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable

from cauce.core.background import STOPPED_WITH_TURN, Background, Ended, NewsKind, Task, TaskNews
from cauce.core.errors import StoreError
from cauce.core.state import TASKS
from cauce.gateway.background import news, wording
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import RoomView
from cauce.gateway.turn import ActiveTurn
from cauce.store.database import RETRY_SECS
from cauce.store.inbox import Job
from cauce.waiting import is_set_within

log = logging.getLogger(__name__)

MAX_TURNS_IN_A_ROW = 25
"""How many turns background tasks may begin with no other message in between."""

_TOO_MANY = (
    "⚠ Background tasks have begun {} turns in a row, which is the limit. "
    "The agent hears of them with your next message."
)


class FollowUps:
    """Watches the background tasks of a room's current conversation. The `Room` owns it."""

    def __init__(self, room: RoomView, put: Callable[[Job], object]) -> None:
        self._room = room
        self._context = room.context
        self._put = put
        self._in_a_row = 0
        self._left_by_last_job: list[Task] = []
        self._of_earlier_messages: list[Task] = []
        """The tasks that were there before the latest turn which continued no other."""
        self._is_held_up = False
        """What is due cannot be queued for now."""

    @property
    def background(self) -> Background:
        conversation = self._room.current.loaded
        return conversation.session.background if conversation else Background()

    def note_waiting(self, messages_wait: bool) -> None:
        self.background.note_others_wait(messages_wait or self._context.closing)

    def note_answered(self, job: Job, turn: ActiveTurn) -> None:
        if turn.stopped:  # Its session may never have had it, as when the budget is spent.
            self.background.stop_all(STOPPED_WITH_TURN)
        if job.message.firing and not job.slots:
            self._tell_of_quiet_firing(job.message.origin)
        task_news = job.message.task_news
        if job.turn and not (task_news and task_news.continues):
            self._of_earlier_messages = self._left_by_last_job
        if conversation := self._room.current.loaded:
            self._left_by_last_job = conversation.tasks_in_flight
        if task_news is None:
            self._in_a_row = 0
        elif job.turn:
            self._in_a_row += 1

    async def catch_up(self, is_idle: bool) -> None:
        """Queue what is due. Call it only between two messages."""
        conversation = self._room.current.loaded
        self._is_held_up = self._context.closing
        if conversation is None or not conversation.hears_of_tasks:
            return
        try:
            await self.tell_of_lost(conversation)
            await self._queue_what_is_due(conversation, is_idle)
            await conversation.store_tasks()
        except StoreError as error:
            log.warning("news of a background task waits: %s", error)
            self._is_held_up = True

    async def wait_for_news(self, wake: asyncio.Event) -> bool:
        """Until a task changes or `wake` is set. False, at once, if no work is in flight."""
        background = self.background
        if not background.in_flight:
            return False
        if self._is_held_up or not _has_news(background):
            with background.watched_by(wake.set):
                await is_set_within(wake, RETRY_SECS if self._is_held_up else None)
        return True

    async def leave(self, conversation: Conversation) -> None:
        """End its tasks, since the room is about to go on with another conversation."""
        conversation.session.background.stop_all("was ended, as its conversation was left")
        await self.catch_up(is_idle=False)

    async def tell_of_lost(self, conversation: Conversation) -> None:
        """Report the tasks that ended with an earlier session, as when `cauce chat` was killed."""
        background = conversation.session.background
        lost = [task for task in TASKS.read(conversation.state) if not background.began_here(task)]
        if lost and conversation.hears_of_tasks:
            ended = [Ended(task, "was ended with an earlier session") for task in lost]
            self._room.remark(await self.account_for(conversation, ended))

    async def account_for(self, conversation: Conversation, ended: list[Ended]) -> str:
        """Keep the ended tasks for the model's next message. Returns what to tell the room."""
        conversation.session.background.take_ended(ended)
        for each in ended:
            await conversation.learn_secrets(each.output)
        notes = list(map(wording.for_model, ended))
        await conversation.store_tasks(news.with_untold(conversation.state, notes))
        return wording.for_room(ended, self._context.redact_for(conversation))

    def _tell_of_quiet_firing(self, origin: str) -> None:
        """Only a reply can reach a firing's tasks, so give the room a message to reply to."""
        conversation, background = self._room.current.loaded, self.background
        if conversation and background.running and not background.subagents:
            redact = self._context.redact_for(conversation)
            self._room.remark(wording.left_running(origin, background.running, redact))

    async def _queue_what_is_due(self, conversation: Conversation, is_idle: bool) -> None:
        background, closing = conversation.session.background, self._context.closing
        more = ""
        if is_idle and _has_news(background) and self._in_a_row >= MAX_TURNS_IN_A_ROW:
            background.stop_all("was ended")
            more = _TOO_MANY.format(MAX_TURNS_IN_A_ROW)
        cut = [each for each in background.ended if each.is_cut]
        finished = [each for each in background.ended if not each.is_cut]
        if cut and not closing:  # Otherwise the next start says that the restart ended them.
            await self._queue_ended(conversation, "notice", cut, more)
        elif finished and (is_idle or closing):
            await self._queue_ended(conversation, "follow-up", finished)
        elif is_idle and not closing and background.subagents:
            subagents = background.subagents
            text = wording.at_work(subagents, self._context.redact_for(conversation))
            task_news = TaskNews(conversation.id, "attend", "", self._continues(subagents))
            await self._queue(conversation, task_news, text, {})
        elif is_idle and not closing and background.is_asking:
            await self._queue(conversation, TaskNews(conversation.id, "ask"), wording.ASKS, {})

    async def _queue_ended(
        self, conversation: Conversation, kind: NewsKind, ended: list[Ended], more: str = ""
    ) -> None:
        for each in ended:
            await conversation.learn_secrets(each.output)
        gone = [each.task for each in ended]
        entries = TASKS.entry([task for task in conversation.tasks_in_flight if task not in gone])
        notes, for_model = list(map(wording.for_model, ended)), ""
        if kind == "notice":
            entries |= news.with_untold(conversation.state, notes)
        else:
            for_model = "\n\n".join(notes)
        said = wording.for_room(ended, self._context.redact_for(conversation))
        text = f"{said}\n\n{more}".strip()
        task_news = TaskNews(conversation.id, kind, for_model, self._continues(gone))
        await self._queue(conversation, task_news, text, entries)
        conversation.session.background.take_ended(ended)

    def _continues(self, tasks: list[Task]) -> bool:
        """Whether a turn about these tasks shares the budget and the `/undo` of the last one."""
        return not any(task in self._of_earlier_messages for task in tasks)

    async def _queue(
        self, conversation: Conversation, task_news: TaskNews, text: str, entries: dict[str, str]
    ) -> None:
        home, place, key = self._room.address, self._room.place, uuid.uuid4().hex
        job = await news.store(self._context, home, place, key, text, task_news, entries)
        conversation.note_stored(entries)
        if job:
            self._put(job)


def _has_news(background: Background) -> bool:
    return bool(background.ended or background.subagents or background.is_asking)
