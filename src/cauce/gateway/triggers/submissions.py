"""The messages that triggers and scripts put in a channel's inbox."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from cauce.core.incoming import Address, Incoming
from cauce.store.database import Change

Submit = Callable[[Incoming, Sequence[Change]], Awaitable[bool]]
"""Stores a message together with the changes, and queues it.

It returns false and changes nothing if the message has been here before. It raises `StoreError`
if it cannot be stored now.
"""


@dataclass(frozen=True)
class Trigger:
    """Something that starts turns: what it asks, of whom, and where the answer goes."""

    origin: str
    """Names it to the model and in the store, as in `webhook ci`."""
    prompt: str
    address: Address
    agent: str


def submitted(address: Address, text: str, origin: str, key: str) -> Incoming:
    """Its id is the same for the same `origin` and `key`, so the inbox takes it once."""
    return Incoming(id=f"{origin}:{key}", address=address, sender=origin, text=text, origin=origin)
