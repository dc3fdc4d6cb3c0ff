"""Background tasks: the commands and subagents that outlast the turn which started them.

Whoever runs a task reports it here, and the conversation's room reads from here what to tell and
which turn to begin. Outside a turn a task only runs on: no call of a subagent is served.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import msgspec

from cauce.core.shortening import start_of, without_cut_line

STOPPED_WITH_TURN = "was ended, as the turn was stopped"

_TITLE_CHARS = 1000

TaskKind = Literal["command", "subagent"]
NewsKind = Literal["notice", "follow-up", "attend", "ask"]


class Task(msgspec.Struct, frozen=True):
    """One background task. It is stored as JSON, so its field names are part of that format."""

    id: str
    number: int
    """By which a person names it."""
    kind: TaskKind
    title: str
    """The command, or what the subagent was asked to do. It has not been masked."""
    started: float
    """Seconds since 1970."""


class Ended(msgspec.Struct, frozen=True):
    """How a task ended."""

    task: Task
    outcome: str
    """cauce's own words, which go on from the task's name: "failed with exit status 1"."""
    output: str = ""
    is_cut: bool = False
    """cauce ended it, so no follow-up is due."""


class TaskNews(msgspec.Struct, frozen=True):
    """What a message in the inbox is for, if background tasks gave rise to it."""

    conversation: str
    """The id of the one that started them."""
    kind: NewsKind
    for_model: str = ""
    continues: bool = False
    """Nothing has come between it and the message that led to its tasks."""


class _Running(NamedTuple):
    """A task, and what its runner has given to act on it."""

    task: Task
    stop: Callable[[], object]
    session: object


class Background:
    """The tasks of one conversation. Its session owns it, and ends them when it is closed."""

    max_tasks = 8
    lifetime_secs = 7200.0
    max_output_bytes = 64 << 20

    def __init__(self) -> None:
        self.is_on = False
        """Tasks may be started: the agent allows them, and somebody will hear of their end."""
        self.ended: list[Ended] = []
        """Those of which nobody has been told yet."""
        self.others_wait = False
        """A message waits, so a turn that only attends to subagents should end."""
        self._is_asking = False
        self._running: dict[str, _Running] = {}
        self._numbers = itertools.count(1)
        self._id_prefix = uuid.uuid4().hex
        self._watchers: set[Callable[[], object]] = set()

    @property
    def running(self) -> list[Task]:
        return [each.task for each in self._running.values()]

    @property
    def subagents(self) -> list[Task]:
        return [task for task in self.running if task.kind == "subagent"]

    @property
    def in_flight(self) -> bool:
        """Closing the session now would end a task, or lose the news of one."""
        return bool(self._running or self.ended)

    @property
    def is_asking(self) -> bool:
        """A task may be waiting for a person's answer about a host."""
        return self._is_asking and bool(self._running)

    @property
    def refusal(self) -> str:
        """Why no further task may start, for the model. Empty if one may."""
        return self.refusal_beside(0)

    def refusal_beside(self, starting: int) -> str:
        """As `refusal`, while so many more are about to begin."""
        if not self.is_on:
            return "Nothing can run in the background here. Run it in the foreground."
        if len(self._running) + starting >= self.max_tasks:
            return (
                f"{self.max_tasks} background tasks are running, which is the limit. "
                "Stop one, or run this in the foreground."
            )
        return ""

    def began_here(self, task: Task) -> bool:
        """False for a stored task of an earlier session."""
        return task.id.startswith(self._id_prefix)

    def take_over(self, earlier: "Background") -> None:
        """Go on with the news and the numbers of a replaced session, whose tasks have ended."""
        self.ended, earlier.ended = earlier.ended, []
        self._id_prefix, self._numbers = earlier._id_prefix, earlier._numbers

    def has_subagent_in(self, session: object) -> bool:
        return any(self._running[task.id].session is session for task in self.subagents)

    def begin(
        self,
        kind: TaskKind,
        title: str,
        started: float,
        stop: Callable[[], object],
        session: object = None,
    ) -> Task:
        """`stop` begins to end the task. `session` is the one whose turns serve a subagent."""
        title = start_of(title, _TITLE_CHARS)
        number = next(self._numbers)
        task = Task(f"{self._id_prefix}-{number}", number, kind, title, started)
        self._running[task.id] = _Running(task, stop, session)
        self._changed()
        return task

    def finish(self, task: Task, outcome: str, output: str = "") -> None:
        """It has ended by itself. Does nothing if it was stopped first."""
        if self._running.pop(task.id, None):
            self.ended.append(Ended(task, outcome, output))
            self._changed()

    def forget(self, task: Task) -> None:
        """Drop a task whose end the model knows of, so that nobody is told."""
        self._running.pop(task.id, None)
        self.ended = [each for each in self.ended if each.task != task or each.is_cut]
        self._changed()

    def stop(self, task: Task, outcome: str) -> None:
        if running := self._running.pop(task.id, None):
            self.ended.append(Ended(task, outcome, is_cut=True))
            running.stop()
            self._changed()

    def stop_for_age(self, task: Task) -> None:
        self.stop(task, f"was ended at its lifetime of {self.lifetime_secs / 3600:g} h")

    def stop_for_output(self, task: Task) -> None:
        self.stop(task, f"was ended for printing over {self.max_output_bytes >> 20} MiB")

    def stop_all(self, outcome: str) -> None:
        """Stop every task. Those that have ended by themselves get no follow-up either."""
        self.ended = [msgspec.structs.replace(each, is_cut=True) for each in self.ended]
        for task in self.running:
            self.stop(task, outcome)

    def take_ended(self, taken: list[Ended]) -> None:
        """Forget these ended tasks, as their news has been passed on."""
        tasks = [each.task for each in taken]
        self.ended = [each for each in self.ended if each.task not in tasks]

    def note_asking(self, is_asking: bool) -> None:
        self._is_asking = is_asking
        self._changed()

    def note_others_wait(self, others_wait: bool) -> None:
        if others_wait != self.others_wait:
            self.others_wait = others_wait
            self._changed()

    @contextmanager
    def watched_by(self, watcher: Callable[[], object]) -> Iterator[None]:
        """In the block, `watcher` is called at each change."""
        self._watchers.add(watcher)
        try:
            yield
        finally:
            self._watchers.discard(watcher)

    def _changed(self) -> None:
        for watcher in list(self._watchers):
            watcher()


def outcome_of_exit(status: int) -> str:
    return f"failed with exit status {status}" if status else "finished"


def end_of_output(kept: str) -> str:
    """What the model reads of an output of which only the end was kept."""
    return f"[Its start is left out.]\n{without_cut_line(kept)}"
