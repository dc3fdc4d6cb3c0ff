"""Pacing on asyncio's event loop, which `output` may not import."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from cauce.output.pacing import Pacer, slices
from cauce.output.policy import OutputPolicy
from cauce.output.wording import inert
from cauce.threads import on_daemon_thread

T = TypeVar("T")

_LONG_SLICE_SECS = 0.004
_REST_SECS = 0.001
_PRINTED_CHARS = 16_000


class LoopPacer(Pacer):
    """A `Pacer` that gives the running loop its turn. It belongs to one reply or turn."""

    def __init__(self) -> None:
        super().__init__()
        self._slice_began: float | None = None

    def restart(self) -> None:
        super().restart()
        self._slice_began = asyncio.get_running_loop().time()

    async def pause(self) -> None:
        """After a long slice it rests, so that other tasks take many steps and not just one."""
        now = asyncio.get_running_loop().time
        is_long = self._slice_began is None or now() - self._slice_began > _LONG_SLICE_SECS
        await asyncio.sleep(_REST_SECS if is_long else 0)
        self._slice_began = now()

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await on_daemon_thread(work)


def paced(policy: OutputPolicy) -> OutputPolicy:
    """The same policy, for one reply or turn that shares the event loop with others."""
    return replace(policy, pacer=LoopPacer())


async def print_paced(text: str) -> None:
    """Print a text of any length on standard output, with its control characters spelt out."""
    pacer = LoopPacer()
    for piece in slices(text, _PRINTED_CHARS):
        await pacer.before(len(piece))
        sys.stdout.write(inert(piece))
    print(flush=True)
