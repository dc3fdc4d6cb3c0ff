"""A person at a keyboard and a screen."""

import asyncio
import termios
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from rich.console import Console

from cauce.channels.terminal.channel import Printed, Terminal, asks_to_leave
from cauce.channels.terminal.completion import CommandCompleter, begins_like_a_command
from cauce.channels.terminal.keyboard import Keyboard
from cauce.channels.terminal.screen import Screen, ScreenDraft, fits
from cauce.core.channel import Cleared, Draft, Inbox, Post
from cauce.core.incoming import Address
from cauce.waiting import is_set_within

_PROMPT_START_SECS = 0.05  # A prompt that is only starting cannot be left yet.


class _TurnBegan(Exception):
    """Ends the prompt for a message. What was typed there is kept."""


class InteractiveTerminal(Terminal):
    """The terminal of `cauce chat` when it has a screen, on which drafts are redrawn."""

    def __init__(self, address: Address, history: Path) -> None:
        super().__init__(address, True)
        history.touch(mode=0o600)
        self._messages: PromptSession[str] = PromptSession(
            history=FileHistory(history),
            # While this holds, lines are kept free below the prompt for the menu.
            complete_while_typing=Condition(self._is_typing_a_command),
        )
        self._answers: PromptSession[str] = PromptSession()
        self._console = Console()
        self._screen = Screen(self._console)
        self._keyboard = Keyboard(self._messages.input, self._screen.show_typed)
        self._is_leaving = False
        self._inbox: Inbox | None = None
        self._off_the_prompt = asyncio.Event()
        """Clear while the prompt for a message has the screen."""
        self._off_the_prompt.set()

    async def run(self, inbox: Inbox) -> None:
        self._messages.completer = CommandCompleter(inbox.commands)
        self._inbox = inbox
        await super().run(inbox)

    async def read(self, asking: bool) -> str | None:
        assert self._inbox
        while True:
            try:
                return await self._prompt(asking)
            except _TurnBegan:
                self._keyboard.put_back(self._messages.default_buffer.text)
                asking = await self.say(self._inbox, "")

    def fits(self, address: Address, text: Cleared) -> bool:
        return fits(text)

    async def send(self, post: Post) -> str:
        await self._take_screen()
        await self._screen.print(post.text)
        return post.key

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        return Printed() if message_id else ScreenDraft(self._screen, self._take_screen)

    async def typing(self, address: Address, active: bool) -> None:
        if active:
            await self._take_screen()
        self._screen.busy(active)

    async def close(self) -> None:
        self._screen.busy(False)

    async def _prompt(self, asking: bool) -> str | None:
        self._screen.busy(False)
        if asking:
            self._drop_typeahead()
            session, mark, begun = self._answers, ("ansiyellow bold", "? "), ""
        elif self._is_leaving:
            return None
        else:
            session, mark = self._messages, ("ansicyan bold", "› ")
            begun = self._keyboard.take_unfinished()
            self._off_the_prompt.clear()
        try:
            line = await session.prompt_async(FormattedText([mark]), default=begun)
        except KeyboardInterrupt:
            return "/stop" if asking else ""
        except EOFError:
            return None
        finally:
            self._off_the_prompt.set()
        self._console.print()
        return line.encode(errors="replace").decode()

    async def _take_screen(self) -> None:
        """A background task can begin a turn while the person is at the prompt."""
        app = self._messages.app
        while not self._off_the_prompt.is_set():
            if app.is_running and not app.is_done:
                app.exit(exception=_TurnBegan())
            await is_set_within(self._off_the_prompt, _PROMPT_START_SECS)

    async def _follow(self, inbox: Inbox) -> bool:
        """A line that is typed meanwhile steers the turn."""
        with self._keyboard.listening():
            while True:
                async with asyncio.TaskGroup() as tasks:
                    settled = tasks.create_task(inbox.settled(self.address))
                    typed = tasks.create_task(self._keyboard.has_line.wait())
                    await asyncio.wait([settled, typed], return_when=asyncio.FIRST_COMPLETED)
                    settled.cancel()
                    typed.cancel()
                lines = self._keyboard.take_lines()
                if not lines:
                    return settled.result()
                for line in lines:
                    await self._take_mid_turn_line(line, inbox)

    async def _take_mid_turn_line(self, line: str, inbox: Inbox) -> None:
        self._screen.print_typed(line)
        if asks_to_leave(line):
            self._is_leaving = True
        else:
            await self._deliver(inbox, _as_command(line, inbox))

    def _is_typing_a_command(self) -> bool:
        return begins_like_a_command(self._messages.default_buffer.text)

    def _drop_typeahead(self) -> None:
        """Keys pressed before a prompt was shown do not answer it."""
        clear_typeahead(self._answers.input)
        termios.tcflush(self._answers.input.fileno(), termios.TCIFLUSH)


def _as_command(line: str, inbox: Inbox) -> str:
    """The line as a command, so that it cannot answer a prompt which has only just appeared."""
    if not begins_like_a_command(line):
        return f"/steer {line}"
    name = line.split()[0][1:].lower()
    is_known = any(command.name == name for command in inbox.commands)
    return line if is_known else f"/queue {line}"
