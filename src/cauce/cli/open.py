"""`cauce open`: a conversation of any room, in the terminal, with its own folder and rules."""

from contextlib import AsyncExitStack
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.voice import open_transcriber
from cauce.cli.chat import open_terminal
from cauce.cli.history import find_conversation
from cauce.cli.setup import config_or_default, local_policy
from cauce.cli.streams import at_keyboard, tell
from cauce.config.load import Config
from cauce.core.errors import ConfigError
from cauce.core.incoming import Address
from cauce.core.state import SANDBOX_HOME, WORKDIR, WORKER, State
from cauce.gateway.gateway import Gateway
from cauce.output.wording import inert, turns
from cauce.store.conversations import Conversations
from cauce.store.database import Database

_NAME_CONFIG = "Pass the service's config with --config FILE."


async def open_conversation(config_path: Path | None, prefix: str, redact: bool) -> None:
    config = await config_or_default(config_path, None)
    policy = local_policy(config, redact)
    async with AsyncExitStack() as stack:
        db = await stack.enter_async_context(Database(config.state_dir))
        found = await find_conversation(Conversations(db), prefix)
        state = await Conversations(db).state(found.id)
        _refuse_wrong_config(config, found.agent, state)
        folder = _folder_of(state, config.state_dir)
        agent = await Agents(config, stack, folder, tell=tell).get(found.agent)
        if at_keyboard():
            title = " ".join(policy.redact(found.title, found.title_is_cut).split())[:60]
            tell(inert(f"Going on with “{title}”, after {turns(found.turns)}. Ctrl-D leaves.\n"))
        transcriber = open_transcriber(config, stack)
        terminal = open_terminal(Address(found.id), config.state_dir)
        await Gateway(terminal, agent, policy, db, opened=found.id, transcriber=transcriber).run()


def _refuse_wrong_config(config: Config, agent: str, state: State) -> None:
    """The config that was found from this folder may not be the service's."""
    try:
        has_sandbox = bool(config.agent(agent).settings.sandbox)
    except ConfigError:
        raise ConfigError(f"the config here has no agent `{agent}`. {_NAME_CONFIG}") from None
    if SANDBOX_HOME.read(state) and not (has_sandbox or WORKER.read(state)):
        raise ConfigError(
            f"that conversation works in a sandbox, and `{agent}` has none here. {_NAME_CONFIG}"
        )


def _folder_of(state: State, state_dir: Path) -> Path | None:
    """For an agent with no `working_dir`: where `chat` was started. A served one gets no tools."""
    folder = WORKDIR.read(state)
    if not folder or Path(folder).is_relative_to(state_dir.resolve()):
        return None
    return Path(folder)
