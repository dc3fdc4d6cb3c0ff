"""Chat commands. They begin with `/` or `!`, since several clients keep `/` for themselves.

To add one, write its handler and give it a row in `COMMANDS`. `/help`, the platforms' menus and
the manual are all made from that table.
"""

import re
import textwrap
from contextlib import suppress

from cauce.core.channel import MenuEntry
from cauce.core.errors import CauceError
from cauce.core.incoming import Incoming
from cauce.gateway import (
    conversation_commands,
    permission_commands,
    schedule_commands,
    status_commands,
    turn_commands,
    work_commands,
)
from cauce.gateway.background.command import tasks
from cauce.gateway.invocation import Command, Invocation
from cauce.gateway.races import commands as race_commands
from cauce.gateway.usage_limit import GO_ON
from cauce.output.fences import code_span, literal

_COMMAND = re.compile(r"[/!]([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_ABOUT_CHARS = 100
_ANY_COMMAND = re.compile(r"\s*[/!][\w:.-]+(\s|$)")


def read_command(message: Incoming) -> tuple[Command | None, str]:
    """The command and its argument. Only a person gives commands.

    Anything else, such as `/etc/hosts is wrong`, is a message for the model.
    """
    found = _COMMAND.fullmatch(message.text.strip())
    if message.origin or not found:
        return None, ""
    return COMMANDS.get(found[1].lower()), found[2] or ""


def looks_like_command(text: str) -> bool:
    """It may name one of the agent's own commands, which only its session can tell."""
    return bool(_ANY_COMMAND.match(text))


async def _help(call: Invocation) -> str:
    lines = [f"- `/{command.name}`: {command.help}" for command in COMMANDS.values()]
    with suppress(CauceError):  # The list must come even if the agent cannot work.
        lines += await _own_commands(call)
    return "\n".join([*lines, "", "`!` works in place of `/`."])


async def _reload(call: Invocation) -> str:
    reload = call.room.context.reload
    return await reload() if reload else "Only `cauce serve` reloads its config."


async def _own_commands(call: Invocation) -> list[str]:
    conversation, policy = await call.room.conversation(), call.room.context.policy
    lines = []
    for own in await conversation.agent.own_commands(conversation.state):
        is_taken = own.name.lower() in COMMANDS
        to_type = f"/queue /{own.name}" if is_taken else f"/{own.name}"
        about = textwrap.shorten(policy.redact(own.description), _ABOUT_CHARS, placeholder="…")
        lines.append(f"- {code_span(to_type)}: {literal(about)}")
    return ["", "The agent's own:", "", *lines] if lines else []


COMMANDS = {
    command.name: command
    for command in (
        Command("help", "List the commands", _help, waits=False),
        Command(
            "new",
            "Start a new conversation",
            conversation_commands.new,
            argument="The first message",
        ),
        Command("stop", "Stop the running turn", turn_commands.stop),
        Command(
            "steer",
            "Send a message into the running turn",
            turn_commands.send,
            argument="The message",
            read_only_when_bare=True,
            is_a_message=True,
        ),
        Command(
            "queue",
            "Send a message after the running turn",
            turn_commands.send,
            argument="The message",
            read_only_when_bare=True,
            is_a_message=True,
        ),
        Command(
            "status",
            "Show the model, the branch and what is going on",
            status_commands.status,
            waits=False,
        ),
        Command(
            "agent",
            "List the agents, or choose the one that answers here",
            conversation_commands.agent,
            argument="Its name",
            read_only_when_bare=True,
        ),
        Command(
            "model",
            "Show or change the model",
            status_commands.model,
            argument="Its name",
            refused_while_attempts_wait=True,
            read_only_when_bare=True,
        ),
        Command(
            "mode",
            "Show or change how freely the agent works",
            permission_commands.mode,
            argument="plan, ask, auto or default",
            read_only_when_bare=True,
        ),
        Command(
            "permissions",
            "List or revoke lasting grants",
            permission_commands.permissions,
            waits=False,
            argument="revoke NUMBER",
        ),
        Command(
            "schedule",
            "List, add, pause or remove schedules",
            schedule_commands.schedule,
            waits=False,
            argument="add WHEN PROMPT, or pause, resume or remove NAME",
        ),
        Command(
            "tasks",
            "List or stop background tasks",
            tasks,
            waits=False,
            argument="stop NUMBER, or stop all",
        ),
        Command("reload", "Apply the changed config", _reload, waits=False, for_approvers=True),
        Command("usage", "Show tokens and cost", status_commands.usage, waits=False),
        Command(
            "retry",
            "Send the last message again",
            turn_commands.retry,
            refused_while_attempts_wait=True,
        ),
        Command(
            GO_ON,
            "Go on with the last turn, once any usage limit has ended",
            turn_commands.go_on,
            refused_while_attempts_wait=True,
        ),
        Command(
            "compact",
            "Summarise the conversation to make room",
            turn_commands.compact,
            refused_while_attempts_wait=True,
        ),
        Command(
            "diff",
            "Show what this conversation has changed",
            work_commands.diff,
            waits=False,
            argument="One file or folder, or the number of an attempt",
        ),
        Command(
            "check",
            "Run the check",
            work_commands.check,
            for_approvers=True,
            refused_while_attempts_wait=True,
        ),
        Command(
            "undo",
            "Take back the last turn",
            work_commands.undo,
            for_approvers=True,
            refused_while_attempts_wait=True,
        ),
        Command(
            "merge",
            "Check the work, and merge it into the base",
            work_commands.merge,
            argument="resolve, to hand a conflict to the agent",
            refused_while_attempts_wait=True,
            for_approvers=True,
        ),
        Command(
            "pr",
            "Push the work, and open a pull request",
            work_commands.pr,
            for_approvers=True,
            refused_while_attempts_wait=True,
        ),
        Command("discard", "Drop the work", work_commands.discard, for_approvers=True),
        Command(
            "race",
            "Run several attempts at a task at once",
            race_commands.race,
            argument="NAME,NAME TASK",
            read_only_when_bare=True,
        ),
        Command(
            "pick",
            "Keep one attempt of a race, and discard the others",
            race_commands.pick,
            argument="Its number, or none",
            for_approvers=True,
        ),
        Command(
            "sessions", "List earlier conversations", conversation_commands.sessions, waits=False
        ),
        Command(
            "resume",
            "Return to an earlier conversation",
            conversation_commands.resume,
            argument="Its number",
        ),
    )
}
MENU = [MenuEntry(each.name, each.help, each.argument) for each in COMMANDS.values()]
