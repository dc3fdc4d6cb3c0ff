"""Questions to the installed CLI about itself."""

import asyncio
import re
from collections.abc import Mapping

from cauce.core import wire
from cauce.core.environment import Environment
from cauce.core.errors import StartError
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.providers.claude_code.child import INSTALL, Child
from cauce.providers.claude_code.environment import API_KEY, cli_env

OLDEST = (2, 1, 248)
"""Earlier versions ignore `client_composed`, and would run a chat message as a slash command."""

_ANSWER_SECS = 30


async def check_version(binary: str, env: Mapping[str, str]) -> str:
    found = re.search(rb"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", await _ask([binary, "--version"], env))
    if not found:
        raise StartError(f"`{binary} --version` gave no version. {INSTALL}")
    if tuple(map(int, found.groups())) < OLDEST:
        raise StartError(
            f"Claude Code {found[0].decode()} is too old to keep chat text from running as "
            f"commands. Run `claude update`: cauce needs {'.'.join(map(str, OLDEST))} or later."
        )
    return found[0].decode()


async def logged_in(environ: Environment, binary: str = "claude") -> bool:
    """Whether the CLI says that it has a login. An API key alone is not one."""
    env = cli_env(ModelSettings(), Boundary(withheld=frozenset({API_KEY})), environ)
    try:
        status = wire.decode(await _ask([binary, "auth", "status"], env))
    except StartError:
        return False
    return bool(status and status.get("loggedIn"))


async def _ask(argv: list[str], env: Mapping[str, str]) -> bytes:
    child = await Child.spawn(argv, None, env)
    child.close_stdin()
    lines = []
    try:
        async with asyncio.timeout(_ANSWER_SECS):
            while (line := await child.line()) is not None:
                lines.append(line)
    except TimeoutError:
        raise StartError(f"`{' '.join(argv)}` gave no answer in {_ANSWER_SECS} s.") from None
    finally:
        await child.end()
    return b"\n".join(lines)
