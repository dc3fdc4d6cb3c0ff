"""Running git in a checkout, with failures that a person can act on."""

from collections.abc import Mapping
from pathlib import Path

from cauce.core.errors import StartError
from cauce.process import Completed, run_command

GIT_SECONDS = 600.0
MAX_GIT_OUTPUT = 256 * 1024 * 1024
TAIL_BYTES = 2000


class Git:
    def __init__(self, checkout: Path, env: Mapping[str, str]) -> None:
        self._checkout = checkout
        self._env = env

    async def commit(self, ref: str) -> str | None:
        done = await self.run("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return done.stdout.decode().strip() if done.ok else None

    async def output(self, *args: str, cwd: Path | None = None) -> bytes:
        done = await self.run(*args, cwd=cwd)
        if not done.ok:
            raise StartError(f"`git {args[0]}` {failure(done, GIT_SECONDS)}: {tail(done.stderr)}")
        if done.dropped:
            raise StartError(f"`git {args[0]}` printed over 256 MiB. Use a plain `working_dir`.")
        return done.stdout

    async def run(self, *args: str, cwd: Path | None = None) -> Completed:
        try:
            return await run_command(
                ["git", "-C", str(cwd or self._checkout), *args],
                cwd=Path("/"),
                env=self._env,
                timeout=GIT_SECONDS,
                max_output=MAX_GIT_OUTPUT,
            )
        except OSError as error:
            raise StartError(
                f"`{{{{worktree}}}}` needs git ({error.strerror}). Install it and put it on PATH."
            ) from None


def failure(done: Completed, limit: float) -> str:
    return f"took over {limit:g} s" if done.timed_out else f"exited with status {done.returncode}"


def tail(output: bytes) -> str:
    return output[-TAIL_BYTES:].decode(errors="replace").strip()
