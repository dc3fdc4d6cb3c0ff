"""Bytes, cut anywhere, into lines."""

from cauce.core.errors import CauceError

MAX_LINE_BYTES = 128 * 1024 * 1024


class LineTooLong(CauceError):
    """A peer sent more than `MAX_LINE_BYTES` without a line feed."""

    def __init__(self) -> None:
        super().__init__(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")


class Lines:
    """Holds the unfinished line of one stream. Whoever reads that stream owns it."""

    def __init__(self) -> None:
        self._held = bytearray()

    @property
    def backlog(self) -> int:
        """The bytes of the line that has not ended yet."""
        return len(self._held)

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes, without their line feeds."""
        lines = data.split(b"\n")
        rest = lines.pop()
        if lines and self._held:
            lines[0] = self.flush() + lines[0]
        self._held += rest
        if len(self._held) > MAX_LINE_BYTES:
            raise LineTooLong
        return lines

    def flush(self) -> bytes:
        """The last line, if no line feed ended it."""
        line = bytes(self._held)
        self._held.clear()
        return line
