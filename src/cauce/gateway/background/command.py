"""`/tasks`: lists a conversation's background tasks, and stops them."""

import time

from cauce.core.background import Background, Task
from cauce.gateway.background import wording
from cauce.gateway.excerpts import Redact
from cauce.gateway.invocation import Invocation
from cauce.output.wording import duration

_HOW = "`/tasks stop NUMBER` ends one, and `/tasks stop all` all of them."


async def tasks(call: Invocation) -> str:
    conversation = await call.room.conversation()
    background = conversation.session.background
    if not background.running:
        if conversation.agent.outlives_gateway:
            return "An agent on a worker runs nothing in the background."
        return "No background task is running in this conversation."
    listing = _listing(background, call.room.context.redact_for(conversation))
    match call.argument.lower().split():
        case []:
            return listing
        case ["stop", "all"]:
            return await stop_tasks(call, background.running)
        case ["stop", number] if chosen := _numbered(background, number):
            return await stop_tasks(call, chosen)
    return f"Nothing was stopped.\n\n{listing}"


async def stop_tasks(call: Invocation, chosen: list[Task]) -> str:
    """Returns what the room is told."""
    conversation = await call.room.conversation()
    background = conversation.session.background
    for task in chosen:
        background.stop(task, "was stopped")
    cut = [each for each in background.ended if each.task in chosen]
    return await call.room.follow_ups.account_for(conversation, cut)


def _numbered(background: Background, number: str) -> list[Task]:
    return [task for task in background.running if str(task.number) == number]


def _listing(background: Background, redact: Redact) -> str:
    lines = [
        f"- {wording.name(task, redact)}, for {duration(time.time() - task.started)}"
        for task in background.running
    ]
    lifetime = f"Each is ended after {background.lifetime_secs / 3600:g} h."
    return "\n".join([*lines, "", f"{lifetime} {_HOW}"])
