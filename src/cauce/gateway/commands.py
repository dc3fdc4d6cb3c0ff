"""Chat commands. They begin with `/` or `!`, since several clients keep `/` for themselves.

To add one, write its handler and give it a row in `COMMANDS`. `/help`, the platforms' menus and
the manual are all made from that table.
"""

import re
import shlex
import time

from cauce.core.channel import Incoming, MenuEntry
from cauce.core.messages import Message
from cauce.core.state import MODEL, OPEN_WITH, SANDBOX_HOME, WORKDIR, WORKER, WorktreeRecord
from cauce.gateway import work_commands
from cauce.gateway.context import ChannelContext
from cauce.gateway.invocation import Command, Invocation, RoomView, StartTurn
from cauce.output import wording
from cauce.output.fences import code_block, code_span, literal
from cauce.store.accounts import Accounts
from cauce.store.conversations import Conversations, Listed

_COMMAND = re.compile(r"[/!]([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_LISTED = 15
_TITLE_CHARS = 60


def read_command(message: Incoming) -> tuple[Command | None, str]:
    """The command and its argument. Only a person gives commands.

    Anything else, such as `/etc/hosts is wrong`, is a message for the model.
    """
    found = _COMMAND.fullmatch(message.text.strip())
    if message.origin or not found:
        return None, ""
    return COMMANDS.get(found[1].lower()), found[2] or ""


async def _help(call: Invocation) -> str:
    lines = [f"- `/{command.name}`: {command.help}" for command in COMMANDS.values()]
    return "\n".join([*lines, "", "`!` works in place of `/`."])


async def _new(call: Invocation) -> str | StartTurn:
    branches = [] if call.again else await call.room.end_conversation()
    if call.argument:
        return StartTurn(call.argument)
    return f"Started a new conversation.{_kept(branches)}"


async def _stop(call: Invocation) -> str:
    """The gateway acts on it itself if there is a turn to stop."""
    conversation = await call.room.conversation()
    if SANDBOX_HOME.read(conversation.state) and not conversation.agent.outlives_gateway:
        await conversation.close()
        return "No turn is running. Anything that was left running in the sandbox has ended."
    return "Nothing is running."


async def _status(call: Invocation) -> str:
    conversation = await call.room.conversation()
    state, turns = conversation.state, wording.turns(len(conversation.history))
    folder, branch = WORKDIR.read(state), WorktreeRecord.read(state).branch
    facts = {
        "Agent": f"{literal(conversation.agent.name)}, on {code_span(conversation.model)}",
        "Now": call.room.activity,
        "Conversation": f"{code_span(conversation.id)}, {turns}",
        "Worker": literal(WORKER.read(state)),
        "Folder": folder and code_span(folder),
        "Branch": branch and code_span(branch),
        "Sandbox": SANDBOX_HOME.read(state) and "on",
    }
    text = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items() if fact)
    if opener := OPEN_WITH.read(state):
        line = f"cd {shlex.quote(folder or '.')} && {opener}"
        text += f"\n\nTo open this session in a terminal:\n\n{code_block(line, 'sh')}"
    return text


async def _model(call: Invocation) -> str:
    conversation = await call.room.conversation()
    names = conversation.agent.model_names
    for name in names:
        if name.casefold() == call.argument.casefold():
            await conversation.remember(MODEL.entry(name))
            return f"This conversation now uses {code_span(name)}."
    listed = ", ".join(map(code_span, names))
    text = f"This conversation uses {code_span(conversation.model)}. Permitted: {listed}."
    if call.argument:
        return f"The config does not permit that model. {text}"
    return text


async def _usage(call: Invocation) -> str:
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


async def _permissions(call: Invocation) -> str:
    lasting = (await call.room.conversation()).lasting_grants
    grants = await lasting.all()
    action, _, subject = call.argument.casefold().partition(" ")
    revoked = [each for each in grants if action == "revoke" and each.label == subject.strip()]
    for grant in revoked:
        await lasting.revoke(grant)
    if revoked:
        return f"{code_span(revoked[0].label)} is no longer allowed from the next turn on."
    if not grants:
        return "This agent has no lasting grant."
    heading = "There is no such grant. Allowed" if call.argument else "Allowed"
    lines = [f"- {code_span(label)}" for label in dict.fromkeys(each.label for each in grants)]
    how = "`/permissions revoke HOST` takes one back."
    return "\n".join([f"{heading} in all of this agent's conversations:", "", *lines, "", how])


async def _retry(call: Invocation) -> str | StartTurn:
    conversation = await call.room.conversation()
    if conversation.last_message is None:
        return "There is no message to try again."
    return StartTurn(conversation.last_message)


async def _compact(call: Invocation) -> StartTurn:
    return StartTurn(Message("user", ""))


async def _sessions(call: Invocation) -> str:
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


async def _resume(call: Invocation) -> str:
    room, known = call.room, await _known(call.room)
    for number, each in enumerate(known, 1):
        if call.argument.lower() in (str(number), each.id):
            if each.current:
                return "That conversation is the current one."
            branches = await room.end_conversation()
            await Conversations(room.context.db).set_current(each.id, True)
            return f"Back in “{_title(each, room.context)}”.{_kept(branches)}"
    if call.argument and known:
        return f"There is no such conversation here.\n\n{await _sessions(call)}"
    return await _sessions(call)


async def _known(room: RoomView) -> list[Listed]:
    context = room.context
    listing = await Conversations(context.db).listing(context.channel.name, room.address)
    return [each for each in listing if each.agent == context.agent.name]


def _title(conversation: Listed, context: ChannelContext) -> str:
    title = " ".join(context.policy.redact(conversation.title, conversation.title_is_cut).split())
    if len(title) > _TITLE_CHARS:
        title = f"{title[:_TITLE_CHARS]}…"
    return literal(title)


def _kept(branches: list[str]) -> str:
    named = ", ".join(map(code_span, branches))
    return f" The last one's work is on the branch {named}." if branches else ""


COMMANDS = {
    command.name: command
    for command in (
        Command("help", "List the commands", _help, waits=False),
        Command("new", "Start a new conversation", _new, argument="The first message"),
        Command("stop", "Stop the running turn", _stop),
        Command("status", "Show the model, the branch and what is going on", _status, waits=False),
        Command("model", "Show or change the model", _model, argument="Its name"),
        Command("usage", "Show tokens and cost", _usage, waits=False),
        Command(
            "permissions",
            "List or revoke lasting grants",
            _permissions,
            waits=False,
            argument="revoke HOST",
        ),
        Command("retry", "Send the last message again", _retry),
        Command("compact", "Summarise the conversation to make room", _compact),
        Command(
            "diff",
            "Show what this conversation has changed",
            work_commands.diff,
            waits=False,
            argument="One file or folder",
        ),
        Command("check", "Run the check", work_commands.check, for_approvers=True),
        Command("undo", "Take back the last turn", work_commands.undo, for_approvers=True),
        Command(
            "merge",
            "Check the work, and merge it into the base",
            work_commands.merge,
            argument="resolve, to hand a conflict to the agent",
            for_approvers=True,
        ),
        Command(
            "pr", "Push the work, and open a pull request", work_commands.pr, for_approvers=True
        ),
        Command("discard", "Drop the work", work_commands.discard, for_approvers=True),
        Command("sessions", "List earlier conversations", _sessions, waits=False),
        Command("resume", "Return to an earlier conversation", _resume, argument="Its number"),
    )
}
MENU = [MenuEntry(each.name, each.help, each.argument) for each in COMMANDS.values()]
