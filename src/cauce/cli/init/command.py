"""`cauce init`: whether to write a new config, or to add an agent to one that exists."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from cauce.app.setup import read_config
from cauce.cli.init.another_agent import add_agent, agent_for_this_folder, say_nothing_is_added
from cauce.cli.init.new_config import write_new_config
from cauce.cli.init.questions import Answers, confirm
from cauce.config.load import find_config
from cauce.core.errors import ConfigError


async def init(named: Path | None, given: Answers) -> bool:
    """`named` is the file of `--config`. Returns True, so that a signal can be told apart."""
    if given.add and given.describe_a_channel:
        raise ConfigError("--add uses the channels that the config has. Leave their flags out.")
    existing = _existing_config(named)
    if given.add and existing is None:
        raise ConfigError("no config was found to add to. Name one with --config FILE.")
    if existing and await _offer_to_add(existing, given):
        return True
    path = named.expanduser() if named else Path("cauce.yaml")
    if existing and (named or _is_in_this_folder(existing)):
        path = existing
    if path.exists() or path.is_symlink():
        remedy = "Check it with `cauce doctor`."
        if not _is_in_this_folder(path):
            remedy = "To add an agent for this folder to it, pass --add."
        raise ConfigError(f"{path} exists, and is left as it is. {remedy}")
    await write_new_config(path, given)
    _remember(path)
    return True


async def _offer_to_add(path: Path, given: Answers) -> bool:
    """Returns whether the config now has an agent for this folder, so that none is written."""
    if given.add is False or given.describe_a_channel:
        return False
    if not given.add and _is_in_this_folder(path):
        return False
    if not given.add and not sys.stdin.isatty():
        print(f"There is a config at {path}. `cauce init --add` adds an agent to it.")
        return False
    try:
        config = read_config(path)
    except ConfigError as error:
        if given.add:
            raise
        print(f"No agent can be added to the config that exists. {error}")
        return False
    if agent := await agent_for_this_folder(config, given):
        say_nothing_is_added(path, agent)
        return True
    if not given.add and not confirm(f"Add an agent for this project to {path} and its channels?"):
        return False
    await add_agent(path, config, given)
    _remember(path)
    return True


def _existing_config(named: Path | None) -> Path | None:
    path = find_config(named) or _last_written()
    return path if path and path.is_file() else None


def _is_in_this_folder(path: Path) -> bool:
    return path.parent.resolve() == Path.cwd()


def _record_of_last() -> Path:
    return platformdirs.user_state_path("cauce") / "last-config"


def _last_written() -> Path | None:
    try:
        return Path(os.fsdecode(_record_of_last().read_bytes()))
    except OSError:
        return None


def _remember(path: Path) -> None:
    with suppress(OSError):  # Without it, the next `init` needs --config to find this one.
        _record_of_last().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _record_of_last().write_bytes(os.fsencode(path.absolute()))
