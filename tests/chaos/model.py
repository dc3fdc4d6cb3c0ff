"""The model of a storm. Each word of an answer names its task, so the judge can place it."""

import re
import uuid

from tests.chaos import triggers
from tests.chaos.plan import ASKS, COMMANDS, UPLOADS, Kind
from tests.chaos.tally import CUT_STREAMS
from tests.support.model_server import ModelServer
from tests.support.script import Cut, Hold, Sleep, pieces
from tests.support.tools import own, shell

WORDS = 8
PAUSE_SECS = 0.04
CUT_ODDS = 0.08


def words_of(number):
    return [*(f"t{number}w{n}" for n in range(WORDS)), f"t{number}end"]


class Model:
    """Answers the latest task in a request: first with its call, if it has one, then in words."""

    def __init__(self, plan, weather, leaks):
        self._tasks = {task.number: task for task in plan.tasks}
        self._weather = weather
        self._leaks = leaks
        self._held = set()
        self.server = ModelServer()
        self.server.otherwise = self._respond

    def _respond(self, seen):
        self.server.seen.clear()  # It would keep every request.
        history = seen.history
        if steps := triggers.answer_to(history):
            return steps
        *_, latest = re.finditer(r"task (\d+)\.", history)
        task = self._tasks[int(latest[1])]
        task.has_reached_the_model.set()
        has_called = f"call{task.number}x" in history[latest.end() :]
        if task.kind in (*COMMANDS, *UPLOADS) and not has_called:
            model = "claude-code" if "max_tokens" in seen.body else "openai"
            call = self._call(task, model)
            call.id = f"call{task.number}x{uuid.uuid4().hex[:8]}"
            return self._perhaps_cut([f"t{task.number}intro ", Sleep(PAUSE_SECS), call])
        return self._perhaps_cut(self._answer(task))

    def _call(self, task, model):
        if task.kind in UPLOADS:
            name = "report.txt" if task.kind is Kind.UPLOAD else "refused.txt"
            return own(model, "send_file", path=name)
        if task.kind in ASKS:
            return shell(model, f"./risky {task.number} plain {self._leaks.token}")
        how = {Kind.SLOW_COMMAND: "slow", Kind.BREAK: "break"}.get(task.kind, "plain")
        return shell(model, f"./step {task.number} {how} {self._leaks.password}")

    def _answer(self, task):
        *words, last = words_of(task.number)
        deltas = [f"{word} " for word in words]
        if task.kind is Kind.SECRET:
            deltas[4:4] = pieces(f"{self._leaks.password} and {self._leaks.token} ", 5)
        steps = [step for delta in deltas for step in (delta, Sleep(PAUSE_SECS))]
        if task.is_fatal and task not in self._held:
            self._held.add(task)
            steps.append(Hold())
        return [*steps, last]

    def _perhaps_cut(self, steps):
        if not self._weather.strikes(CUT_STREAMS, CUT_ODDS):
            return steps
        return [*steps[: self._weather.rng.randrange(1, len(steps))], Cut()]
