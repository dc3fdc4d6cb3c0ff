"""The conversation of a `cauce run`: a new one, or with `--continue` this folder's latest.

Each is stored with the folder as its room, and a thread of its own. A run holds a lock on its
thread, so no two ever work in one conversation.
"""

import asyncio
import hashlib
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from cauce.cli.setup import tell
from cauce.core.channel import Address
from cauce.core.errors import CauceError, StoreError
from cauce.core.session import Host
from cauce.core.state import WorktreeRecord
from cauce.gateway.conversation import Conversation
from cauce.store.conversations import Conversations
from cauce.store.database import Database
from cauce.store.latest import latest_conversation
from cauce.workspace.lease import locked

CHANNEL = "run"
_QUIET_WAIT_SECS = 0.2


@asynccontextmanager
async def run_conversation(
    db: Database, agent: Host, go_on: bool
) -> AsyncIterator[tuple[Conversation, Address]]:
    """One that is to `go_on` keeps its worktree afterwards, even if that is untouched."""
    folder, locks = bytes(Path.cwd()), db.path.parent / "locks"
    room = folder.decode(errors="replace")
    async with AsyncExitStack() as stack:
        latest = None
        if go_on:
            # Otherwise two first uses would each find nothing, and begin one.
            digest = hashlib.sha256(folder + b"\0" + agent.name.encode()).hexdigest()[:16]
            await _wait_for_lock(locks / f"continue-{digest}", stack)
            latest = await latest_conversation(db, CHANNEL, room, agent.name)
        address = Address(room, latest.thread if latest else uuid.uuid4().hex)
        own_lock = locks / f"run-{address.thread}"
        await _wait_for_lock(own_lock, stack)
        stack.callback(own_lock.unlink, missing_ok=True)
        if latest:
            await _take_up(latest.id, Conversations(db), agent)
        conversation = await Conversation.at(db, agent, CHANNEL, address)
        stack.push_async_callback(_keep if go_on else _end, conversation)
        yield conversation, address


async def _wait_for_lock(path: Path, stack: AsyncExitStack) -> None:
    saying = asyncio.get_running_loop().call_later(
        _QUIET_WAIT_SECS, tell, "Waiting for another `cauce run` in this conversation."
    )
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        await stack.enter_async_context(locked(path, os.O_CREAT))
    except OSError as error:
        raise StoreError(f"cannot use {path}: {error.strerror}. Set another `state_dir`.") from None
    finally:
        saying.cancel()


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
