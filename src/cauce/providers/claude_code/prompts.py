"""A turn as the message that the CLI is given: text, `/compact`, or a command of the set-up."""

from cauce.core.session import PastTurn, Turn
from cauce.providers.claude_code.history import content_of
from cauce.providers.claude_code.lines import Prompt
from cauce.providers.claude_code.plugins import Command


def prompt_for(turn: Turn, missed: list[PastTurn], commands: list[Command]) -> Prompt:
    if turn.compact:
        return Prompt("/compact", is_command=True)
    name, *arguments = turn.typed[1:].split(maxsplit=1) or [""]
    command = next((each for each in commands if each.name.casefold() == name.casefold()), None)
    if command is None:
        return Prompt(content_of(turn.message, missed), attends=turn.attends)
    # The CLI takes a command only from the last block.
    before = turn.message.text.removesuffix(turn.typed)
    blocks = content_of(turn.message, missed, before)
    line = " ".join([command.text, *arguments])
    return Prompt([*blocks, {"type": "text", "text": line}], is_command=True)
