"""A room as a person sees it, on any platform."""

import asyncio
import time
from dataclasses import dataclass, field


@dataclass(eq=False)
class Message:
    """One of cauce's messages, as it now stands."""

    id: str
    text: str
    file: str | None = None
    """Its name, if it is a file."""
    first_text: str = ""
    arrived_at: float = field(default_factory=time.monotonic)
    is_unconfirmed: bool = False
    """The harness knows that cauce never learnt whether Telegram took it."""
    is_forgotten: bool = False
    """The harness knows that the record of it was held for a full disk, and lost by a kill."""


class Room:
    """A platform keeps `messages` up to date, and a person sends the `tasks`."""

    def __init__(self, room_id, lane, tasks):
        self.id = room_id
        self.lane = lane
        self.tasks = tasks
        self.sent = []
        """The tasks that cauce is to answer, in the order in which they were sent."""
        self.messages = {}
        self.changed = asyncio.Event()
        self.changed_at = time.monotonic()

    def show(self, message_id, text, file=None):
        """A new message, or an edit."""
        if message_id not in self.messages:
            self.messages[message_id] = Message(message_id, text, file, first_text=text)
        elif self.messages[message_id].text != text:
            self.messages[message_id].text = text
        else:
            return
        self.note_change()

    def remove(self, message_id):
        if self.messages.pop(message_id, None):
            self.note_change()

    def keep_only(self, message_ids):
        if self.messages.keys() - set(message_ids):
            self.note_change()
        self.messages = {each: self.messages[each] for each in message_ids if each in self.messages}

    def note_change(self):
        self.changed_at = time.monotonic()
        self.changed.set()
