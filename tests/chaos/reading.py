"""Reads a room: which of cauce's messages belong to which task, and how each turn ended. No I/O.

An answer names its task. A notice does not, so it belongs to the oldest task that has not ended.
"""

import re
from dataclasses import dataclass, field

from tests.chaos.plan import Kind
from tests.chaos.tally import INTERRUPTED, SET_ASIDE, WHOLE

FAILED = "failed"
MARKED_AS_INTERRUPTED = "⚠ (interrupted)"
RERUN = "↻ cauce restarted in the middle"

_REMARKS = ("⏳ Queued", "⏳ This joins", "⚠ cauce cannot write to its store", RERUN)
_FINISHED = "✅ Finished after"
_RECEIPT = re.compile(r"\W*Changed \d+ file")
_ANSWER = re.compile(r"t(\d+)end")
_TAKEN_IN = re.compile(r"↪.*task (\d+)")
_MERGE = re.compile(r"Merged into|Not merged|nothing to merge|has all of this work already")
_INTERRUPTED = re.compile(r"⚠ Interrupted by a restart|⚠ The worker")
_WARNING = re.compile(r"⚠ (?!\(interrupted\)|A file could not be sent|The copy of)")


@dataclass
class Turn:
    """What a room shows of one task."""

    messages: list = field(default_factory=list)
    ending: str | None = None
    receipts: list = field(default_factory=list)
    steered_by: object = None
    """The task that it took in. The two end together, and the words are those of that task."""


@dataclass
class Reading:
    """All that a room shows."""

    turns: dict
    """By task."""
    waiting: list
    """The tasks that have not ended."""
    surplus: list = field(default_factory=list)
    """Messages that no task is waiting for."""
    out_of_place: list = field(default_factory=list)
    sent_again: list = field(default_factory=list)
    """Unconfirmed messages that a copy has followed. They are part of nothing else here."""


def is_remark(message):
    return message.text.startswith(_REMARKS)


def is_open_prompt(message):
    return "To say why not" in message.text and not re.search("[✅❌⌛⏹⚠]", message.text)


def read(room):
    reading = Reading({task: Turn() for task in room.sent}, list(room.sent))
    messages = [each for each in room.messages.values() if not each.is_forgotten]
    latest = None
    for message in messages:
        if message.was_sent_again:
            reading.sent_again.append(message)
        elif is_remark(message) or message.text.startswith(_FINISHED):
            continue
        elif _RECEIPT.match(message.text) and latest:
            latest.receipts.append(message)
        elif message.file and latest and not _has_begun(reading):
            latest.messages.insert(0, message)  # A rejoined turn's text may be above its file.
        elif task := _owner(message, reading):
            turn = reading.turns[task]
            turn.messages.append(message)
            _note_steering(message, task, reading)
            if ending := _ending(message):
                latest = turn
                for each in filter(None, (task, turn.steered_by)):
                    reading.turns[each].ending = ending
                    reading.waiting.remove(each)
        else:
            reading.surplus.append(message)
    return reading


def _has_begun(reading):
    return bool(reading.waiting and reading.turns[reading.waiting[0]].messages)


def _owner(message, reading):
    if not reading.waiting:
        return None
    oldest, answer = reading.waiting[0], _ANSWER.search(message.text)
    if answer is None or int(answer[1]) == oldest.number:
        return oldest
    named = next((task for task in reading.waiting if task.number == int(answer[1])), None)
    if named is None:
        return None
    if named is reading.turns[oldest].steered_by or _TAKEN_IN.search(message.text):
        return oldest
    reading.out_of_place.append(message)
    return named


def _note_steering(message, task, reading):
    if taken := _TAKEN_IN.search(message.text):
        for each in reading.waiting:
            if each is not task and each.kind is Kind.STEER and each.number == int(taken[1]):
                reading.turns[task].steered_by = each


def _ending(message):
    text = message.text
    if "⚠ Set aside" in text:
        return SET_ASIDE
    if _INTERRUPTED.search(text):
        return INTERRUPTED
    if MARKED_AS_INTERRUPTED in text:
        return None
    if _ANSWER.search(text) or _MERGE.search(text):
        return WHOLE
    return FAILED if _WARNING.search(text) else None
