"""`bash` and `git`. They are confined only if the agent has a sandbox."""

import shlex
from collections.abc import AsyncGenerator, Callable
from typing import Annotated, NamedTuple

from msgspec import Meta

from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import ask_to_run, ask_to_start
from cauce.core.rules import Ruling
from cauce.core.settings import doc
from cauce.core.shortening import without_cut_line
from cauce.core.tools import Tool, ToolError
from cauce.permissions.actions import RunCommand
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.background import TaskTool
from cauce.tools.context import ToolContext

MAX_OUTPUT_BYTES = 30_000

_Seconds = Annotated[float, Meta(gt=0, le=3600), doc("How long it may run.")]
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "GIT_PAGER": "cat"}


class _Bash(Arguments):
    """The arguments of `bash`."""

    command: str
    timeout_secs: _Seconds = 120


class _BashOrTask(_Bash):
    """The arguments of `bash`, where it can start a background task."""

    background: Annotated[
        bool, doc("Let it go on after this call and this turn. `timeout_secs` does not apply.")
    ] = False


class _Git(Arguments):
    """The arguments of `git`."""

    args: Annotated[list[str], Meta(min_length=1), doc('Such as ["commit", "-m", "Fix it"].')]
    timeout_secs: _Seconds = 120


class _Command(NamedTuple):
    """What a call would run."""

    line: str
    """As it is judged and shown."""
    argv: list[str]
    timeout_secs: float


class Bash(Tool):
    """The `bash` tool of one model in one folder."""

    spec = spec_of(
        "bash",
        "Run a shell command in the working directory. Each call gets a new shell with no input, "
        "and whatever it starts ends with it.",
        _Bash,
    )
    native_too = True
    _arguments: type[_Bash] = _Bash

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def command(self, call: ToolCall) -> _Command:
        args = read_arguments(call, self._arguments)
        return _Command(args.command, ["bash", "-c", args.command], args.timeout_secs)

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        return self._review(call, ask_to_run)

    def _review(
        self, call: ToolCall, ask: Callable[[str, str, str, Ruling], ApprovalRequest]
    ) -> ApprovalRequest | None:
        line = self.command(call).line
        if "\0" in line:
            raise ToolError("A command cannot hold a NUL character.")
        ruling = self._context.permit(RunCommand(line))
        if ruling.verdict == "allow":
            return None
        return ask(call.id, call.name, line, ruling)

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        _, argv, seconds = self.command(call)
        done = await self._context.launcher.run(
            argv,
            cwd=self._context.workdir,
            env=_NO_PROMPTS | self._context.env,
            timeout=seconds,
            max_output=MAX_OUTPUT_BYTES,
            merge_stderr=True,
            sweep=True,
        )
        output = done.stdout.decode(errors="replace")
        if done.dropped:
            output = without_cut_line(output)
            dropped = done.dropped + len(done.stdout) - len(output.encode())
            output = f"[The first {dropped:,} bytes are left out.]\n{output}"
        if self._context.sandbox and (notes := await self._context.sandbox.after_command()):
            output = f"{output}\n{notes}"
        if done.timed_out:
            raise ToolError(f"{output}\n[Ended after {seconds:g} s.]")
        if done.returncode:
            raise ToolError(f"{output}\n[Exit status {done.returncode}.]")
        yield output or "[No output.]"


class BashWithTasks(Bash):
    """The `bash` tool of a conversation that may have background tasks."""

    spec = spec_of(
        "bash",
        f"{Bash.spec.description} For a long job or a server, set `background`.",
        _BashOrTask,
    )
    _arguments = _BashOrTask

    def __init__(self, context: ToolContext, tasks: TaskTool) -> None:
        super().__init__(context)
        self._tasks = tasks

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        if not read_arguments(call, _BashOrTask).background:
            return super().review(call)
        self._tasks.refuse_if_full()
        return self._review(call, ask_to_start)

    def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        is_task = read_arguments(call, _BashOrTask).background
        return self._start(call) if is_task else super().run(call)

    async def _start(self, call: ToolCall) -> AsyncGenerator[str, None]:
        line, argv, _ = self.command(call)
        yield await self._tasks.start(line, argv, _NO_PROMPTS | self._context.env)


class Git(Bash):
    """The `git` tool, which is judged as the command line that it amounts to."""

    spec = spec_of("git", "Run git in the working directory, with no shell.", _Git)

    def command(self, call: ToolCall) -> _Command:
        args = read_arguments(call, _Git)
        argv = args.args if args.args[0] == "git" else ["git", *args.args]
        return _Command(shlex.join(argv), argv, args.timeout_secs)
