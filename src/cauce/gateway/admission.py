"""Whose messages a channel takes, and how many."""

import time
from collections import defaultdict, deque

from cauce.core.incoming import Incoming
from cauce.core.settings import ChannelSettings


class Admission:
    """Applies `allow_from` and the limits of one channel. Its gateway owns it."""

    def __init__(self, settings: ChannelSettings) -> None:
        self._sent: defaultdict[str, deque[float]] = defaultdict(deque)
        self.configure(settings)

    def configure(self, settings: ChannelSettings) -> None:
        self._settings = settings
        self._allowed = {sender.strip().casefold() for sender in settings.allow_from}

    def admits(self, sender: str) -> bool:
        return sender.casefold() in self._allowed

    def count(self, message: Incoming) -> None:
        self._sent[message.sender].append(message.sent_at or time.time())

    def refusal(self, message: Incoming, waiting: int) -> str | None:
        """Which limit it is past, in a room where `waiting` messages wait already."""
        settings = self._settings
        if too_long := self.refusal_of_length(message):
            return too_long
        if waiting >= settings.max_queued:
            return f"{settings.max_queued} messages are waiting. Send that one again later."
        # By the time of sending, so that a backlog is not taken for a flood.
        sent, now = self._sent[message.sender], message.sent_at or time.time()
        while sent and abs(now - sent[0]) >= 60:
            sent.popleft()
        if len(sent) >= settings.max_messages_per_minute:
            return f"That is over {len(sent)} messages a minute. Send it again in a moment."
        return None

    def refusal_of_length(self, message: Incoming) -> str | None:
        limit = self._settings.max_message_chars
        if len(message.text) + sum(len(each.text) for each in message.forwards) > limit:
            return f"That is over {limit:,} characters. Send it as a file."
        return None
