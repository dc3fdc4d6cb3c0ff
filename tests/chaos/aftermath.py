"""After a kill, holds the rooms against the store, to find where a stated limit applies.

| The limit | Its proof |
|---|---|
| A Telegram send may be doubled | The outbox has the message's text, and no id for it |
| So may a worker's file | It is the last thing that the room got, and the store lacks it |
| A person's message is lost | Writes were held, it was acknowledged, and the store lacks it |
| cauce forgets a message of its own | Writes were held, its turn is open, and the store lacks it |

Nothing else is excused, but for a Telegram send whose response the harness itself has dropped.
"""

import re
from dataclasses import dataclass, field

from tests.chaos.reading import is_remark, read
from tests.chaos.tally import FORGOTTEN_WHILE_FULL, LOST_WHILE_FULL


@dataclass
class Kill:
    """When the killed process was born, whether it held writes, and what `Store` then showed."""

    born_at: float
    was_holding: bool
    inbox: dict
    outboxes: dict
    known_uploads: set = field(default_factory=set)


def examine(platform, kill, tally):
    for room in platform.rooms.values():
        if platform.config["type"] == "telegram":
            _mark_unconfirmed(room, kill)
        if not kill.was_holding:
            continue
        if platform.config["type"] != "web":  # Its messages are in the store, and went with it.
            tally[FORGOTTEN_WHILE_FULL] += _mark_forgotten(room, kill)
        for task in list(room.sent):
            if (room.id, task.id) not in kill.inbox and platform.will_not_repeat(task):
                tally[LOST_WHILE_FULL] += 1
                room.sent.remove(task)  # So the person sends it again.
                task.id = ""
        room.changed.set()


def _mark_unconfirmed(room, kill):
    """cauce sends one message of a reply at a time, so only the last can be in doubt."""
    last = next((each for each in reversed(room.messages.values()) if not is_remark(each)), None)
    if last is None or last.arrived_at < kill.born_at:
        return
    if _is_an_unknown_file(last, room, kill) or _lacks_only_its_id(last, room, kill):
        last.is_unconfirmed = True


def _mark_forgotten(room, kill):
    known = {record.get("id") for record in kill.outboxes.get(room.id, [])}

    def is_forgotten(message):
        if message.arrived_at < kill.born_at:
            return False
        if message.file:
            return _is_an_unknown_file(message, room, kill)
        if message.id in known:
            return False
        if message.is_unconfirmed and message.text != message.first_text:
            return True  # cauce has edited it, so it had the id, and only the disk had not.
        return not _lacks_only_its_id(message, room, kill)

    forgotten = []
    for task, turn in read(room).turns.items():
        if kill.inbox.get((room.id, task.id)):
            forgotten += filter(is_forgotten, [*turn.messages, *turn.receipts])
    for message in forgotten:
        message.is_forgotten = True
    return len(forgotten)


def _is_an_unknown_file(message, room, kill):
    """Only a turn on a worker comes to the same file again."""
    is_read_again = bool(message.file) and room.lane.agent.is_on_a_worker
    return is_read_again and room.id not in kill.known_uploads


def _lacks_only_its_id(message, room, kill):
    records = kill.outboxes.get(room.id, [])
    texts = [record["page"]["text"] for record in records if "id" not in record]
    return _letters(message.first_text) in map(_letters, texts)


def _letters(text):
    """Telegram shows a text without its Markdown, and without the language of its code."""
    return re.sub(r"```\w*|[\W_]", "", text)
