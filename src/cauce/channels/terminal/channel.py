"""Reads a line, waits until it is the person's move again, and reads the next."""

import asyncio
import signal
import sys
import tempfile
import uuid
from abc import abstractmethod
from pathlib import Path

from cauce.core.channel import Channel, ClearedFile, Draft, Inbox, Post
from cauce.core.incoming import Address, Incoming
from cauce.core.settings import DraftSettings

SENDER = "you"


def asks_to_leave(line: str) -> bool:
    return line.strip().lower() in ("/exit", "/quit", "!exit", "!quit")


class Printed(Draft):
    """A prompt that is on the screen for good, with the person's answer below it."""

    async def update(self, post: Post) -> None:
        return None

    async def finish(self, post: Post) -> None:
        return None

    async def discard(self) -> None:
        return None


class Terminal(Channel):
    """The channel of `cauce chat`: one person, in one conversation. Its gateway owns it."""

    name = "terminal"
    remote = durable = False

    def __init__(self, address: Address, live: bool) -> None:
        self.address = address
        self.settings = DraftSettings(
            type="terminal",
            allow_from=[SENDER],
            draft_update_interval_ms=80,
            stream_drafts=live,
            max_message_chars=10_000_000,
            max_messages_per_minute=100_000,
        )

    @abstractmethod
    async def read(self, asking: bool) -> str | None:
        """The next line, or None at the end. `asking` says that a prompt awaits an answer."""

    async def run(self, inbox: Inbox) -> None:
        inbox.ready()
        asking = False
        while (line := await self.read(asking)) is not None and not asks_to_leave(line):
            if line.strip():
                asking = await self.say(inbox, line)
        while asking:
            asking = await self.say(inbox, "/deny")

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        path = Path(tempfile.mkdtemp(prefix="cauce-"), file.name)
        path.write_bytes(file.data)
        print(f"Saved as {path}", file=sys.stderr)

    async def say(self, inbox: Inbox, text: str) -> bool:
        """Returns whether a prompt awaits an answer. Meanwhile, Ctrl-C stops the turn.

        With no `text`, it only follows a turn that has begun by itself.
        """
        loop = asyncio.get_running_loop()
        before = signal.getsignal(signal.SIGINT)
        async with asyncio.TaskGroup() as tasks:

            def stop() -> None:
                tasks.create_task(self._deliver(inbox, "/stop"))
                restore()  # A second Ctrl-C leaves.

            def restore() -> None:
                loop.remove_signal_handler(signal.SIGINT)
                signal.signal(signal.SIGINT, before)

            loop.add_signal_handler(signal.SIGINT, stop)
            try:
                if text:
                    await self._deliver(inbox, text)
                return await self._follow(inbox)
            finally:
                restore()

    async def _follow(self, inbox: Inbox) -> bool:
        """Until it is the person's move. Returns whether a prompt awaits an answer."""
        return await inbox.settled(self.address)

    async def _deliver(self, inbox: Inbox, text: str) -> None:
        await inbox.receive(
            Incoming(
                id=uuid.uuid4().hex, address=self.address, sender=SENDER, text=text, private=True
            )
        )
