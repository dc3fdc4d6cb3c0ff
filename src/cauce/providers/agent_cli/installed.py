"""An installed CLI: starting it, and asking it about itself."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cauce.core.environment import Environment
from cauce.core.errors import StartError
from cauce.core.processes import Child, Launcher
from cauce.core.rules import Boundary
from cauce.process.launcher import PlainLauncher
from cauce.providers.agent_cli.known import KNOWN, Cli

_ANSWER_SECS = 30


async def start_cli(
    launcher: Launcher,
    argv: Sequence[str],
    cwd: Path | None,
    env: Mapping[str, str],
    remedy: str,
    stderr: Callable[[bytes], object] | None = None,
    sweep: bool = False,
) -> Child:
    """Raises `StartError`, with the remedy, if it cannot be started."""
    if cwd is not None and not cwd.is_dir():
        raise StartError(f"cannot start in {cwd}: there is no such folder.")
    try:
        return await launcher.start(argv, cwd=cwd, env=env, stderr=stderr, sweep=sweep)
    except OSError as error:
        raise StartError(f"cannot start {argv[0]}: {error.strerror}. {remedy}") from error


async def output_of(
    launcher: Launcher, argv: list[str], env: Mapping[str, str], remedy: str
) -> bytes:
    child = await start_cli(launcher, argv, Path("/"), env, remedy)  # Not in an agent's folder.
    child.close_stdin()
    lines = []
    try:
        async with asyncio.timeout(_ANSWER_SECS):
            while (line := await child.line()) is not None:
                lines.append(line)
    except TimeoutError:
        raise StartError(f"`{' '.join(argv)}` gave no answer in {_ANSWER_SECS} s.") from None
    finally:
        await child.end(grace_secs=0)
    return b"\n".join(lines)


async def version_of(launcher: Launcher, binary: str, env: Mapping[str, str], remedy: str) -> str:
    output = await output_of(launcher, [binary, "--version"], env, remedy)
    found = re.search(rb"\d{1,9}\.\d{1,9}\.\d{1,9}", output)
    if not found:
        raise StartError(f"`{binary} --version` gave no version. {remedy}")
    return found[0].decode()


async def found_on_path(environ: Environment) -> list[tuple[Cli, str]]:
    """The known CLIs that are installed, each with its version."""
    env, found = Boundary().outside_env(environ), []
    for cli in KNOWN:
        with suppress(StartError):
            found.append((cli, await version_of(PlainLauncher(), cli.binary, env, cli.install)))
    return found
