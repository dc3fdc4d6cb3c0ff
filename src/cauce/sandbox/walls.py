"""What an agent's sandboxes see, and the arguments that make bubblewrap show just that.

Two rules keep a link of the agent's from leading bubblewrap astray. Nothing is mounted below a
folder that the agent writes, except over what it may not touch there. And each folder on the way
to such a file is a mount itself, since a mount cannot be renamed or replaced.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cauce.core.environment import Environment
from cauce.core.errors import StartError
from cauce.core.rules import is_within
from cauce.core.settings import SandboxSettings
from cauce.permissions.files import resolved, with_home
from cauce.sandbox.toolchains import SYSTEM, Toolchains, command_folders

# Never all of /etc: a read-only mount still shows the owner's private files, and its sockets work.
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "hosts", "localtime"),
    *("os-release", "services", "protocols", "mime.types", "fonts", "java", "java-*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "maven/m2.conf", "maven/logging"),
)
# There is no `--new-session`: the launcher has begun a session already, with no terminal. So the
# sandbox stays in the launcher's process group, and a signal reaches it from its first moment.
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net"),
    *("--unshare-cgroup-try", "--die-with-parent"),
    *("--disable-userns", "--cap-drop", "ALL"),  # Or root could make a mount writable.
)
_SHARED_MEMORY_BYTES = 256 << 20


class _Mount(NamedTuple):
    """Where it appears inside, and the arguments that put it there."""

    path: Path
    arguments: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Walls:
    """What all the sandboxes of one agent have in common. The agent owns it."""

    settings: SandboxSettings
    bwrap: str
    toolchains: Toolchains
    folder: Path | None
    """The agent's plain folder. None if it works in clones."""
    readable: list[Path]
    """Beyond the system. They appear under these names, which may lead through links."""
    read_only: list[Path]
    """In that folder."""
    hidden: list[Path]
    """Wherever they would be seen."""
    withheld: frozenset[str]
    """The variables that hold the models' keys."""
    environ: Environment
    git_ignore: Path | None
    """The user's own list for all repositories."""

    @property
    def tmp_bytes(self) -> int:
        return self.settings.memory // 2

    def can_read(self, path: Path, writable: Sequence[Path]) -> bool:
        """`writable` are the folders of one sandbox. They may lie below a hidden one."""
        hidden = [each for each in self.hidden if is_within(path, [each])]
        for folder in writable:
            if path.is_relative_to(folder) and all(each in folder.parents for each in hidden):
                return True
        return not hidden and any(path.is_relative_to(source) for _, source in self._sources)

    def can_write(self, path: Path, writable: Sequence[Path]) -> bool:
        if not any(map(path.is_relative_to, writable)) or is_within(path, self.read_only):
            return False
        return self.can_read(path, writable)

    def command_line(
        self, writable: Sequence[Path], readable: Sequence[Path], covered: Mapping[Path, Path]
    ) -> list[str]:
        """bubblewrap, with all but the command. `readable` adds to what every sandbox sees."""
        added = [path for path in outermost(readable) if not self._shows(path)]
        sources = [*self._sources, *((path, resolved(path)) for path in added)]
        mounts = [*self._fixed_mounts, *map(_read_only, added)]
        mounts += [_writable(folder) for folder in writable]
        if self.folder in writable:
            mounts += self._guards()
        covers = list(self._covers([*sources, *((folder, folder) for folder in writable)]))
        covers += [_in_place_of(folder, source) for folder, source in covered.items()]
        argv = [self.bwrap, *_ISOLATION]
        for mount in sorted([*mounts, *covers], key=lambda mount: len(mount.path.parts)):
            argv += mount.arguments
        sealed = [cover.path for cover in covers if cover.arguments[0] == "--tmpfs"]
        for folder in (*sealed, "/dev", "/"):
            argv += ["--remount-ro", str(folder)]
        return argv

    def stamp(self) -> list[int | None]:
        """Changes when a guarded file is replaced from outside, which undoes the mount over it."""
        return [_inode(path) for path in self._guarded]

    @cached_property
    def _guarded(self) -> list[Path]:
        seen = [*filter(None, [self.folder]), *(source for _, source in self._sources)]
        return [
            *self.read_only,
            *(each for each in self._hidden_outermost if is_within(each, seen)),
        ]

    @cached_property
    def home_links(self) -> dict[str, Path]:
        """What is seen of the user's home, by its name there. PATH leads to its programs anyway."""
        home, commands = with_home("~", self.environ), command_folders(self.environ)
        linked = [path for path in self.readable if home in path.parents and path not in commands]
        return {str(path.relative_to(home)): path for path in linked}

    @cached_property
    def _sources(self) -> list[tuple[Path, Path]]:
        """Each read-only place inside, with what it really is."""
        etc = [path for pattern in _ETC for path in Path("/etc").glob(pattern)]
        system = [path for path in SYSTEM if path.is_dir() and not path.is_symlink()]
        return [(path, resolved(path)) for path in outermost([*system, *etc, *self.readable])]

    @cached_property
    def _fixed_mounts(self) -> list[_Mount]:
        links = [path for path in SYSTEM if path.is_symlink()]
        shm = ("--size", str(_SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm")
        return [
            _Mount(Path("/proc"), ("--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")),
            _Mount(Path("/dev"), ("--dev", "/dev", *shm)),
            _Mount(Path("/tmp"), ("--size", str(self.tmp_bytes), "--tmpfs", "/tmp")),
            *(_Mount(path, ("--symlink", str(path.readlink()), str(path))) for path in links),
            *(_read_only(path) for path, _ in self._sources),
        ]

    @cached_property
    def _hidden_outermost(self) -> list[Path]:
        return outermost(self.hidden)

    def _shows(self, path: Path) -> bool:
        return any(path.is_relative_to(shown) for shown, _ in self._sources)

    def _guards(self) -> Iterator[_Mount]:
        folder = self.folder
        inside = [
            path for path in self._guarded if folder in path.parents and os.path.lexists(path)
        ]
        for path in inside:
            _refuse_link(path)
        on_the_way = {up for path in inside for up in path.parents if folder in up.parents}
        yield from (_writable(up) for up in on_the_way if not is_within(up, self.read_only))
        yield from (_read_only(path) for path in inside if path in self.read_only)

    def _covers(self, sources: list[tuple[Path, Path]]) -> Iterator[_Mount]:
        for path in self._hidden_outermost:
            for shown, source in sources:
                if path.is_relative_to(source) and path.exists():
                    inside = shown / path.relative_to(source)
                    cover = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
                    yield _Mount(inside, (*cover, str(inside)))


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Without those that lie below another."""
    known = set(paths)
    return sorted(path for path in known if known.isdisjoint(path.parents))


def _read_only(path: Path) -> _Mount:
    return _Mount(path, ("--ro-bind-try", str(path), str(path)))


def _writable(path: Path) -> _Mount:
    return _Mount(path, ("--bind", str(path), str(path)))


def _in_place_of(folder: Path, source: Path) -> _Mount:
    _refuse_link(folder)
    return _Mount(folder, ("--ro-bind", str(source), str(folder)))


def _refuse_link(path: Path) -> None:
    if resolved(path) != path:
        raise StartError(f"{path} has become a link, so it cannot be guarded. Remove it.")


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except OSError:
        return None
