"""The life of a command's process: its event loop, the signals that end it, and its lock."""

import asyncio
import fcntl
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from cauce.core.errors import CauceError, StartError, StoreError, first_cause
from cauce.process import orphans

T = TypeVar("T")

_ENDING = (signal.SIGTERM, signal.SIGHUP)


def run(command: Coroutine[Any, Any, T]) -> T | None:
    """Run a command. SIGINT, SIGTERM and SIGHUP cancel it, which gives None."""

    async def until_signalled() -> T:
        task = asyncio.current_task()
        assert task is not None
        for number in _ENDING:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await command

    try:
        return asyncio.run(until_signalled())
    except (KeyboardInterrupt, asyncio.CancelledError):
        return None
    except ExceptionGroup as failure:
        if isinstance(cause := first_cause(failure), CauceError):
            raise cause from None
        raise


def asked_to_end() -> asyncio.Event:
    """From now on the first signal only sets this. A second one cancels the command."""
    asked, task = asyncio.Event(), asyncio.current_task()
    assert task is not None
    for number in (*_ENDING, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancel() if asked.is_set() else asked.set()
        )
    return asked


@contextmanager
def only_service(state_dir: Path) -> Iterator[None]:
    """Refuses a second service on the folder, and ends what a killed one left running."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := state_dir / "service.lock").touch(mode=0o600)
        lock = path.open("r+b", buffering=0)
    except OSError as error:
        raise StoreError(
            f"cannot use {state_dir}: {error.strerror}. Set another `state_dir`."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(
                f"another cauce is running on {state_dir}. Stop it, or set another `state_dir`."
            ) from None
        if earlier := lock.read().decode(errors="replace"):
            orphans.sweep(earlier)
        try:
            lock.seek(0)
            lock.write(orphans.OWNER.encode())
        except OSError as error:
            raise StoreError(
                f"cannot write in {state_dir}: {error.strerror}. Free some space."
            ) from None
        yield
