"""The HOME that each conversation has in its sandbox.

None is shared, since a cache that two conversations write lets one plant code for the other.
"""

import logging
import os
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cauce.core.errors import StartError
from cauce.core.state import SANDBOX_HOME, State
from cauce.nofollow import opened_folder
from cauce.workspace.lease import Lease, abandoned_leases
from cauce.workspace.removal import remove_folder

log = logging.getLogger(__name__)

_PREFIX = "home"
_NAME = re.compile(rf"{_PREFIX}-[0-9a-f]{{16}}")


class Homes:
    """The homes in the folder `root`. An agent owns it."""

    def __init__(self, root: Path, links: Mapping[str, Path]) -> None:
        """Each home gets the `links`, so that `~/.rustup` means what it does outside."""
        self._links = links
        self._root = root.resolve()
        self._leases: dict[Path, Lease] = {}

    def stored(self, state: State) -> Path | None:
        name = SANDBOX_HOME.read(state)
        return self._root / name if _NAME.fullmatch(name) else None

    def reserve(self) -> dict[str, str]:
        """The entry that names a new home. Stored before the home is made, it needs no lease."""
        return SANDBOX_HOME.entry(_new_name())

    def make(self, home: Path | None) -> Path:
        """Make `home` if it is missing. With None, a new one, to be adopted or abandoned."""
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if home is None:
                home = self._root / _new_name()
                self._leases[home] = Lease(self._root, home.name, SANDBOX_HOME.entry(home.name))
            home.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StartError(f"cannot make a HOME in {self._root}: {error.strerror}.") from None
        for name, target in self._links.items():
            link = home / name
            # It may be there already, or the agent may have put something else in its place.
            with suppress(OSError), opened_folder(link.parent, make=True) as folder:
                os.symlink(target, link.name, dir_fd=folder)
        return home

    def adopt(self, home: Path) -> None:
        """End its lease, as a stored conversation leads to it now."""
        if lease := self._leases.pop(home, None):
            lease.end()

    async def abandon(self, home: Path) -> None:
        """Remove it, unless a conversation has adopted it."""
        if home in self._leases:
            await self.remove(SANDBOX_HOME.entry(home.name))
            self._leases.pop(home).end()

    async def remove(self, state: State) -> None:
        try:
            if home := self.stored(state):
                await remove_folder(home)
        except OSError as error:
            log.warning("could not remove a sandbox's HOME: %s", error)

    async def reclaim(self) -> None:
        """Remove those that a process which died had made ahead."""
        for entries in abandoned_leases(self._root, _PREFIX):
            await self.remove(entries)


def _new_name() -> str:
    return f"{_PREFIX}-{secrets.token_hex(8)}"
