"""The commands that change which conversation a room is in, and with which agent."""

import time

from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import Invocation, RoomView, StartTurn
from cauce.output import wording
from cauce.output.fences import code_span, literal
from cauce.store.conversations import Conversations, Listed

_LISTED = 15
_TITLE_CHARS = 60


async def new(call: Invocation) -> str | StartTurn:
    branches = [] if call.again else await call.room.current.end()
    said = f"Started a new conversation.{_kept(branches)}{_mode(await call.room.conversation())}"
    return StartTurn(call.argument, said) if call.argument else said


async def agent(call: Invocation) -> str:
    context, current = call.room.context, call.room.current
    if chosen := context.agent_named(call.argument):
        await current.switch_to(chosen)
        conversation = await current.get()
        where = "in a new conversation"
        if conversation.history:
            where = f"and goes on after {wording.turns(len(conversation.history))}"
        return f"**{literal(chosen.name)}** answers here now, {where}.{_mode(conversation)}"
    answering = context.agent_named(await current.chosen_agent())
    lines = [
        f"- {code_span(each.name)}, on {code_span(each.model_names[0])}"
        + (" (**answers here**)" if each is answering else "")
        for each in context.agents
    ]
    how = "`/agent NAME` switches. Each agent keeps its conversation."
    if len(context.agents) == 1:
        how = "To choose among several, list them in the channel's `agents`."
    heading = ["There is no such agent here.", ""] if call.argument else []
    return "\n".join([*heading, *lines, "", how])


async def sessions(call: Invocation) -> str:
    lines = []
    for number, each in enumerate((await _known(call.room))[:_LISTED], 1):
        facts = [
            wording.turns(each.turns),
            time.strftime("%d %b %H:%M", time.localtime(each.last_active)),
        ]
        if each.current:
            facts.append("**current**")
        lines.append(f"{number}. {_title(each, call.room.context)} ({', '.join(facts)})")
    if not lines:
        return "There are no conversations here yet."
    return "\n".join([*lines, "", "`/resume NUMBER` returns to one."])


async def resume(call: Invocation) -> str:
    room, known = call.room, await _known(call.room)
    for number, each in enumerate(known, 1):
        if call.argument.lower() in (str(number), each.id):
            if each.current:
                return "That conversation is the current one."
            branches = await room.current.end()
            await Conversations(room.context.db).set_current(each.id, True)
            return f"Back in “{_title(each, room.context)}”.{_kept(branches)}"
    if call.argument and known:
        return f"There is no such conversation here.\n\n{await sessions(call)}"
    return await sessions(call)


async def _known(room: RoomView) -> list[Listed]:
    context, agent = room.context, (await room.conversation()).agent
    listing = await Conversations(context.db).listing(context.channel.name, room.address)
    return [each for each in listing if each.agent == agent.name]


def _title(conversation: Listed, context: ChannelContext) -> str:
    title = " ".join(context.policy.redact(conversation.title, conversation.title_is_cut).split())
    if len(title) > _TITLE_CHARS:
        title = f"{title[:_TITLE_CHARS]}…"
    return literal(title)


def _kept(branches: list[str]) -> str:
    named = ", ".join(map(code_span, branches))
    return f" The last one's work is on the branch {named}." if branches else ""


def _mode(conversation: Conversation) -> str:
    name = conversation.mode.name
    return "" if name == "default" else f" The mode is **{name}**."
