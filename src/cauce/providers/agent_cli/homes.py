"""The folder in which a CLI keeps its settings and its sessions.

It is never the person's own, whose hooks, servers and allow rules would run unasked.
"""

from contextlib import suppress
from pathlib import Path

from cauce import nofollow
from cauce.core.errors import StartError
from cauce.permissions.files import with_home
from cauce.providers.agent_cli.launch import Launch


def private_home(launch: Launch, scratch: Path) -> Path:
    """The sandbox's HOME, or else one in the state folder. The CLI's login is linked into that."""
    sandbox, state_dir = launch.session.sandbox, launch.judge.boundary.state_dir
    if sandbox and sandbox.home:
        return sandbox.home
    name = launch.cli.model if launch.access else f"{launch.cli.model}-login"
    home = (state_dir or scratch.resolve()) / "agent-clis" / name
    link = home / launch.cli.login
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    link.parent.mkdir(exist_ok=True)
    if launch.access is None:
        with suppress(FileExistsError):
            link.symlink_to(with_home(f"~/{launch.cli.login}", launch.judge.environ))
    return home


def put_settings(file: Path, data: bytes) -> None:
    """One that is right already is left alone, since another process may be reading it."""
    with suppress(OSError):
        if nofollow.read_file(file, len(data)) == data:
            return
    try:
        with nofollow.open_file(file, "wb") as opened:
            opened.write(data)
    except OSError:
        raise StartError(f"cannot write {file}, which may have become a link. Use /new.") from None
