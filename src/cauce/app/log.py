"""What the service needs of the log: entries without secrets, and the latest errors."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from cauce.core import monitor

KEPT_ERRORS = 20

Entry = dict[str, str]


def current_ids() -> Entry:
    """Those of the conversation and the turn that this task works for."""
    variables = (monitor.conversation_id, monitor.turn_id)
    return {each.name: each.get() for each in variables if each.get()}


def entry_of(record: logging.LogRecord, message: str) -> Entry:
    when = datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
    return {"time": when, "level": record.levelname.lower(), "message": message, **current_ids()}


class _Masking(logging.Handler):
    """Masks each record in place, on its way to the handlers of the program that runs cauce."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._redact = redact
        self.errors: deque[Entry] = deque(maxlen=KEPT_ERRORS)

    def emit(self, record: logging.LogRecord) -> None:
        message = self._redact(self.format(record))
        record.msg, record.args = message, None
        record.exc_info = record.exc_text = record.stack_info = None
        if record.levelno < logging.WARNING:
            return
        self.errors.append(entry_of(record, message))
        # Python prints a warning that no handler takes, and this one must not count as taking it.
        is_last = logging.getLogger("cauce").handlers[-1] is self
        if is_last and not logging.getLogger().handlers and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def masked_log(redact: Callable[[str], str]) -> Iterator[deque[Entry]]:
    """While the block runs, cauce's own records are masked. Yields the latest errors."""
    logger, masking = logging.getLogger("cauce"), _Masking(redact)
    logger.handlers = [masking, *logger.handlers]
    try:
        yield masking.errors
    finally:
        logger.removeHandler(masking)
