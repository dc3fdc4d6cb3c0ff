"""A child process's standard error, on its way to the log."""

import codecs
import logging

from cauce.output.redactor import Redactor
from cauce.output.scanner import Scanner
from cauce.output.wording import inert

log = logging.getLogger("cauce.children")

_LINE_CHARS = 10_000


class StderrLog:
    """Logs one process's standard error. Whoever starts the process owns it.

    It redacts the stream and not each line, since a secret can take several lines.
    """

    def __init__(self, name: str, scanner: Scanner) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = Redactor(scanner)
        self._line = ""

    def write(self, data: bytes) -> None:
        self._log(self._redactor.feed(self._decoder.decode(data)))

    def close(self) -> None:
        self._log(self._redactor.finish(more_may_follow=True) + "\n")

    def _log(self, text: str) -> None:
        *lines, self._line = (self._line + text).split("\n")
        if len(self._line) > _LINE_CHARS:
            lines.append(self._line)
            self._line = ""
        for line in filter(str.strip, lines):
            log.info("%s: %s", self._name, inert(line.rstrip()))
