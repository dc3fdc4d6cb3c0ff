"""The background tasks of one `claude` process, and the turns that it would begin for them.

When a task ends, the CLI gives itself a message about it. During a turn of cauce's, that message
joins the turn. At any other time a hook stops it before the model is asked, and the room begins a
turn of its own for the task.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cauce.core import wire
from cauce.core.background import Background, Task, end_of_output, outcome_of_exit
from cauce.core.messages import ToolCall
from cauce.core.shortening import start_of
from cauce.core.tools import Denied
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import blocks_of
from cauce.providers.claude_code.calls import starts_task
from cauce.providers.claude_code.lines import control_request
from cauce.providers.claude_code.permissions import STOP_TOOL

LOOK_SECS = 2.0
"""How often the age and the output of each task are held against their limits."""
HOOK_ID = "prompt"
# A hook that times out lets the message through.
HOOKS = {"UserPromptSubmit": [{"hookCallbackIds": [HOOK_ID], "timeout": 7 * 86400}]}

# With `decision: block` the CLI would forget the end, and call the task unfinished when it resumes.
_NOT_NOW = {"continue": False, "stopReason": "This is taken up with the next message."}
_NOTIFIED = re.compile(r"<task-notification>\s*<task-id>([\w-]+)</task-id>")
_EXIT_CODE = re.compile(r"exit code (\d{1,3})\)?$")
_REPORT_CHARS = 30_000
_RESUMING_SECS = 10.0
_SIZE, _LAST_OUTPUT = "size-", "output-"


@dataclass
class _Known:
    """A task that the CLI runs, or whose last output it has yet to give."""

    task: Task
    parent: str
    """The subagent that started it, which is the one to hear of its end."""
    outcome: str = ""
    kept_until: float | None = None
    """Set once it has ended, if its subagent is about to go on. So the process is not let go."""


class CliTasks:
    """Keeps a conversation's `Background` true to one process. Its `LiveProcess` owns it."""

    def __init__(
        self, background: Background, session: object, send: Callable[[Json], None]
    ) -> None:
        self._ran_outside_turn = False
        """The CLI has asked the model outside a turn, in spite of the hook."""
        self._background = background
        self._session = session
        self._send = send
        self._known: dict[str, _Known] = {}
        self._just_ended: dict[str, Task] = {}
        """Until the CLI's message about each has come."""
        self._commands: dict[str, str] = {}
        """By the id of each open call of Bash."""
        self._foreground: dict[str, str] = {}
        """The call behind each task that has begun in the foreground."""
        self._starting: set[str] = set()
        """The calls that were allowed to begin a task, and have yet to."""
        self._stopped_by_model: set[str] = set()
        self._has_stopped_one = False
        self._message_id = ""
        self._is_in_turn = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def any_running(self) -> bool:
        return bool(self._known)

    @property
    def any_subagent(self) -> bool:
        return any(each.task.kind == "subagent" for each in self._known.values())

    @property
    def process_should_end(self) -> bool:
        """The daemons that a stopped task has started end only with the process."""
        return self._ran_outside_turn or (self._has_stopped_one and not self._known)

    def expect(self, message_id: str) -> None:
        """The model may be asked from when the CLI takes this message until it has answered."""
        self._message_id, self._is_in_turn = message_id, False

    def feed(self, event: Json) -> None:
        match event.get("type"), event.get("subtype"):
            case "command_lifecycle", _ if event.get("command_uuid") == self._message_id:
                self._is_in_turn = event.get("state") == "started"
            case "result", _:
                self._is_in_turn = False
            case "stream_event", _ if not (self._is_in_turn or event.get("parent_tool_use_id")):
                self._ran_outside_turn = True
            case "assistant", _:
                self._note_calls(event)
            case "user", _:
                for result in blocks_of(event, "tool_result"):
                    self._commands.pop(wire.text(result, "tool_use_id"), None)
                    self._starting.discard(wire.text(result, "tool_use_id"))
            case "system", "task_started" if event.get("is_backgrounded"):
                self._begin(event)
            case "system", "task_started":
                self._foreground[wire.text(event, "task_id")] = wire.text(event, "tool_use_id")
            case "system", "background_tasks_changed":
                self._begin_unannounced(event)
            case "system", "task_notification":
                self._end(event)
            case "control_response", _:
                self._note_output(wire.table(event, "response"))

    def admit(self, call: ToolCall) -> Json:
        """The arguments with which an allowed call runs. Raises `Denied` past the limit of tasks.

        The calls of one message are all allowed before the first of their tasks has begun.
        """
        if not starts_task(call):
            return call.arguments
        refusal = self._background.refusal_beside(len(self._starting))
        if not refusal:
            self._starting.add(call.id)
            return call.arguments
        if call.name == "Agent":
            return call.arguments | {"run_in_background": False}
        raise Denied(refusal)

    def answer_hook(self, request: Json) -> Json:
        """The CLI has a message, its own or cauce's, and asks whether the model may have it."""
        prompt = wire.text(wire.table(request, "input"), "prompt")
        if notified := _NOTIFIED.match(prompt):
            task = self._just_ended.pop(notified[1], None)
            if task and self._is_in_turn:
                self._background.forget(task)
        return {} if self._is_in_turn else _NOT_NOW

    def stop_subagents(self, outcome: str) -> None:
        for each in list(self._known.values()):
            if each.task.kind == "subagent":
                self._background.stop(each.task, outcome)

    def close(self) -> None:
        """The process is ending, and its tasks with it."""
        if self._timer:
            self._timer.cancel()
        known, self._known = self._known, {}
        for each in known.values():
            if each.outcome:
                self._background.finish(each.task, each.outcome)
            else:
                self._background.stop(each.task, "was ended with its Claude Code process")

    def _note_calls(self, event: Json) -> None:
        for call in blocks_of(event, "tool_use"):
            arguments = wire.table(call, "input")
            if call.get("name") == "Bash":
                self._commands[wire.text(call, "id")] = wire.text(arguments, "command")
            elif call.get("name") == STOP_TOOL and wire.text(arguments, "task_id") in self._known:
                self._stopped_by_model.add(arguments["task_id"])

    def _begin_unannounced(self, event: Json) -> None:
        """A command that outruns its timeout is moved to the background, and listed."""
        for listed in wire.tables(event, "tasks"):
            if (call_id := self._foreground.pop(wire.text(listed, "task_id"), None)) is not None:
                self._begin(listed | {"tool_use_id": call_id})

    def _begin(self, event: Json) -> None:
        cli_id, background = wire.text(event, "task_id"), self._background
        self._starting.discard(wire.text(event, "tool_use_id"))
        if cli_id in self._known:
            return
        ended_children = [
            child
            for child, each in self._known.items()
            if each.parent == cli_id and each.kept_until
        ]
        is_one_too_many = bool(background.refusal) and not ended_children
        # The description is the model's claim, and the command is what runs.
        command = self._commands.get(wire.text(event, "tool_use_id"))
        task = background.begin(
            "command" if event.get("task_type") == "local_bash" else "subagent",
            command or wire.text(event, "description"),
            time.time(),
            partial(self._stop, cli_id),
            self._session,
        )
        self._known[cli_id] = _Known(task, wire.text(event, "parent_task_id"))
        for child in ended_children:
            self._forget(child)
        if is_one_too_many:
            background.stop(task, f"was ended, as the limit is {background.max_tasks} tasks")
        if self._timer is None:
            self._look_later()

    def _stop(self, cli_id: str) -> None:
        if (known := self._known.pop(cli_id, None)) is None:
            return
        self._has_stopped_one = True
        # A subagent that only waits for this task would go on when it ends.
        waiting = [known.parent] if known.parent and known.parent not in self._known else []
        for each in (*waiting, cli_id):
            self._send(control_request(f"stop-{each}", "stop_task", {"task_id": each}))
        for child in [each for each in self._known.values() if each.parent == cli_id]:
            self._background.stop(child.task, f"was ended with task {known.task.number}")

    def _end(self, event: Json) -> None:
        cli_id = wire.text(event, "task_id")
        self._foreground.pop(cli_id, None)
        if (known := self._known.get(cli_id)) is None:
            return
        if known.parent in self._known or cli_id in self._stopped_by_model:
            self._forget(cli_id)
            return
        if known.parent:
            known.kept_until = time.time() + _RESUMING_SECS
            return
        self._just_ended[cli_id] = known.task
        known.outcome = _outcome(event, known.task)
        if known.task.kind == "command":
            self._ask_for_output(_LAST_OUTPUT, cli_id)
        else:
            del self._known[cli_id]
            report = start_of(wire.text(event, "summary"), _REPORT_CHARS)
            self._background.finish(known.task, known.outcome, report)

    def _forget(self, cli_id: str) -> None:
        self._stopped_by_model.discard(cli_id)
        self._background.forget(self._known.pop(cli_id).task)

    def _ask_for_output(self, purpose: str, cli_id: str) -> None:
        self._send(control_request(purpose + cli_id, "get_task_output", {"task_id": cli_id}))

    def _note_output(self, response: Json) -> None:
        request_id, body = wire.text(response, "request_id"), wire.table(response, "response")
        if request_id.startswith(_SIZE):
            known = self._known.get(request_id.removeprefix(_SIZE))
            if known and wire.number(body, "total_bytes") > self._background.max_output_bytes:
                self._background.stop_for_output(known.task)
        elif known := self._known.pop(request_id.removeprefix(_LAST_OUTPUT), None):
            output = wire.text(body, "output")
            if body.get("truncated"):
                output = end_of_output(output)
            self._background.finish(known.task, known.outcome, output)

    def _look_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(LOOK_SECS, self._look)

    def _look(self) -> None:
        self._timer = None
        for cli_id, known in list(self._known.items()):
            if known.kept_until and known.kept_until < time.time() and cli_id in self._known:
                self._forget(cli_id)
            elif time.time() - known.task.started >= self._background.lifetime_secs:
                self._background.stop_for_age(known.task)
            elif known.task.kind == "command":
                self._ask_for_output(_SIZE, cli_id)
        if self._known:
            self._look_later()


def _outcome(notification: Json, task: Task) -> str:
    status = notification.get("status")
    if status == "completed":
        return "finished"
    if status != "failed":
        return "was ended by Claude Code"
    found = _EXIT_CODE.search(wire.text(notification, "summary"))
    return outcome_of_exit(int(found[1])) if found and task.kind == "command" else "failed"
