"""What a `claude` process needs from cauce because it runs in a sandbox."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from cauce.core import wire
from cauce.core.messages import ToolCall
from cauce.core.processes import Launcher, Sandbox
from cauce.core.wire import Json
from cauce.providers.claude_code.api_proxy import ApiProxy
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.upstream import Upstream
from cauce.waiting import cancel_all

_HOOK_SECS = 7 * 86400  # The room's own time limit ends the wait for a person.
_AFTER_A_CALL = [{"matcher": "Bash|WebFetch", "hookCallbackIds": ["notes"], "timeout": _HOOK_SECS}]

HOOKS = {"PostToolUse": _AFTER_A_CALL, "PostToolUseFailure": _AFTER_A_CALL}
"""With these, the CLI asks after each command whether there is more to tell the model."""


class Confined:
    """Serves the model's API to one process, and answers its hooks. Its `LiveProcess` owns it."""

    def __init__(self, launch: Launch, sandbox: Sandbox, upstream: Upstream, prompts: Path) -> None:
        self._sandbox = sandbox
        self._answering: set[asyncio.Task[None]] = set()
        self.proxy = ApiProxy(upstream, launch.permissions.allows_any_search)
        self.launcher: Launcher = sandbox.for_agent_cli(
            launch.settings.binary, prompts, upstream.stand_ins, self.proxy.service
        )

    def note_allowed(self, call: ToolCall) -> None:
        if call.name == "WebSearch":
            self.proxy.allow_search()

    def answer_hook(self, request: Json, respond: Callable[[Json], None]) -> None:
        async def answer() -> None:
            notes = await self._sandbox.after_command()
            event = wire.text(wire.table(request, "input"), "hook_event_name")
            output = {"hookEventName": event, "additionalContext": notes}
            respond({"hookSpecificOutput": output} if notes else {})

        task = asyncio.create_task(answer())
        self._answering.add(task)
        task.add_done_callback(self._answering.remove)

    async def end_turn(self) -> None:
        await cancel_all(self._answering)
        await self.proxy.end_turn()
