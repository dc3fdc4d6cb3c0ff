"""Chat commands. They begin with `/` or `!`, since several clients keep `/` for themselves."""

import shlex
import time
from typing import Protocol

from cauce.core.channel import Address
from cauce.core.commands import COMMANDS, Command
from cauce.core.events import FileSent
from cauce.core.session import MODEL, WORKDIR, WORKER
from cauce.delivery.reply import Reply
from cauce.gateway.context import ChannelContext
from cauce.gateway.conversation import Conversation
from cauce.output import wording
from cauce.output.fences import code_block, code_span, literal
from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations, Listed

_LISTED = 15
_TITLE_CHARS = 60
_SUMMARY_LINES = 40


class Place(Protocol):
    """A room, as its commands see it."""

    context: ChannelContext
    address: Address

    @property
    def activity(self) -> str: ...

    async def conversation(self) -> Conversation: ...

    async def end_conversation(self) -> list[str]: ...


async def run_command(command: Command, room: Place, reply: Reply) -> str:
    """Those that start no turn. Returns the answer, as Markdown."""
    match command.name:
        case "new":
            return f"Started a new conversation.{_kept(await room.end_conversation())}"
        case "status":
            return await _status(room)
        case "model":
            return await _model(room, command.argument)
        case "usage":
            return await _usage(room)
        case "diff":
            return await _diff(room, reply)
        case "sessions" | "resume":
            return await _sessions(room, command.argument if command.name == "resume" else "")
        case "retry":
            return "There is no message to try again."
        case "stop":
            return "Nothing is running."
    lines = [f"- `/{name}`: {meaning}" for name, meaning in COMMANDS.items()]
    return "\n".join([*lines, "", "`!` works in place of `/`."])


def _kept(branches: list[str]) -> str:
    named = ", ".join(map(code_span, branches))
    return f" The last one's work is on the branch {named}." if branches else ""


async def _status(room: Place) -> str:
    conversation = await room.conversation()
    state, turns = conversation.stored.state, wording.turns(len(conversation.history))
    facts = {
        "Agent": f"{literal(room.context.agent.name)}, on {code_span(conversation.model)}",
        "Now": room.activity,
        "Conversation": f"{code_span(conversation.stored.id)}, {turns}",
        "Worker": literal(state.get(WORKER, "")),
        "Folder": state.get(WORKDIR) and code_span(state[WORKDIR]),
        "Branch": state.get("worktree_branch") and code_span(state["worktree_branch"]),
    }
    text = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items() if fact)
    if opener := state.get("open_with"):
        line = f"cd {shlex.quote(state.get(WORKDIR, '.'))} && {opener}"
        text += f"\n\nTo open this session in a terminal:\n\n{code_block(line, 'sh')}"
    return text


async def _model(room: Place, wanted: str) -> str:
    conversation, names = await room.conversation(), room.context.agent.model_names
    for name in names:
        if name.casefold() == wanted.casefold():
            await conversation.remember({MODEL: name})
            return f"This conversation now uses {code_span(name)}."
    listed = ", ".join(map(code_span, names))
    refusal = "The config does not permit that model. " * bool(wanted)
    return f"{refusal}This conversation uses {code_span(conversation.model)}. Permitted: {listed}."


async def _usage(room: Place) -> str:
    accounts, agent = Accounts(room.context.db), room.context.agent
    here = await accounts.spent_in((await room.conversation()).stored.id)
    today = await accounts.spent_today(agent.name)
    lines = [
        f"- **This conversation:** {wording.spend(here)}",
        f"- **{literal(agent.name)} today:** {wording.spend(today)}",
    ]
    budgets = {"a turn": agent.budget.per_turn_usd, "a day": agent.budget.per_day_usd}
    if limits := ", ".join(f"${usd:g} {per}" for per, usd in budgets.items() if usd):
        lines.append(f"- **Budget:** {limits}")
    return "\n".join(lines)


async def _diff(room: Place, reply: Reply) -> str:
    conversation = await room.conversation()
    stored = conversation.stored
    changes = await room.context.agent.changes(stored.state, stored.created)
    if not changes.summary:
        return "This conversation has changed nothing."
    lines = changes.summary.splitlines()
    if len(lines) > _SUMMARY_LINES:
        lines = [*lines[: _SUMMARY_LINES - 2], " …", lines[-1]]
    summary = code_block("\n".join(lines))
    if not changes.patch:
        return f"This conversation has changed nothing that can be shown.\n\n{summary}"
    patch = FileSent("changes.diff", changes.patch, altered=changes.altered)
    if warning := (await reply.send_file(patch)).warning:
        await conversation.tell_model(f"The user asked for /diff. {warning}")
    return summary


async def _sessions(room: Place, wanted: str) -> str:
    context, store = room.context, Conversations(room.context.db)
    listing = await store.listing(context.limited.channel.name, room.address)
    known = [each for each in listing if each.agent == context.agent.name]
    for number, each in enumerate(known, 1):
        if wanted.lower() in (str(number), each.id):
            if each.current:
                return "That conversation is the current one."
            branches = await room.end_conversation()
            await store.set_current(each.id, True)
            return f"Back in “{_title(each, context)}”.{_kept(branches)}"
    lines = [
        f"{number}. {_title(each, context)} ({wording.turns(each.turns)}, "
        f"{time.strftime('%d %b %H:%M', time.localtime(each.last_active))}"
        f"{', **current**' * each.current})"
        for number, each in enumerate(known[:_LISTED], 1)
    ]
    if not lines:
        return "There are no conversations here yet."
    refusal = "There is no such conversation here.\n\n" * bool(wanted)
    return refusal + "\n".join([*lines, "", "`/resume NUMBER` returns to one."])


def _title(conversation: Listed, context: ChannelContext) -> str:
    title = " ".join(context.policy.redact(conversation.title, conversation.title_is_cut).split())
    return literal(title[:_TITLE_CHARS] + "…" * (len(title) > _TITLE_CHARS))
