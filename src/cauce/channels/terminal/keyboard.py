"""What a person types while a turn runs, when no prompt is there to read it."""

import asyncio
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prompt_toolkit.input import Input
from prompt_toolkit.keys import Keys


class Keyboard:
    """Collects keys into lines, with no editing but Backspace. The interactive terminal owns it."""

    def __init__(self, keys: Input, show: Callable[[str], None]) -> None:
        """`show` is given the unfinished line whenever that changes."""
        self.has_line = asyncio.Event()
        self._keys = keys
        self._show = show
        self._lines: list[str] = []
        self._unfinished = ""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """In the block the terminal echoes nothing, and Ctrl-C is still a signal."""
        descriptor = self._keys.fileno()
        before = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor, termios.TCSANOW)
        try:
            with self._keys.attach(self._read):
                self._show(self._unfinished)
                yield
        finally:
            termios.tcsetattr(descriptor, termios.TCSANOW, before)

    def take_lines(self) -> list[str]:
        self.has_line.clear()
        lines, self._lines = self._lines, []
        return lines

    def take_unfinished(self) -> str:
        unfinished, self._unfinished = self._unfinished, ""
        return unfinished

    def put_back(self, unfinished: str) -> None:
        self._unfinished = unfinished

    def _read(self) -> None:
        for press in self._keys.read_keys():
            if press.key in (Keys.Enter, Keys.ControlJ):
                self._end_line()
            elif press.key == Keys.Backspace:
                self._unfinished = self._unfinished[:-1]
            elif not isinstance(press.key, Keys):
                self._unfinished += press.data.encode(errors="replace").decode()
        self._show(self._unfinished)

    def _end_line(self) -> None:
        if line := self.take_unfinished().strip():
            self._lines.append(line)
            self.has_line.set()
