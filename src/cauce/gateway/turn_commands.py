"""The commands that begin a turn, or say when one is to run."""

import time
import uuid

from cauce.core.incoming import Incoming
from cauce.core.messages import Message, TextPart
from cauce.core.state import LAST_TYPED, SANDBOX_HOME, TAKEN_IN
from cauce.gateway.background.command import stop_tasks
from cauce.gateway.invocation import Invocation, StartTurn
from cauce.gateway.usage_limit import GO_ON, GO_ON_AFTER_THE_LIMIT, MARGIN_SECS, spell_time


async def send(call: Invocation) -> str | StartTurn:
    """`/queue`, and a `/steer` that no turn has taken in."""
    if not call.argument:
        examples = "`/steer use Decimal` or `/queue now the tests`"
        return f"Write the message after the command, as in {examples}."
    return StartTurn(call.argument)


async def go_on(call: Invocation) -> str | StartTurn:
    """Before the limit ends, it stores a copy of itself that is carried out then."""
    conversation = await call.room.conversation()
    message, context = call.message, call.room.context
    ends = conversation.endings[-1].limit_ends if conversation.history else None
    if ends is None and message.not_before:
        return "The usage limit has ended. The conversation has moved on, so nothing is run."
    if not (conversation.history or call.argument):
        return "There is no turn to go on with."
    if ends is None:
        return StartTurn(f"{GO_ON} {call.argument}".strip())
    if (due := ends + MARGIN_SECS) > max(time.time(), message.not_before or 0):
        later = Incoming(
            id=f"later:{uuid.uuid4().hex}",
            address=message.address,
            home=message.home,
            sender=message.sender,
            text=message.text,
            not_before=due,
        )
        await context.postponed.add(later)
        return f"⏰ The turn goes on {spell_time(due)}. /stop calls that off."
    words = f"{GO_ON_AFTER_THE_LIMIT}\n\n{call.argument}".strip()
    return StartTurn(words, "▶ The usage limit has ended.")


async def stop(call: Invocation) -> str:
    """The gateway acts on it itself if there is a turn to stop."""
    room = call.room
    if await room.context.postponed.cancel(room.address):
        return "The turn will not go on after the usage limit."
    conversation = await room.conversation()
    stopped = ""
    if running := conversation.session.background.running:
        stopped = await stop_tasks(call, running)
    if SANDBOX_HOME.read(conversation.state) and not conversation.agent.outlives_gateway:
        await conversation.close()
        ended = "No turn is running. Anything that was left running in the sandbox has ended."
        return f"{stopped}\n\n{ended}".strip()
    return stopped or "Nothing is running."


async def retry(call: Invocation) -> str | StartTurn:
    """The last message, with those that joined its turn, and any words that are said now."""
    conversation = await call.room.conversation()
    message, state = conversation.last_message, conversation.state
    if message is None:
        return "There is no message to try again."
    added = [TextPart(words) for words in [*TAKEN_IN.read(state), call.argument] if words]
    if added:
        message = Message("user", [*message.parts, *added])
    return StartTurn(message, typed=LAST_TYPED.read(state))


async def compact(call: Invocation) -> StartTurn:
    return StartTurn(Message("user", ""))
