"""The log: redacted, and for a service, with the time and the ids of conversation and turn."""

import json
import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from cauce.core import monitor
from cauce.output.wording import abridged

Style = Literal["brief", "text", "json"]

_KEPT_ERRORS = 20


class Log(logging.StreamHandler):  # type: ignore[type-arg]
    def __init__(self, style: Style, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._style = style
        self.redact = redact
        self.recent: deque[dict[str, str]] = deque(maxlen=_KEPT_ERRORS)
        """Warnings and errors."""
        logging.basicConfig(handlers=[self], format="%(message)s", force=True)
        logging.getLogger("cauce").setLevel(logging.WARNING if style == "brief" else logging.INFO)
        logging.getLogger("cauce.children").setLevel(logging.INFO)

    def format(self, record: logging.LogRecord) -> str:
        message = self.redact(super().format(record))
        if self._style == "brief":
            return f"cauce: {message}"
        ids = {
            each.name: each.get()
            for each in (monitor.conversation_id, monitor.turn_id)
            if each.get()
        }
        when = (
            datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
        )
        entry = {"time": when, "level": record.levelname.lower(), "message": message, **ids}
        if record.levelno >= logging.WARNING:
            self.recent.append(entry)
        if self._style == "json":
            return json.dumps(entry, ensure_ascii=False)
        tail = "".join(f" {name}={value}" for name, value in ids.items())
        return f"{when} {record.levelname} {message.replace(chr(10), chr(10) + '    ')}{tail}"


def masked_error(error: Exception) -> str:
    """The error that ends a command, masked as its log is. It can quote a child process."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, Log):
            return abridged(handler.redact(str(error)))
    return str(error)
