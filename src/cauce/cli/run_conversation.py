"""The conversation of a `cauce run`: a new one, or with `--continue` this folder's latest.

Each is stored with the folder as its room, and a thread of its own. A run claims its thread, so
no two ever work in one conversation.
"""

import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from cauce.cli.streams import tell
from cauce.core.errors import CauceError
from cauce.core.incoming import Address
from cauce.core.session import Host
from cauce.core.state import AT_DESK, WorktreeRecord
from cauce.gateway.conversation import Conversation
from cauce.store.conversations import Conversations
from cauce.store.database import Database
from cauce.store.latest import latest_conversation

CHANNEL = "run"


@asynccontextmanager
async def run_conversation(
    db: Database, agent: Host, go_on: bool
) -> AsyncIterator[tuple[Conversation, Address]]:
    """`go_on` is `--continue`, with which even an untouched worktree is kept afterwards."""
    room = bytes(Path.cwd()).decode(errors="replace")
    async with AsyncExitStack() as stack:
        latest = None
        if go_on:
            # Otherwise two first uses would each find nothing, and begin one.
            await _claim(db, Address(room, f"continue with {agent.name}"), stack)
            latest = await latest_conversation(db, CHANNEL, room, agent.name)
        address = Address(room, latest.thread if latest else uuid.uuid4().hex)
        await _claim(db, address, stack)
        if latest:
            await _take_up(latest.id, Conversations(db), agent)
        conversation = await Conversation.at(db, agent, CHANNEL, address)
        stack.push_async_callback(_keep if go_on else _end, conversation)
        if AT_DESK.read(conversation.state):  # So that `cauce open` loads it anew.
            await conversation.remember(AT_DESK.entry(""))
        yield conversation, address


async def _claim(db: Database, address: Address, stack: AsyncExitStack) -> None:
    room = CHANNEL, address
    if not db.claims.try_to_take(room):
        tell("Waiting for another `cauce run` in this conversation.")
        await db.claims.take(room)
    stack.callback(db.claims.give_back, room)


async def _take_up(conversation: str, store: Conversations, agent: Host) -> None:
    if began_in := agent.elsewhere(await store.state(conversation)):
        raise CauceError(
            f"the last conversation began in {began_in}, and the agent now works in another "
            "folder. Leave out --continue to start afresh."
        )
    await store.set_current(conversation, True)


async def _keep(conversation: Conversation) -> None:
    await conversation.close()
    if branch := WorktreeRecord.read(conversation.state).branch:
        tell(f"This conversation goes on in the branch {branch}.")


async def _end(conversation: Conversation) -> None:
    for branch in await conversation.end():
        tell(f"The work is on the branch {branch}.")
