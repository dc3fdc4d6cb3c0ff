"""A room as a person sees it, on any platform."""

import asyncio
import time
from dataclasses import dataclass, field

from tests.chaos.reading import is_remark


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
    was_sent_again: bool = False
    """It is unconfirmed, and the next message was a copy of it."""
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
            self._add(Message(message_id, text, file, first_text=text))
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

    def _add(self, new):
        """cauce repeats a send before it goes on, but remarks and replies go on side by side."""
        earlier = reversed(self.messages.values())
        last = next((each for each in earlier if is_remark(each) == is_remark(new)), None)
        if last and last.is_unconfirmed and (last.text, last.file) == (new.text, new.file):
            last.was_sent_again = True
        self.messages[new.id] = new
