"""nio's store of encryption keys, made to outlast a full disk.

nio saves keys in the middle of a sync. If that raised, the sync's messages would not be read.
"""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from nio.store import DefaultStore
from peewee import OperationalError

log = logging.getLogger(__name__)


def _held_on_failure(write: Callable[..., object]) -> Callable[..., None]:
    def write_in_turn(store: "KeyStore", *args: Any) -> None:
        store.held.append(partial(write, store, *args))
        store.flush()

    return write_in_turn


class KeyStore(DefaultStore):  # type: ignore[misc]
    """Holds the writes that fail, in their order, until they succeed. nio's client owns it."""

    def __post_init__(self) -> None:
        self.held: deque[Callable[[], object]] = deque()
        self._failing = False
        super().__post_init__()

    save_account = _held_on_failure(DefaultStore.save_account)
    save_session = _held_on_failure(DefaultStore.save_session)
    save_inbound_group_session = _held_on_failure(DefaultStore.save_inbound_group_session)
    save_device_keys = _held_on_failure(DefaultStore.save_device_keys)
    ignore_devices = _held_on_failure(DefaultStore.ignore_devices)
    add_outgoing_key_request = _held_on_failure(DefaultStore.add_outgoing_key_request)
    remove_outgoing_key_request = _held_on_failure(DefaultStore.remove_outgoing_key_request)
    delete_encrypted_room = _held_on_failure(DefaultStore.delete_encrypted_room)
    _save_encrypted_rooms = _held_on_failure(DefaultStore.save_encrypted_rooms)

    def save_encrypted_rooms(self, rooms: set[str]) -> None:
        if rooms:  # nio calls this after every sync, and even with no room it takes milliseconds.
            self._save_encrypted_rooms(rooms)

    def flush(self) -> None:
        """Store as many of the held writes as can be."""
        while self.held:
            write = self.held.popleft()
            try:
                write()
            except (OperationalError, OSError) as error:
                self.held.appendleft(write)
                if not self._failing:
                    log.error(
                        "cannot save keys in %s: %s. Check the free space.",
                        self.store_path,
                        error,
                    )
                self._failing = True
                return
        self._failing = False

    def close(self) -> None:
        self.flush()
        self.database.close()
