"""Syntax highlighting for the page.

On odd text, one of Pygments' regular expressions can run for hours and hold the GIL. So Pygments
runs in a child process, `highlighter_worker.py`, which is killed if a text takes too long. A text
that cannot be highlighted, for whatever reason, comes back plain.
"""

import asyncio
import json
import logging
import sys
from collections import deque
from pathlib import Path
from typing import Any

import msgspec
import pygments

from cauce.core.processes import Child, Launcher
from cauce.waiting import cancel_all, wait_for

log = logging.getLogger(__name__)

MAX_CHARS = 2_500_000
"""A longer text stays plain."""
TIMEOUT_SECS = 3.0
"""For one text, which gets another second for each `CHARS_PER_EXTRA_SEC` of its length."""
CHARS_PER_EXTRA_SEC = 100_000
IDLE_SECS = 60.0
START_SECS = 15.0
RETRY_START_SECS = 30.0
MAX_GIVEN_UP = 1000

_WORKER = Path(__file__).with_name("highlighter_worker.py")

PieceEnds = list[tuple[str, int]]
"""The kind of each piece of a text, and where it ends. Empty if the text stays plain."""


class Code(msgspec.Struct, frozen=True):
    """A text to highlight. Its `filename` counts if no known `language` is given."""

    text: str
    language: str = ""
    filename: str = ""


class Highlighter:
    """Cuts code into pieces to colour. Whoever makes it must `close` it.

    One task owns the worker, and gives it one text at a time. Callers only wait for that task, so
    one that is cancelled cannot leave an answer behind for the next to read.
    """

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._requests: asyncio.Queue[tuple[Code, asyncio.Future[PieceEnds]]] = asyncio.Queue()
        """A caller adds one text at a time, so callers take turns."""
        self._serving: asyncio.Task[None] | None = None
        self._worker: Child | None = None
        self._given_up: deque[int] = deque(maxlen=MAX_GIVEN_UP)
        """The hash of each `Code` that took too long or crashed the worker."""
        self._no_start_before = 0.0
        self._is_closed = False

    async def pieces(self, codes: list[Code]) -> list[list[tuple[str, str]]]:
        """For each code, `(kind, text)` pairs whose texts join to exactly its own.

        A kind is "keyword", "string", "number", "comment", "call", "name", or "" for plain text.
        """
        results = []
        for code in codes:
            if ends := await self._request(code):
                results.append(await asyncio.to_thread(_cut, code.text, ends))
            else:
                results.append([("", code.text)])
        return results

    async def close(self) -> None:
        """End the worker. Texts that are waiting, and any later ones, come back plain."""
        self._is_closed = True
        if self._serving:
            await cancel_all([self._serving])

    async def _request(self, code: Code) -> PieceEnds:
        if self._is_closed or len(code.text) > MAX_CHARS or not (code.language or code.filename):
            return []
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve(), name="highlighter")
        answer: asyncio.Future[PieceEnds] = asyncio.Future()
        self._requests.put_nowait((code, answer))
        either: list[asyncio.Future[Any]] = [answer, self._serving]  # `close` ends the second.
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            return answer.result() if answer.done() else []
        finally:
            answer.cancel()

    async def _serve(self) -> None:
        try:
            while True:
                try:
                    code, answer = await wait_for(self._requests.get(), IDLE_SECS)
                except TimeoutError:
                    await self._end_worker()
                    code, answer = await self._requests.get()
                if answer.cancelled():
                    continue
                ends = await self._ask_worker(code)
                if not answer.cancelled():
                    answer.set_result(ends)
        finally:
            await self._end_worker()

    async def _ask_worker(self, code: Code) -> PieceEnds:
        if hash(code) in self._given_up:
            return []
        worker = await self._ready_worker()
        if worker is None:
            return []
        request = json.dumps([code.text, code.language, code.filename], ensure_ascii=False)
        worker.write(request.encode(errors="replace") + b"\n")  # One `?` for a lone surrogate.
        line = await _line_within(worker, TIMEOUT_SECS + len(code.text) / CHARS_PER_EXTRA_SEC)
        try:
            return msgspec.json.decode(line or b"", type=PieceEnds)
        except msgspec.DecodeError:
            # The worker's error is left out, as it may quote the text.
            log.warning("web: highlighting a text took too long or failed, so it is shown plain")
            self._given_up.append(hash(code))
            await self._end_worker()
            return []

    async def _ready_worker(self) -> Child | None:
        """The one that runs, or else a new one. None if it cannot be started."""
        if self._worker and self._worker.exit_code is None:
            return self._worker
        await self._end_worker()
        now = asyncio.get_running_loop().time
        if now() < self._no_start_before:
            return None
        try:
            await self._start_worker()
        except OSError as error:
            log.error("web: the highlighter cannot be started, so code is shown plain: %s", error)
            self._no_start_before = now() + RETRY_START_SECS
            await self._end_worker()
        return self._worker

    async def _start_worker(self) -> None:
        # With -P and -S, it imports only from the standard library and from where Pygments is.
        self._worker = await self._launcher.start(
            [sys.executable, "-P", "-S", str(_WORKER)],
            cwd=Path("/"),
            env={"PYTHONPATH": str(Path(pygments.__file__).parents[1])},
        )
        if await _line_within(self._worker, START_SECS) is None:
            raise OSError(self._worker.stderr_tail or "it does not answer")

    async def _end_worker(self) -> None:
        if self._worker:
            await self._worker.end(grace_secs=0)
            self._worker = None


async def _line_within(worker: Child, seconds: float) -> bytes | None:
    """None if the time runs out, or the worker ends."""
    try:
        return await wait_for(worker.line(), seconds)
    except TimeoutError:
        return None


def _cut(text: str, ends: PieceEnds) -> list[tuple[str, str]]:
    pieces, start = [], 0
    for kind, end in ends:
        pieces.append((kind, text[start:end]))
        start = end
    return pieces
