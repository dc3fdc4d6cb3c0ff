"""Learning the owner's id from a one-time code that they send to the bot."""

import asyncio
import secrets
from pathlib import Path

from cauce.core.channel import Address, Channel, Incoming, MenuEntry, Press
from cauce.core.errors import StartError
from cauce.gateway.commands import MENU
from cauce.store.channel_values import ChannelValues
from cauce.store.database import Database
from cauce.store.inbox import StoredInbox

WAIT_SECS = 600


async def learn_owner(channel: Channel, account: str, state_dir: Path) -> str:
    async with Database(state_dir) as db:
        inbox = _Pairing(db, channel.name, account)
        listening = asyncio.create_task(channel.run(inbox))
        either: list[asyncio.Future[object]] = [listening, inbox.owner]  # type: ignore[list-item]
        try:
            await asyncio.wait(either, timeout=WAIT_SECS, return_when="FIRST_COMPLETED")
            if listening.done():
                listening.result()
        finally:
            listening.cancel()
            await asyncio.wait([listening])
    if not inbox.owner.done():
        raise StartError("the code did not arrive. Run `cauce init` again, or pass --owner ID.")
    return inbox.owner.result()


class _Pairing(ChannelValues):
    """An `Inbox` that starts no turn. It uses the real store, so `serve` goes on where it ends."""

    def __init__(self, db: Database, channel: str, account: str) -> None:
        super().__init__(db, channel)
        self._seen = StoredInbox(db, channel)
        self._code = f"{secrets.randbelow(10**8):08}"
        self._prompt = f"Send this code to {account} in a private chat: {self._code}"
        self.owner: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def commands(self) -> list[MenuEntry]:
        return MENU

    def ready(self) -> None:
        if self._prompt:
            print(self._prompt, flush=True)
            self._prompt = ""

    def admits(self, sender: str) -> bool:
        return True

    async def receive(self, message: Incoming) -> None:
        await self._seen.add(message, done=True)
        if message.text.strip() == self._code and not self.owner.done():
            self.owner.set_result(message.sender)

    async def press(self, press: Press) -> bool:
        return False

    def stirring(self, address: Address, sender: str) -> None:
        return None

    async def settled(self, address: Address) -> bool:
        return False
