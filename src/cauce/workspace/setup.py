"""The owner's `worktree.setup` command."""

from collections.abc import Mapping
from pathlib import Path

from cauce.core.errors import StartError
from cauce.core.processes import Launcher, Sandbox
from cauce.core.shortening import MAX_ERROR_CHARS, error_text
from cauce.sandbox.gate import NO_TURN
from cauce.workspace.git import failure

SETUP_SECONDS = 900.0


async def run_setup(
    command: str, folder: Path, env: Mapping[str, str], launcher: Launcher, sandbox: Sandbox | None
) -> None:
    """In the sandbox, if there is one. Raises `StartError` unless it went well."""
    if sandbox:
        launcher = sandbox.sharing(folder)
    done = await launcher.run(
        ["/bin/sh", "-c", command],
        cwd=folder,
        env=env,
        timeout=SETUP_SECONDS,
        max_output=MAX_ERROR_CHARS,
        merge_stderr=True,
    )
    notes = await sandbox.after_command() if sandbox else ""
    if not done.ok:
        output = f"{error_text(done.stdout)}\n{notes}".strip()
        raise StartError(
            f"`worktree.setup` {failure(done, SETUP_SECONDS)}. Correct it; it runs again "
            f"with the next message. Its output ended:\n{output}"
        )
    if NO_TURN in notes:
        # It passed over what it could not fetch. With a message, it can ask for that.
        raise StartError(f"`worktree.setup` cannot run ahead of a message. {notes}")
