"""Bytes, cut anywhere, into the payloads of a stream. Pure."""

import re

from cauce.core.lines import MAX_LINE_BYTES, Lines, LineTooLong

_LAST_DATA_LINE = re.compile(rb"\ndata:(.*)\n(?=\n)")


class JsonLines:
    """Each line that is not blank is a payload. A `Reader` owns it."""

    def __init__(self) -> None:
        self._lines = Lines()

    @property
    def backlog(self) -> int:
        return self._lines.backlog

    def feed(self, data: bytes) -> list[bytes]:
        return [line for line in self._lines.feed(data) if line.strip()]

    def flush(self) -> list[bytes]:
        return self.feed(b"\n")


class ServerSentEvents:
    """The `data` of each event. Every API repeats the event's name inside it.

    A `Reader` owns it.
    """

    def __init__(self) -> None:
        self._lines = Lines()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    @property
    def backlog(self) -> int:
        return self._lines.backlog + self._size

    def feed(self, data: bytes) -> list[bytes]:
        if data and (self._after_cr or b"\r" in data):
            rest = data.removeprefix(b"\n") if self._after_cr else data
            self._after_cr = data.endswith(b"\r")
            data = rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        first, last = data.find(b"\n\n") + 2, data.rfind(b"\n\n") + 2
        if first == last or (whole := _of_one_line_each(data[first - 1 : last])) is None:
            return self._by_line(data)
        return [*self._by_line(data[:first]), *whole, *self._by_line(data[last:])]

    def flush(self) -> list[bytes]:
        """Some servers end the last event by closing the connection."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _by_line(self, data: bytes) -> list[bytes]:
        payloads = []
        for line in self._lines.feed(data):
            if line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2])
                self._size += len(line)
                if self._size > MAX_LINE_BYTES:
                    raise LineTooLong
            elif not line and self._data:
                if payload := b"\n".join(self._data).strip():
                    payloads.append(payload)
                self._data, self._size = [], 0
        return payloads


def _of_one_line_each(events: bytes) -> list[bytes] | None:
    """The short way, for whole events after a line feed. None unless each ends in its only data."""
    lines = _LAST_DATA_LINE.findall(events)
    if len(lines) != events.count(b"data:"):
        return None
    return list(filter(None, map(bytes.strip, lines)))
