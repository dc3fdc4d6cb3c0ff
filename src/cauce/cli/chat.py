"""`cauce chat`: each folder keeps its conversation until `/new`."""

import fcntl
import hashlib
from contextlib import AsyncExitStack
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.voice import open_transcriber
from cauce.channels.terminal.channel import Terminal
from cauce.channels.terminal.piped import PipedTerminal
from cauce.cli.setup import config_or_default, local_policy
from cauce.cli.streams import at_keyboard, tell
from cauce.core.incoming import Address
from cauce.gateway.gateway import Gateway
from cauce.store.conversations import Conversations
from cauce.store.database import Database


def open_terminal(address: Address, state_dir: Path) -> Terminal:
    if not at_keyboard():
        return PipedTerminal(address)
    from cauce.channels.terminal.interactive import InteractiveTerminal

    return InteractiveTerminal(address, state_dir / "input-history")


async def chat(
    config_path: Path | None, agent_name: str | None, model: str | None, redact: bool
) -> None:
    config = await config_or_default(config_path, model)
    policy = local_policy(config, redact)
    async with AsyncExitStack() as stack:
        db = await stack.enter_async_context(Database(config.state_dir))
        agents = Agents(config, stack, Path.cwd(), tell=tell)
        agent = await agents.get(agent_name, model)
        agents.keep_spares()
        transcriber = open_transcriber(config, stack)
        terminal = open_terminal(_free_address(config.state_dir, stack), config.state_dir)
        if at_keyboard():
            store = Conversations(db)
            stored = await store.current(terminal.name, terminal.address, agent.name)
            if await store.turns(stored.id):
                tell("Continuing this folder's conversation; /new starts another.")
            tell("/help lists the commands, Ctrl-C stops a turn, Ctrl-D leaves.\n")
        await Gateway(
            terminal, agent, policy, db, config_path=config.path, transcriber=transcriber
        ).run()


def _free_address(state_dir: Path, stack: AsyncExitStack) -> Address:
    """Two terminals in one folder get a conversation each."""
    folder = bytes(Path.cwd())
    locks = state_dir / "locks"
    locks.mkdir(mode=0o700, exist_ok=True)
    digest, number = hashlib.sha256(folder).hexdigest()[:16], 1
    while not _try_to_lock(locks / f"chat-{digest}-{number}", stack):
        number += 1
    return Address(folder.decode(errors="replace"), str(number))


def _try_to_lock(path: Path, stack: AsyncExitStack) -> bool:
    """The lock is held until `stack` unwinds."""
    try:
        fcntl.flock(stack.enter_context(path.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
