"""A storm's own machine: a network with only a loopback, its own processes, and a small disk."""

import fcntl
import os
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import running

ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
    *("sh", "-c", '"$@"; exit $?', "sh"),  # The first process must collect the dead.
)
"""Put before a command. When that ends, so does all that it has started."""

_SET_FLAGS, _IS_UP = 0x8914, 1


def switch_loopback_on():
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _IS_UP))


def processes():
    """The command line of each, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if running(int(folder.name)):
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
    return found


class Disk:
    """A file system in memory, which can be filled to its last byte."""

    def __init__(self, folder, megabytes):
        self.folder = folder
        self._ballast = folder / "ballast"
        folder.mkdir()
        options = f"size={megabytes}m"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], check=True)

    @property
    def is_full(self):
        return self._ballast.exists()

    def fill(self):
        with self._ballast.open("ab") as ballast:
            while free := os.statvfs(self.folder).f_bavail:
                with suppress(OSError):  # cauce has taken some of it meanwhile.
                    size = free * os.statvfs(self.folder).f_frsize
                    os.posix_fallocate(ballast.fileno(), self._ballast.stat().st_size, size)

    def free(self):
        self._ballast.unlink(missing_ok=True)
