"""After a kill, holds the rooms against the store, to find where a stated limit applies.

| The limit | Its proof |
|---|---|
| A Telegram send may be doubled | The outbox has the message's text, and no id for it |
| A person's message is lost | Writes were held, it was acknowledged, and the store lacks it |
| cauce forgets a message of its own | Writes were held, its turn is open, and the outbox lacks it |

Nothing else is excused, but for a Telegram send whose response the harness itself has dropped.
"""

import re

from tests.chaos.reading import read
from tests.chaos.tally import FORGOTTEN_WHILE_FULL, LOST_WHILE_FULL


def examine(platform, inbox, outboxes, tally, born_at, was_holding):
    """`born_at` is when the killed process began. `was_holding` says if it held writes."""
    for room in platform.rooms.values():
        records = outboxes.get(room.id, [])
        if platform.config["type"] == "telegram":
            for message in room.messages.values():
                if message.arrived_at > born_at and _lacks_only_its_id(message, records):
                    message.is_unconfirmed = True
        if not was_holding:
            continue
        if platform.config["type"] != "web":  # Its messages are in the store, and went with it.
            tally[FORGOTTEN_WHILE_FULL] += _mark_forgotten(room, inbox, records, born_at)
        for task in list(room.sent):
            if (room.id, task.id) not in inbox and platform.will_not_repeat(task):
                tally[LOST_WHILE_FULL] += 1
                room.sent.remove(task)  # So the person sends it again.
                task.id = ""
        room.changed.set()


def _mark_forgotten(room, inbox, records, born_at):
    known, forgotten = {record.get("id") for record in records}, []
    for task, turn in read(room).turns.items():
        if inbox.get((room.id, task.id)):
            forgotten += [
                message
                for message in [*turn.messages, *turn.receipts]
                if message.arrived_at > born_at
                and message.file is None  # No outbox has one.
                and message.id not in known
                and not _lacks_only_its_id(message, records)
            ]
    for message in forgotten:
        message.is_forgotten = True
    return len(forgotten)


def _lacks_only_its_id(message, records):
    texts = [record["page"]["text"] for record in records if "id" not in record]
    return _letters(message.first_text) in map(_letters, texts)


def _letters(text):
    """Telegram shows a text without its Markdown, and without the language of its code."""
    return re.sub(r"```\w*|[\W_]", "", text)
