"""Commands that go on after their call, for a model that has no background tasks of its own."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Annotated

from cauce.core.background import Background, Task, end_of_output, outcome_of_exit
from cauce.core.messages import ToolCall
from cauce.core.processes import Child
from cauce.core.settings import doc
from cauce.core.tools import Tool, ToolError
from cauce.process.deadline import Deadline, TurnInterrupted
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.context import ToolContext

KEPT_OUTPUT_BYTES = 8192

# A child's standard output is read as lines. Its standard error is handed over as it comes.
_ALL_TO_STDERR = ("/bin/sh", "-c", 'exec "$@" >&2 </dev/null', "sh")


class _Command:
    """One command in the background, and the end of what it has printed."""

    following: asyncio.Task[None]
    """Done once nothing of the command is left."""

    def __init__(self, background: Background, line: str) -> None:
        self.until_stopped = Deadline(None)
        self.task: Task = background.begin("command", line, time.time(), self.until_stopped.stop)
        self._background = background
        self._kept = b""
        self._printed = 0

    @property
    def output(self) -> str:
        text = self._kept.decode(errors="replace")
        if self._printed > len(self._kept):
            return end_of_output(text)
        return text

    def add_output(self, data: bytes) -> None:
        self._kept = (self._kept + data)[-KEPT_OUTPUT_BYTES:]
        self._printed += len(data)
        if self._printed > self._background.max_output_bytes:
            self._background.stop_for_output(self.task)


class _TaskArguments(Arguments):
    """The arguments of `task`."""

    number: Annotated[int, doc("As `bash` gave it.")]
    stop: Annotated[bool, doc("End it.")] = False


class TaskTool(Tool):
    """The `task` tool, and the owner of the commands that `bash` starts in the background."""

    spec = spec_of(
        "task",
        "Read what a background command has printed so far, or stop it. Do not poll: you are "
        "told when it ends.",
        _TaskArguments,
    )
    verdict = "allow"
    native_too = True
    only_looks = True

    def __init__(self, context: ToolContext, background: Background) -> None:
        self._context = context
        self._background = background
        self._commands: dict[int, _Command] = {}

    def refuse_if_full(self) -> None:
        if refusal := self._background.refusal:
            raise ToolError(refusal)

    async def start(self, line: str, argv: list[str], env: dict[str, str]) -> str:
        """Returns what the model is told."""
        self.refuse_if_full()
        command = _Command(self._background, line)
        try:
            child = await self._context.launcher.start(
                [*_ALL_TO_STDERR, *argv],
                cwd=self._context.workdir,
                env=env,
                stderr=command.add_output,
                sweep=True,
            )
        except BaseException:
            self._background.forget(command.task)
            raise
        self._commands[command.task.number] = command
        command.following = asyncio.create_task(self._follow(command, child))
        return (
            f"Started as background task {command.task.number}. You are told when it ends, with "
            "its output, so you can end your turn."
        )

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        args = read_arguments(call, _TaskArguments)
        for ended in self._background.ended:
            if ended.task.number == args.number and not ended.is_cut:
                self._background.forget(ended.task)
                yield f"{ended.output}\n[It {ended.outcome}.]"
                return
        if (command := self._commands.get(args.number)) is None:
            if any(task.number == args.number for task in self._background.running):
                raise ToolError(
                    f"Task {args.number} is running, but another model started it. "
                    "The user can stop it with /tasks."
                )
            raise ToolError(f"No background command {args.number} is running.")
        if args.stop:
            self._background.forget(command.task)
            command.until_stopped.stop()
            await asyncio.wait([command.following])
        yield f"{command.output}\n[It {'was stopped' if args.stop else 'is still running'}.]"

    async def close(self) -> None:
        commands = list(self._commands.values())
        for command in commands:
            self._background.stop(command.task, "was ended with its session")
        if commands:
            await asyncio.wait([command.following for command in commands])

    async def _follow(self, command: _Command, child: Child) -> None:
        background, task = self._background, command.task
        loop = asyncio.get_running_loop()
        lifetime = loop.call_later(background.lifetime_secs, background.stop_for_age, task)
        try:
            with suppress(TurnInterrupted):
                try:
                    while await command.until_stopped.within(child.line()) is not None:
                        pass
                finally:
                    await child.end()
                notes = await command.until_stopped.within(self._sandbox_notes())
                output = f"{command.output}\n{notes}".strip()
                background.finish(task, outcome_of_exit(child.exit_code or 0), output)
        finally:
            lifetime.cancel()
            del self._commands[task.number]
            background.stop(task, "was ended by a fault in cauce")  # If nothing else was said.

    async def _sandbox_notes(self) -> str:
        sandbox = self._context.sandbox
        return await sandbox.after_command() if sandbox else ""
