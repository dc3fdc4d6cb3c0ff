"""The messages that background tasks put in a channel's inbox, and how each is answered."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from cauce.core.background import Ended, TaskNews
from cauce.core.errors import StoreError
from cauce.core.incoming import Address, Incoming
from cauce.core.messages import Message
from cauce.core.state import LEARNT, TASKS, TASKS_UNTOLD, State
from cauce.core.work import Errand
from cauce.gateway.background import wording
from cauce.gateway.context import ChannelContext
from cauce.gateway.invocation import RoomView, StartTurn
from cauce.gateway.triggers.submissions import submitted
from cauce.output.learnt import Learnt
from cauce.store.conversations import Conversations
from cauce.store.inbox import Job

MAX_UNTOLD = 16
_NOT_CURRENT = "Its conversation is no longer the current one. The agent is told if that goes on."


def with_untold(state: State, notes: list[str]) -> dict[str, str]:
    """The entry by which the model is told these too with the next message."""
    return TASKS_UNTOLD.entry([*TASKS_UNTOLD.read(state), *notes][-MAX_UNTOLD:])


async def store(
    context: ChannelContext,
    home: Address,
    place: Address,
    key: str,
    text: str,
    news: TaskNews,
    entries: Mapping[str, str],
) -> Job | None:
    """In one write with the `entries` of its conversation's state. Raises `StoreError`."""
    message: Incoming = submitted(place, text, wording.ORIGIN, key)
    message = replace(message, task_news=news, home=home if home != place else None)
    change = Conversations(context.db).merging(news.conversation, entries)
    return await context.inbox.add_now(message, [change])


async def store_those_of_a_restart(context: ChannelContext) -> None:
    """Before any room is open, so every task that a conversation lists has ended."""
    conversations = Conversations(context.db)
    for stored in await conversations.with_entries_in(TASKS, context.channel.name):
        ended = [Ended(task, "was ended by a restart") for task in TASKS.read(stored.state)]
        redact = context.policy.knowing(Learnt(LEARNT.read(stored.state))).redact
        text, news = wording.for_room(ended, redact), TaskNews(stored.id, "notice")
        entries = TASKS.entry([]) | with_untold(stored.state, list(map(wording.for_model, ended)))
        home, key = stored.address, f"restart:{ended[0].task.id}"
        # On a full disk the list stays, and the room says so when it next loads the conversation.
        with suppress(StoreError):
            await store(context, home, home.place, key, text, news, entries)


async def answer(room: RoomView, message: Incoming) -> str | StartTurn | None:
    """What to say, or the turn to run. None if what it was queued for is over."""
    news, text = message.task_news, message.text
    if news is None or news.kind == "notice":
        return text
    conversation = await room.conversation()
    background, is_current = conversation.session.background, conversation.id == news.conversation
    match news.kind:
        case "follow-up" if is_current:
            return StartTurn(Message("user", f"{news.for_model}\n\n{wording.FOLLOW_UP}"), text)
        case "follow-up":
            conversations = Conversations(conversation.db)
            entries = with_untold(await conversations.state(news.conversation), [news.for_model])
            await conversation.db.write(conversations.merging(news.conversation, entries))
            return f"{text}\n\n{_NOT_CURRENT}"
        case "attend" if is_current and background.subagents:
            return StartTurn(Message("user", wording.ATTENDING), text, attends=True)
        case "ask" if is_current and background.is_asking:
            return StartTurn(Message("user", ""), text, errand=Errand("ask"))
    return None
