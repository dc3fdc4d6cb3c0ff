"""The chat commands, which channels put in their menus, and how one is told from a message."""

import re
from typing import NamedTuple

COMMANDS = {
    "help": "List the commands",
    "new": "Start a new conversation",
    "stop": "Stop the running turn",
    "status": "Show the model, the branch and what is going on",
    "model": "Show or change the model",
    "usage": "Show tokens and cost",
    "retry": "Send the last message again",
    "compact": "Summarise the conversation to make room",
    "diff": "Show what this conversation has changed",
    "sessions": "List earlier conversations",
    "resume": "Return to an earlier conversation",
}
AT_ONCE = ("help", "status", "usage", "diff", "sessions")
"""They change nothing, so they need not wait for the running turn."""

_COMMAND = re.compile(r"[/!]([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


class Command(NamedTuple):
    name: str
    argument: str


def read_command(text: str) -> Command | None:
    """Anything else, such as `/etc/hosts is wrong`, is a message for the model."""
    found = _COMMAND.fullmatch(text.strip())
    if found and found[1].lower() in COMMANDS:
        return Command(found[1].lower(), found[2] or "")
    return None
