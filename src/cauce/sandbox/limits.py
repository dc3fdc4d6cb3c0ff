"""The memory, processes and temporary space of one running sandbox.

A true total takes a cgroup, which an ordinary user may not have, and the kernel's own limit of
processes does not bind root. So cauce looks into the sandbox's /proc several times a second.
"""

import os
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FIELD = re.compile(rb"(?m)^(Threads|RssAnon|RssShmem|Pss_Anon|Pss_Shmem|VmSwap):\s*(\d+)")
_INNER_PID = re.compile(rb"(?m)^NSpid:.*\s(\d+)$")
_INIT, _PROGRAM = 1, 2
"""In a sandbox: bubblewrap's own process, and the one that cauce started."""
_PASSES = 5  # A process can fork between being found and being killed.
_LEAST_FREE_BYTES = 1 << 20


class _Process(NamedTuple):
    """One process of a sandbox, with its id there."""

    pid: int
    threads: int
    memory: int


class Limits:
    """Holds a sandbox to its limits. Whoever started the sandbox owns it.

    `proc` and `tmp` are open descriptors of the sandbox's own folders.
    """

    def __init__(self, proc: int, tmp: int, memory: int, processes: int) -> None:
        self._proc = proc
        self._tmp = tmp
        self._memory = memory
        self._processes = processes
        self._tmp_was_full = False

    def may_be_over(self) -> bool:
        """A quick look. It counts the pages that forked processes share once for each."""
        running = self._running("status")
        return _threads(running) > self._processes or _memory(running) > self._memory

    def enforce(self) -> str:
        """End what is over a limit. Returns a sentence that says so, or nothing."""
        if _threads(self._running("status")) > self._processes:
            self._end_commands()
            return (
                f"The sandbox went over its limit of {self._processes} processes and threads, so "
                "its commands were ended. Run fewer at once, or raise `sandbox.processes`."
            )
        running = self._running("smaps_rollup")
        if _memory(running) > self._memory:
            self._kill([max(running, key=lambda each: each.memory).pid])
            return (
                f"The sandbox went over its limit of {_size(self._memory)} of memory, so its "
                "largest process was ended. Use less, or raise `sandbox.memory`."
            )
        return ""

    def check_tmp(self) -> str:
        """A sentence if /tmp has filled up since the last look. The kernel keeps that limit."""
        space = os.fstatvfs(self._tmp)
        was_full = self._tmp_was_full
        self._tmp_was_full = space.f_bavail * space.f_frsize < _LEAST_FREE_BYTES
        if was_full or not self._tmp_was_full:
            return ""
        return (
            f"The sandbox's /tmp is full at {_size(space.f_blocks * space.f_frsize)}. Remove files "
            "there, or raise `sandbox.memory`, of which it has half."
        )

    def end_all(self) -> None:
        self._kill([_INIT])

    def _end_commands(self) -> None:
        """An agent CLI is spared, unless the others multiply faster than they are ended."""
        for _ in range(_PASSES):
            self._kill(pid for pid in self._pids() if pid > _PROGRAM)
        if len([each for each in self._running("status") if each.memory]) > self._processes // 2:
            self.end_all()

    def _pids(self) -> list[int]:
        return [int(name) for name in os.listdir(self._proc) if name.isdigit()]  # noqa: PTH208

    def _running(self, file: str) -> list[_Process]:
        found = []
        for pid in self._pids():
            with suppress(OSError):  # It has ended meanwhile.
                fd = os.open(f"{pid}/{file}", os.O_RDONLY, dir_fd=self._proc)
                with os.fdopen(fd, "rb") as opened:
                    fields = {name: int(number) for name, number in _FIELD.findall(opened.read())}
                found.append(_Process(pid, fields.pop(b"Threads", 1), sum(fields.values()) << 10))
        return found

    def _kill(self, inner_pids: Iterable[int]) -> None:
        doomed = set(inner_pids)
        for outer, inner in self._outer_pids():
            if inner in doomed:
                with suppress(ProcessLookupError):
                    os.kill(outer, signal.SIGKILL)

    def _outer_pids(self) -> Iterator[tuple[int, int]]:
        """Each process of the sandbox: its id on the machine, and its id inside."""
        try:
            namespace = os.readlink(f"{_INIT}/ns/pid", dir_fd=self._proc)
        except OSError:
            return  # The sandbox has ended.
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if str((folder / "ns/pid").readlink()) != namespace:
                    continue
                if inner := _INNER_PID.search((folder / "status").read_bytes()):
                    yield int(folder.name), int(inner[1])


def _threads(running: list[_Process]) -> int:
    return sum(each.threads for each in running)


def _memory(running: list[_Process]) -> int:
    return sum(each.memory for each in running)


def _size(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 1 << 30 else f"{count >> 20} MiB"
