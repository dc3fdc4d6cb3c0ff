"""The commands that show where a conversation stands, and `/model`."""

import shlex

from cauce.core.state import MODEL, OPEN_WITH, SANDBOX_HOME, WORKDIR, WORKER, WorktreeRecord
from cauce.gateway.conversation import Conversation
from cauce.gateway.invocation import Invocation, RoomView
from cauce.gateway.usage_limit import spell_time
from cauce.output import wording
from cauce.output.fences import code_block, code_span, literal
from cauce.store.accounts import Accounts


async def status(call: Invocation) -> str:
    conversation = await call.room.conversation()
    state, turns = conversation.state, wording.turns(len(conversation.history))
    folder, branch = WORKDIR.read(state), WorktreeRecord.read(state).branch
    facts = {
        "Agent": f"{literal(conversation.agent.name)}, on {code_span(conversation.model)}",
        "Now": _activity(call.room),
        "Also running": literal(", ".join(_firings_beside(call))),
        "Mode": "" if conversation.mode.name == "default" else conversation.mode.name,
        "Conversation": f"{code_span(conversation.id)}, {turns}",
        "Room": _room(call),
        "Context": _context_fill(conversation),
        "Worker": literal(WORKER.read(state)),
        "Folder": folder and code_span(folder),
        "Branch": branch and code_span(branch),
        "Sandbox": SANDBOX_HOME.read(state) and "on",
    }
    text = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items() if fact)
    context = call.room.context
    if not conversation.history or context.opened:
        return text
    flags = ["--config", str(context.config_path.absolute())] if context.config_path else []
    lines = [shlex.join(["cauce", "open", conversation.id, *flags])]
    if opener := OPEN_WITH.read(state):
        lines += [
            "# or, in Claude Code itself and under its own rules:",
            f"cd {shlex.quote(folder or '.')} && {opener}",
        ]
    commands = code_block("\n".join(lines), "sh")
    return f"{text}\n\nTo go on at the desk:\n\n{commands}"


def _firings_beside(call: Invocation) -> list[str]:
    room = call.room
    return [] if room.address.firing else room.context.firings.running_at(call.message.address)


def _room(call: Invocation) -> str:
    """As a trigger's `to` and `cauce send` name it."""
    address, context = call.message.address, call.room.context
    if not context.channel.durable:
        return ""
    room = code_span(address.room)
    return f"{room}, thread {code_span(address.thread)}" if address.thread else room


def _activity(room: RoomView) -> str:
    if due := room.context.postponed.due_at(room.address):
        return f"{room.activity}; goes on after a usage limit on {spell_time(due)}"
    return room.activity


def _context_fill(conversation: Conversation) -> str:
    """As the model's API counted it. A summary that cauce made has not been counted yet."""
    for ending in reversed(conversation.endings):
        if fill := ending.context:
            if not fill.window:
                return f"{fill.tokens:,} tokens"
            return (
                f"{fill.tokens / fill.window:.0%} full, {fill.tokens:,} of {fill.window:,} tokens"
            )
        if ending.finish_reason == "stop":
            break
    return ""


async def model(call: Invocation) -> str:
    conversation = await call.room.conversation()
    names = conversation.agent.model_names
    wanted = call.argument.casefold()
    found = [name for name in names if name.casefold() == wanted]
    found = found or [name for name in names if name.casefold().partition("/")[2] == wanted]
    if wanted and len(found) == 1:
        await conversation.remember(MODEL.entry(found[0]))
        return f"This conversation now uses {code_span(found[0])}."
    listed = ", ".join(map(code_span, names))
    text = f"This conversation uses {code_span(conversation.model)}. Permitted: {listed}."
    if call.argument:
        return (
            f"The config does not permit that model. {text} To add one, list it in the agent's "
            "`model_config`, as in `models: [claude-code/opus]`, and send `/reload`."
        )
    return text


async def usage(call: Invocation) -> str:
    conversation = await call.room.conversation()
    accounts, agent = Accounts(conversation.db), conversation.agent
    here = await accounts.spent_in(conversation.id)
    today = await accounts.spent_today(agent.name)
    lines = [
        f"- **This conversation:** {wording.spend(here)}",
        f"- **{literal(agent.name)} today:** {wording.spend(today)}",
    ]
    budgets = {"a turn": agent.budget.per_turn_usd, "a day": agent.budget.per_day_usd}
    if limits := ", ".join(f"${usd:g} {per}" for per, usd in budgets.items() if usd):
        lines.append(f"- **Budget:** {limits}")
    return "\n".join(lines)
