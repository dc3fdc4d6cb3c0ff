"""The commands that change which conversation a room is in, and with which agent."""

import time

from cauce.core.session import Host, TerminalSession
from cauce.core.state import RACE
from cauce.gateway import catalog
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import Invocation, RoomView, StartTurn
from cauce.gateway.races.commands import discard_attempts
from cauce.output import wording
from cauce.output.fences import code_span, literal
from cauce.output.policy import OutputPolicy
from cauce.store.conversations import Conversations, Listed
from cauce.store.web import WebStore

_LISTED = 15
_LISTED_FROM_TERMINALS = 10
_LISTED_FROM_OTHER_ROOMS = 50
_TITLE_CHARS = 60


async def new(call: Invocation) -> str | StartTurn:
    kept = "" if call.is_rerun else await _end_current(call)
    said = f"Started a new conversation.{kept}{_mode_note(await call.room.conversation())}"
    return StartTurn(call.argument, said) if call.argument else said


async def agent(call: Invocation) -> str:
    context, current = call.room.context, call.room.current
    current.refuse_in_cauce_open()
    if chosen := context.agent_named(call.argument):
        return await _switch_to(chosen, call)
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
    known, policy = await _resumable(call), call.room.context.policy
    lines = []
    for number, each in enumerate(known, 1):
        if isinstance(each, TerminalSession):
            facts = ["in a terminal", _date(each.modified)]
        else:
            facts = [wording.turns(each.turns), _date(each.last_active)]
            if each.current:
                facts.append("**current**")
        lines.append(f"{number}. {_title(each, policy)} ({', '.join(facts)})")
    parts = ["\n".join(lines), "`/resume NUMBER` returns to one."] if lines else []
    parts += await _rest_of_the_list(call.room, known)
    return "\n\n".join(parts) or "There are no conversations here yet."


async def resume(call: Invocation) -> str:
    known = await _resumable(call)
    wanted = call.argument.lower()
    numbered = {str(number): each for number, each in enumerate(known, 1)}
    found = numbered.get(wanted)
    if found is None:  # An id also finds one that is too old to be listed.
        candidates = [*known, *await _of_this_agent(call.room)]
        found = next((each for each in candidates if each.id == wanted), None)
    if isinstance(found, TerminalSession):
        return await _adopt(call, found)
    if found:
        return await _return_to(call, found)
    if call.argument and known:
        return f"There is no such conversation here.\n\n{await sessions(call)}"
    return await sessions(call)


async def _switch_to(agent: Host, call: Invocation) -> str:
    room, current = call.room, call.room.current
    name = f"**{literal(agent.name)}**"
    previous = await current.chosen_agent()
    if not call.by_approver:
        next_mode = await current.mode_of(agent.name)
        if next_mode.is_looser_than(await current.mode_of(previous)):
            return f"Only an approver may switch to {name}, as its mode here is looser."
    left = current.loaded
    await current.switch_to(agent)
    conversation = await room.conversation()
    where = "in a new conversation"
    if conversation.history:
        where = f"and goes on after {wording.turns(len(conversation.history))}"
    said = f"{name} answers here now, {where}.{_mode_note(conversation)}"
    if left and left.id != conversation.id and RACE.read(left.state):
        said += "\n\nThe race's attempts still wait. `/pick N` goes back to that conversation."
    if previous != agent.name and await room.context.postponed.cancel(room.address):
        said += (
            f"\n\n⚠ The turn of **{literal(previous)}** will not go on by itself after the usage "
            "limit. Switch back and use `/continue`."
        )
    return said


async def _return_to(call: Invocation, conversation: Listed) -> str:
    room = call.room
    if conversation.current:
        return "That conversation is the current one."
    kept = await _end_current(call)
    await Conversations(room.context.db).set_current(conversation.id, True)
    return f"Back in “{_title(conversation, room.context.policy)}”.{kept}"


async def _adopt(call: Invocation, session: TerminalSession) -> str:
    room = call.room
    adopted = await (await room.conversation()).agent.adopt(session)
    kept = await _end_current(call)
    await (await room.conversation()).begin_with(adopted, session.title)
    return (
        f"This goes on from a copy of “{_title(session, room.context.policy)}”, in the agent's "
        f"own folder. The terminal's session stays as it is.{kept}"
    )


async def _resumable(call: Invocation) -> list[Listed | TerminalSession]:
    """What `/sessions` numbers. A terminal's may hold anything, so only the owner sees those."""
    call.room.current.refuse_in_cauce_open()
    own = (await _of_this_agent(call.room))[:_LISTED]
    if not (call.by_owner and call.message.private):
        return list(own)
    agent = (await call.room.conversation()).agent
    return [*own, *await agent.terminal_sessions(_LISTED_FROM_TERMINALS)]


async def _rest_of_the_list(room: RoomView, numbered: list[Listed | TerminalSession]) -> list[str]:
    """What the channel's own list has besides. `/resume` cannot bring those to this room."""
    context, ids = room.context, {each.id for each in numbered}
    if not context.channel.lists_rooms:
        return []
    elsewhere = await catalog.rooms_elsewhere(context)
    rooms = await WebStore(context.db, context.channel.name).rooms(leaving_out=elsewhere)
    others = []
    for entry in await catalog.entries(context, rooms):
        is_this_one = entry.room == room.address.room and not entry.earlier_id
        if not (is_this_one or entry.earlier_id in ids):
            others.append(entry)
    if not others:
        return []
    lines = [
        f"- {literal(each.title)} ({wording.turns(each.turns)}, {_date(each.at)})"
        for each in others[:_LISTED_FROM_OTHER_ROOMS]
    ]
    if len(others) > len(lines):
        lines.append(f"- and {len(others) - len(lines):,} more")
    return ["To go on with one of these, choose it in the list:", "\n".join(lines)]


async def _of_this_agent(room: RoomView) -> list[Listed]:
    context, agent = room.context, (await room.conversation()).agent
    listing = await Conversations(context.db).listing(context.channel.name, room.address)
    return [each for each in listing if each.agent == agent.name]


def _title(conversation: Listed | TerminalSession, policy: OutputPolicy) -> str:
    is_cut = isinstance(conversation, Listed) and conversation.title_is_cut
    return literal(wording.one_line(policy.redact(conversation.title, is_cut), _TITLE_CHARS))


def _date(seconds: float) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(seconds))


async def _end_current(call: Invocation) -> str:
    """End the current conversation. Returns sentences on where its work is kept."""
    attempts = await discard_attempts(call)
    room = call.room
    branches = await room.current.end()
    await room.context.failures.clear(room.address.place)
    kept = ""
    if branches:
        named = ", ".join(map(code_span, branches))
        kept = (
            f" The last one's work is kept: its commits on the branch {named}, "
            "and anything uncommitted only in that branch's worktree."
        )
    return f"{kept} {attempts}" if attempts else kept


def _mode_note(conversation: Conversation) -> str:
    name = conversation.mode.name
    return "" if name == "default" else f" The mode is **{name}**."
