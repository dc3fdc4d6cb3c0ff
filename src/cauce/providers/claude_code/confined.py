"""What a `claude` process needs from cauce because it runs in a sandbox.

The sandbox's notes reach the model through hooks, by which the CLI asks after a command whether
there is more to tell. A hook adds a tenth to a command's CPU time. So the one for commands that
succeed is added only once there may be something to tell.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path

from cauce.core import wire
from cauce.core.messages import ToolCall
from cauce.core.processes import AgentCli, Launcher, Sandbox
from cauce.core.wire import Json
from cauce.providers.agent_cli.api_proxy import ApiProxy
from cauce.providers.claude_code.launch import Launch
from cauce.providers.claude_code.upstream import ClaudeUpstream
from cauce.tasks import Tasks
from cauce.waiting import is_set_within

_HOOK_SECS = 7 * 86400  # The room's own time limit ends the wait for a person.
_HOOK = [{"matcher": "Bash|WebFetch", "hookCallbackIds": ["notes"], "timeout": _HOOK_SECS}]
_ADDING = "add-hook"
_ADDING_SECS = 5.0


class Confined:
    """Serves the model's API to one process, and answers its hooks. Its `LiveProcess` owns it."""

    def __init__(
        self, launch: Launch, sandbox: Sandbox, upstream: ClaudeUpstream, prompts: Path
    ) -> None:
        self._sandbox = sandbox
        self._answering = Tasks()
        self._initialize: Callable[[str], None] | None = None
        self._has_both_hooks = asyncio.Event()
        self.hooks = {"PostToolUseFailure": _HOOK}
        if not launch.can_add_hooks:
            self.hooks["PostToolUse"] = _HOOK
            self._has_both_hooks.set()
        self.proxy = ApiProxy(
            upstream,
            may_always_search=launch.permissions.allows_any_search,
            holds_requests=launch.background is not None,
        )
        binary, api = launch.settings.binary, self.proxy.service
        cli = AgentCli(binary, prompts, upstream.stand_ins, api, self._add_hook)
        self.launcher: Launcher = sandbox.for_agent_cli(cli)

    def connect(self, initialize: Callable[[str], None]) -> None:
        """`initialize` sends the CLI the `hooks`, in a request with the id that it is given."""
        self._initialize = initialize

    def note_response(self, request_id: str) -> None:
        if request_id == _ADDING:
            self._has_both_hooks.set()

    def note_allowed(self, call: ToolCall) -> None:
        if call.name == "WebSearch":
            self.proxy.allow_search()

    def answer_hook(self, request: Json, respond: Callable[[Json], None]) -> None:
        async def answer() -> None:
            notes = await self._sandbox.after_command()
            event = wire.text(wire.table(request, "input"), "hook_event_name")
            output = {"hookEventName": event, "additionalContext": notes}
            respond({"hookSpecificOutput": output} if notes else {})

        self._answering.spawn(answer())

    async def end_turn(self, subagents_go_on: bool) -> None:
        if not subagents_go_on:
            await self._answering.close()
        await self.proxy.end_turn(subagents_go_on)

    async def close(self) -> None:
        await self._answering.close()
        await self.proxy.close()

    async def _add_hook(self) -> None:
        if "PostToolUse" not in self.hooks and self._initialize:
            self.hooks["PostToolUse"] = _HOOK
            self._initialize(_ADDING)
        await is_set_within(self._has_both_hooks, _ADDING_SECS)
        self._has_both_hooks.set()  # Between turns nothing reads the answer.
