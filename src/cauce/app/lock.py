"""One service for each state folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cauce.core.errors import StartError, StoreError
from cauce.process import orphans


@contextmanager
def only_service(state_dir: Path) -> Iterator[str]:
    """Refuses a second service on the folder, and ends what a killed one left running.

    Yields the owner's mark that this service's processes must carry, for the next to find.
    """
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
        owner = orphans.new_owner()
        try:
            lock.seek(0)
            lock.write(owner.encode())
        except OSError as error:
            raise StoreError(
                f"cannot write in {state_dir}: {error.strerror}. Free some space."
            ) from None
        yield owner
