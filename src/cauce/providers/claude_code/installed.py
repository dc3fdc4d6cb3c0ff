"""The installed Claude Code: its version, what that can do, and its login."""

from collections.abc import Mapping

from cauce.core import wire
from cauce.core.environment import Environment
from cauce.core.errors import StartError
from cauce.core.processes import Launcher
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.process.launcher import PlainLauncher
from cauce.providers.agent_cli.installed import output_of, version_of
from cauce.providers.claude_code.environment import cli_env
from cauce.providers.claude_code.settings import API_KEY

OLDEST = "2.1.248"
"""Earlier versions ignore `client_composed`, and would run a chat message as a slash command."""
_ADDS_HOOKS = "2.1.358"
"""The earliest version that was seen to take hooks from a second `initialize`."""
_KEEPS_PATHS_UNREAD = "2.1.358"
"""The earliest that was seen to leave a `@path` in a command's arguments unread."""
_HOLDS_OWN_TURNS = "2.1.358"
"""The earliest in which a hook was seen to stop the turn that a background task's end begins."""

INSTALL = "Install Claude Code (https://code.claude.com/docs), or give its path in `binary`."


async def check_version(launcher: Launcher, binary: str, env: Mapping[str, str]) -> str:
    version = await version_of(launcher, binary, env, INSTALL)
    if _numbers(version) < _numbers(OLDEST):
        raise StartError(
            f"Claude Code {version} is too old to keep chat text from running as "
            f"commands. Run `claude update`: cauce needs {OLDEST} or later."
        )
    return version


def can_add_hooks(version: str) -> bool:
    return _numbers(version) >= _numbers(_ADDS_HOOKS)


def can_have_tasks(version: str, is_asked_for: bool) -> bool:
    """Raises `StartError` if it cannot, and the config has `background: true`."""
    if is_asked_for:
        _require("background", _HOLDS_OWN_TURNS, version)
    return _numbers(version) >= _numbers(_HOLDS_OWN_TURNS)


def check_user_setup(version: str) -> None:
    _require("user_setup", _KEEPS_PATHS_UNREAD, version)


async def logged_in(
    environ: Environment, binary: str = "claude", launcher: Launcher | None = None
) -> bool:
    """Whether the CLI says that it has a login. An API key alone is not one."""
    env = cli_env(ModelSettings(), Boundary(withheld=frozenset({API_KEY})), environ)
    try:
        status = wire.decode(
            await output_of(launcher or PlainLauncher(), [binary, "auth", "status"], env, INSTALL)
        )
    except StartError:
        return False
    return bool(status and status.get("loggedIn"))


def _require(key: str, oldest: str, version: str) -> None:
    if _numbers(version) < _numbers(oldest):
        raise StartError(
            f"`{key}` needs Claude Code {oldest} or later, and this is {version}. "
            "Run `claude update`."
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
