"""The log: redacted, and for a service, with the time and the ids of conversation and turn."""

import json
import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from cauce.app.change import Change, Reread
from cauce.app.log import KEPT_ERRORS, Entry, current_ids, entry_of
from cauce.config.load import Config
from cauce.output.wording import abridged

Style = Literal["brief", "text", "json"]


class Log(logging.StreamHandler):  # type: ignore[type-arg]
    """The one log handler of a command's process. Making it installs it."""

    def __init__(self, style: Style, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._style = style
        self.redact = redact
        self.recent: deque[Entry] = deque(maxlen=KEPT_ERRORS)
        """Warnings and errors."""
        logging.basicConfig(handlers=[self], format="%(message)s", force=True)
        logging.getLogger("cauce").setLevel(logging.WARNING if style == "brief" else logging.INFO)
        logging.getLogger("cauce.children").setLevel(logging.INFO)

    def following(self, reread: Reread) -> Reread:
        """`reread`, after which the log takes on the new config's format, if that applies."""

        def reread_and_follow(path: Path, change: Change) -> Config:
            config = reread(path, change)
            change.on_commit(partial(setattr, self, "_style", config.settings.log_format))
            change.after_going_back.append(partial(setattr, self, "_style", self._style))
            return config

        return reread_and_follow

    def format(self, record: logging.LogRecord) -> str:
        message = self.redact(super().format(record))
        if self._style == "brief":
            return f"cauce: {message}"
        entry = entry_of(record, message)
        if record.levelno >= logging.WARNING:
            self.recent.append(entry)
        if self._style == "json":
            return json.dumps(entry, ensure_ascii=False)
        indented = message.replace("\n", "\n    ")
        ids = "".join(f" {name}={value}" for name, value in current_ids().items())
        return f"{entry['time']} {record.levelname} {indented}{ids}"


def masked_error(error: Exception) -> str:
    """The error that ends a command, masked as its log is. It can quote a child process."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, Log):
            return abridged(handler.redact(str(error)))
    return str(error)
