"""The menu that opens when a line begins like a command."""

from collections.abc import Iterator, Sequence

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from cauce.core.channel import MenuEntry

_LEAVE = MenuEntry("exit", "Leave the chat")


def begins_like_a_command(line: str) -> bool:
    return line.startswith(("/", "!"))


class CommandCompleter(Completer):
    """Offers the chat commands, each with its help. The interactive terminal owns it."""

    def __init__(self, commands: Sequence[MenuEntry]) -> None:
        self._commands = [*commands, _LEAVE]

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if not begins_like_a_command(typed):
            return
        mark, start = typed[0], typed[1:].lower()
        for command in self._commands:
            if command.name.startswith(start):
                yield Completion(mark + command.name, -len(typed), display_meta=command.help)
