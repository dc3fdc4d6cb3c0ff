"""A child process's standard error, on its way to the log."""

import asyncio
import codecs
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TextIO

from cauce.output.redactor import Redactor
from cauce.output.scanner import Scanner
from cauce.output.wording import inert
from cauce.waiting import is_set_within

log = logging.getLogger("cauce.children")

_LINE_CHARS = 10_000
_DRAIN_SECS = 0.5


@asynccontextmanager
async def logged_stderr(name: str, scanner: Scanner) -> AsyncIterator[TextIO]:
    """Yields the file to give the child."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as file:
        transport, relay = await asyncio.get_running_loop().connect_read_pipe(
            lambda: _Relay(name, scanner), os.fdopen(reading, "rb")
        )
        try:
            yield file
        finally:
            file.close()
            try:
                await is_set_within(relay.ended, _DRAIN_SECS)
            finally:
                transport.close()


class _Relay(asyncio.Protocol):
    """Redacts the stream, not each line, since a secret can take several."""

    def __init__(self, name: str, scanner: Scanner) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = Redactor(scanner)
        self._line = ""
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._log(self._redactor.feed(self._decoder.decode(data)))

    def connection_lost(self, exc: Exception | None) -> None:
        self._log(self._redactor.finish(more_may_follow=True) + "\n")
        self.ended.set()

    def _log(self, text: str) -> None:
        *lines, self._line = (self._line + text).split("\n")
        if len(self._line) > _LINE_CHARS:
            lines.append(self._line)
            self._line = ""
        for line in filter(str.strip, lines):
            log.info("%s: %s", self._name, inert(line.rstrip()))
