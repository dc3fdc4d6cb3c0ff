"""A turn as the message that the CLI is given: text, `/compact`, or a command of the set-up."""

from cauce.core.session import PastTurn, Turn
from cauce.providers.agent_cli.memory import images_to_resend, retold
from cauce.providers.claude_code.lines import Prompt, content_blocks
from cauce.providers.claude_code.plugins import Command


def prompt_for(turn: Turn, missed: list[PastTurn], commands: list[Command]) -> tuple[Prompt, str]:
    """The message, which retells the `missed` turns, and a notice if it lacks images of theirs."""
    if turn.compact:
        return Prompt("/compact", is_command=True), ""
    # A turn that drew nothing but an error has no messages.
    after_failure = bool(missed) and not missed[-1].messages
    images, notice = images_to_resend(missed, after_failure)
    images += turn.message.images
    if line := _command_line(turn.typed, commands):
        # The CLI takes a command only from the last block.
        before = turn.message.text.removesuffix(turn.typed)
        return Prompt(content_blocks(images, retold(missed), before, line), is_command=True), notice
    content = content_blocks(images, retold(missed), turn.message.text)
    return Prompt(content, attends=turn.attends), notice


def _command_line(typed: str, commands: list[Command]) -> str:
    """`/NAME ARGS` as the CLI knows it. Empty unless it names one of the `commands`."""
    name, *arguments = typed[1:].split(maxsplit=1) or [""]
    for command in commands:
        if command.name.casefold() == name.casefold():
            return " ".join([command.text, *arguments])
    return ""
