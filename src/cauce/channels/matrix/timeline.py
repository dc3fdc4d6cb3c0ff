"""The order in which the homeserver has given each room's latest events."""

from collections import OrderedDict, defaultdict
from itertools import count

KEPT_EVENTS = 1000
"""For each room."""
_CLOCK_SLACK_MS = 2000  # Two homeservers' clocks may differ a little.


class Timeline:
    """Tells which of two recent events came first. The `Listener` owns it."""

    def __init__(self) -> None:
        self._rooms: defaultdict[str, OrderedDict[str, tuple[int, int]]] = defaultdict(OrderedDict)
        self._positions = count()

    def add(self, room_id: str, event_id: str, sent_at_ms: int) -> None:
        events = self._rooms[room_id]
        events.setdefault(event_id, (next(self._positions), sent_at_ms))
        if len(events) > KEPT_EVENTS:
            events.popitem(last=False)

    def follows(self, room_id: str, event_id: str, earlier_id: str) -> bool:
        """An event from another homeserver can come late, so its own time counts as well."""
        events = self._rooms[room_id]
        if event_id not in events or earlier_id not in events:
            return False
        position, sent_at = events[event_id]
        earlier_position, earlier_sent_at = events[earlier_id]
        return position > earlier_position and sent_at >= earlier_sent_at - _CLOCK_SLACK_MS
