"""Counts what is wrong with a room once all is over, and what was exercised in it. No I/O."""

import re

from tests.chaos import tally as names
from tests.chaos.model import words_of
from tests.chaos.plan import ASKS, COMMANDS, UPLOADS, Kind
from tests.chaos.reading import FAILED, MARKED_AS_INTERRUPTED, RERUN, is_open_prompt, read

_VERDICTS = {"✅ Allowed": names.ALLOWED, "❌ Denied": names.DENIED, "⌛ Denied": names.TIMED_OUT}
_CLOSED = "⏹ Closed by a restart"
_CLOCK_TICK_SECS = 0.02
"""A file's time may be this much behind the clock."""


class Judge:
    """`runs` has the times at which each task's command ran, and `merged` those in a base."""

    def __init__(self, room, tally, runs, merged=()):
        self._room = room
        self._tally = tally
        self._runs = runs
        self._merged = merged
        self._reading = read(room)
        self.findings = []

    def judge(self):
        reading = self._reading
        for task in self._room.tasks:
            self._judge_runs(task)
        for task, turn in reading.turns.items():
            self._judge_turn(task, turn)
        for message in reading.surplus:
            self._find(names.DOUBLED, f"message {message.id} answers nothing")
        for message in reading.out_of_place:
            self._find(names.INCOMPLETE, f"message {message.id} is out of order")
        if self._room.lane.agent.has_repository:
            self._judge_merges()
        self._tally[names.SENT_AGAIN] += len(reading.sent_again)
        self._tally[names.RERUNS] += sum(RERUN in m.text for m in self._room.messages.values())

    def _find(self, count, what):
        self._tally[count] += 1
        self.findings.append(f"{count}: {what}")

    def _judge_runs(self, task):
        times = self._runs.get(task.number, [])
        self._tally[names.COMMANDS_RUN] += len(times)
        if self._room.lane.agent.has_sandbox:
            self._tally[names.RUN_IN_A_SANDBOX] += len(times)
        if len(times) > 1:
            self._find(names.RUN_TWICE, f"task {task.number}")
        is_allowed = task.allowed_at and times and min(times) > task.allowed_at - _CLOCK_TICK_SECS
        if times and task.kind in ASKS and not is_allowed:
            self._find(names.UNPERMITTED, f"task {task.number}")

    def _judge_turn(self, task, turn):
        if turn.ending is None:
            self._find(names.UNANSWERED, f"task {task.number}")
            return
        for message in turn.messages[:-1]:
            is_draft = re.search(r"t\d+w\d", message.text) and not message.text.endswith(
                MARKED_AS_INTERRUPTED
            )
            if is_draft or is_open_prompt(message):
                self._find(names.FROZEN, f"message {message.id} of task {task.number}")
        if turn.ending == FAILED:
            self._find(names.ERRORS, f"task {task.number}")
            return
        lane = self._room.lane
        for group in ("all", f"by {lane.agent.name}", f"on {lane.platform}"):
            self._tally[f"{turn.ending}: {group}"] += 1
        text = "\n".join(message.text for message in turn.messages)
        for verdict, count in _VERDICTS.items():
            self._tally[count] += text.count(verdict)
        if turn.steered_by:
            self._tally[names.STEERED] += 1
        # One that was taken in has no messages of its own.
        if turn.ending == names.WHOLE and turn.messages and task.kind is not Kind.MERGE:
            self._judge_words(task, turn, text)
            self._judge_work(task, turn, text)

    def _judge_words(self, task, turn, text):
        due = words_of((turn.steered_by or task).number)
        if task.kind in (*COMMANDS, *UPLOADS):
            due.insert(0, f"t{task.number}intro")
        if re.findall(r"t\d+(?:intro|w\d+|end)", text) != due:
            self._find(names.INCOMPLETE, f"the words of task {task.number}")

    def _judge_work(self, task, turn, text):
        has_run = bool(self._runs.get(task.number))
        if task.kind in ASKS:
            self._judge_prompts(task, text)
        must_run = _is_allowed_last(text) if task.kind in ASKS else task.kind in COMMANDS
        if must_run and not has_run:
            self._find(names.INCOMPLETE, f"the command of task {task.number} never ran")
        is_due = has_run and self._room.lane.agent.has_repository
        self._expect(task, "receipts", len(turn.receipts), int(is_due))
        files = sum(message.file is not None for message in turn.messages)
        is_given_up = "A file could not be sent" in text
        self._tally[names.FILES_SENT] += files
        self._tally[names.FILES_GIVEN_UP] += is_given_up
        self._expect(task, "files", files or int(is_given_up), int(task.kind in UPLOADS))

    def _judge_prompts(self, task, text):
        """A worker may have had the answer before a kill kept it from being shown."""
        is_closed = self._room.lane.agent.is_on_a_worker and _CLOSED in text
        if not (is_closed or any(verdict in text for verdict in _VERDICTS)):
            self._find(names.INCOMPLETE, f"task {task.number} has no prompt with its verdict")

    def _expect(self, task, what, found, due):
        if found != due:
            count = names.DOUBLED if found > due else names.INCOMPLETE
            self._find(count, f"task {task.number} has {found} {what}")

    def _judge_merges(self):
        """The base has all the work from before the last merge that landed, and none after it.

        After a merge that was cut off for good, it may have all of that merge's work, or none.
        """
        work, allowed = set(), [set()]
        for task, turn in self._reading.turns.items():
            if self._runs.get(task.number):
                work.add(task.number)
            if task.kind is not Kind.MERGE:
                continue
            text = "\n".join(message.text for message in turn.messages)
            if "Merged into" in text or "has all of this work already" in text:
                self._tally[names.MERGED] += 1
                allowed = [set(work)]
            elif "Not merged" in text:
                self._tally[names.NOT_MERGED] += 1
            elif turn.ending != names.WHOLE:
                allowed.append(set(work))
        if (landed := work.intersection(self._merged)) not in allowed:
            self._find(names.HALF_MERGED, f"the base has {landed}, and should have {allowed[0]}")


def _is_allowed_last(text):
    return max([*_VERDICTS, _CLOSED], key=text.rfind) == "✅ Allowed" and "✅ Allowed" in text
