"""A line in, plain text out. What is printed cannot be withdrawn, so answers come finished."""

import asyncio
import sys
import threading
from concurrent.futures import Future

from cauce.channels.terminal.channel import Printed, Terminal
from cauce.core.channel import Address, Cleared, Draft, Post
from cauce.delivery.pacing import print_paced


class _Line(Printed):
    """A draft that is printed once, when it is finished. The reply that opened it owns it."""

    async def finish(self, post: Post) -> None:
        await print_paced(post.text)


class PipedTerminal(Terminal):
    """The terminal of `cauce chat` when its input or output is a pipe or a file."""

    def __init__(self, address: Address) -> None:
        super().__init__(address, False)
        self._stdin = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115

    async def read(self, asking: bool) -> str | None:
        # A daemon thread, because a read that never returns must not hold up the exit.
        line: Future[bytes] = Future()
        line.set_running_or_notify_cancel()
        threading.Thread(
            target=lambda: line.set_result(self._stdin.readline()), daemon=True
        ).start()
        data = await asyncio.wrap_future(line)
        return data.decode("utf-8-sig", "replace").rstrip("\r\n") if data else None

    def fits(self, address: Address, text: Cleared) -> bool:
        return True

    async def send(self, post: Post) -> str:
        await _Line().finish(post)
        return post.key

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        return Printed() if message_id else _Line()
