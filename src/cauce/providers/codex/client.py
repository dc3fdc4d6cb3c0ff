"""The protocol of `codex app-server`, under the policy that asks about every command and patch."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from cauce.core import wire
from cauce.core.errors import StartError
from cauce.core.events import ContextFill, TextDelta
from cauce.core.session import Steer
from cauce.core.wire import Json
from cauce.providers.agent_cli import reviews
from cauce.providers.agent_cli.api_proxy import OVER_BUDGET
from cauce.providers.agent_cli.client import Client, Prompt
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.rpc import METHOD_NOT_FOUND, Exited, RpcError
from cauce.providers.agent_cli.turn import Ending, LiveTurn
from cauce.providers.codex import config, items
from cauce.waiting import cancel_all

POLICY = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}

_APPROVALS = (f"item/{items.COMMAND}/requestApproval", f"item/{items.PATCH}/requestApproval")


class CodexClient(Client):
    """One thread of Codex's."""

    def __init__(self, launch: Launch, scratch: Path) -> None:
        super().__init__(launch, scratch)
        self._thread = self._model = ""
        self._skills: list[str] = []
        self._counted: Json | None = None
        # Of the running turn:
        self._turn_id = ""
        self._completed: asyncio.Future[Json] | None = None
        self._items: dict[str, Json] = {}
        """The commands and patches that have begun, and not ended."""
        self._allowed: set[str] = set()
        self._requests: list[asyncio.Task[None]] = []
        self._has_text = False
        """Whether the message that is being written has any."""
        self._follows_text = False
        """Whether a message with text has ended since the last call."""

    def program(self) -> ProcessSpec:
        return config.program(self.launch, self.scratch)

    async def open(self, resume: str | None) -> str:
        await self.rpc.call("initialize", {"clientInfo": {"name": "cauce", "version": "1"}})
        self.rpc.notify("initialized", {})
        params: Json = {
            **POLICY,
            "cwd": str(self.launch.workdir),
            "model": self.launch.model or None,
            "developerInstructions": self.launch.instructions or None,
            # Its own sandbox cannot start inside cauce's, and a command that is allowed may write.
            "sandbox": "danger-full-access",
        }
        opened: Json = {}
        if resume:
            with suppress(RpcError):
                again = {"threadId": resume, "excludeTurns": True}
                opened = await self.rpc.call("thread/resume", params | again)
                self.tell_instructions()  # A thread keeps the system prompt that it began with.
        if not opened:
            opened = await self._start_thread(params)
        if not POLICY.items() <= opened.items():
            raise StartError(
                "This Codex no longer has the policy that asks about every command, so cauce "
                f"cannot hold it to the rules. {self.launch.cli.install}"
            )
        self._thread = wire.text(wire.table(opened, "thread"), "id")
        self._model = wire.text(opened, "model")
        return self._thread

    async def prompt(self, turn: LiveTurn, prompt: Prompt) -> Ending:
        self._completed = completed = asyncio.get_running_loop().create_future()
        self._turn_id, self._follows_text = "", False
        self._items, self._allowed = {}, set()
        prompt = prompt._replace(text="\n\n".join([*self.take_notes(), prompt.text]))
        try:
            await self._list_skills()
            params = {"threadId": self._thread, "input": items.input_of(prompt, self._skills)}
            await self.rpc.call("turn/start", params)
            ended = await self.rpc.unless_exited(completed)
        finally:
            requests, self._requests = self._requests, []
            await cancel_all(requests)
            self._turn_id = ""
        if ended.get("status") == "completed":
            return Ending()
        if ended.get("status") == "interrupted":
            return Ending("cancelled")
        error = wire.table(ended, "error")
        said = wire.text(error, "message") or "no cause given"
        if "max_output_tokens" in said:
            return Ending("max_tokens")
        return self.failed(said, items.status_of(error))

    def cancel(self) -> None:
        if self._turn_id:
            self._request("turn/interrupt", {"threadId": self._thread, "turnId": self._turn_id})

    def join(self, steer: Steer) -> None:
        self._steer(Prompt.of(steer.message), steer.id)

    def tell_model(self, note: str) -> None:
        if self._turn_id and self.turn and self.turn.open_calls:
            self._steer(Prompt(note, []), None)
        else:
            super().tell_model(note)

    async def before_result(self) -> None:
        self.hand_over_steering()
        if self._requests:
            await asyncio.wait(self._requests)

    async def notified(self, method: str, params: Json) -> None:
        turn = self.turn
        if turn is None or params.get("threadId") != self._thread:
            return
        match method:
            case "turn/started":
                self._turn_id = wire.text(wire.table(params, "turn"), "id")
            case "item/agentMessage/delta":
                await self._say(turn, wire.text(params, "delta"))
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
                await turn.tell(TextDelta(reasoning=wire.text(params, "delta")))
            case "item/started":
                await self._begin_item(turn, wire.table(params, "item"))
            case "item/completed":
                await self._end_item(turn, wire.table(params, "item"))
            case "turn/plan/updated":
                await turn.tell(items.checklist_of(params))
            case "thread/tokenUsage/updated":
                self._count(turn, wire.table(params, "tokenUsage"))
            case "error" if params.get("willRetry"):
                await turn.retract()
                self._has_text = self._follows_text = False
            case "turn/completed" if self._completed and not self._completed.done():
                self._completed.set_result(wire.table(params, "turn"))

    async def asked(self, method: str, params: Json) -> Json:
        if method not in _APPROVALS:
            raise RpcError(METHOD_NOT_FOUND, "Not supported")
        turn, item_id = self.turn, wire.text(params, "itemId")
        if turn is None or item_id not in self._items:
            return {"decision": "decline"}
        refusal = await turn.refusal_of(item_id, self._review(self._items[item_id], params))
        if refusal and not turn.cut:  # The answer has no place for a reason.
            self.tell_model(f"[From cauce: that call was not run. {refusal}]")
        await self.before_result()
        if refusal or turn.cut:
            return {"decision": "decline"}
        self._allowed.add(item_id)
        return {"decision": "accept"}

    async def _start_thread(self, params: Json) -> Json:
        """Empty if Codex does not know the policy."""
        is_a_trial = self.launch.session.tools is None
        try:
            return await self.rpc.call("thread/start", params | {"ephemeral": is_a_trial})
        except RpcError as error:
            if not re.search("untrusted|approval|unknown variant", str(error), re.IGNORECASE):
                raise
            return {}

    async def _list_skills(self) -> None:
        listed = await self.rpc.call("skills/list", {"forceReload": True})
        self._skills = [
            wire.text(skill, "name")
            for folder in wire.tables(listed, "data")
            for skill in wire.tables(folder, "skills")
        ]

    def _review(self, item: Json, params: Json) -> reviews.Review:
        judge = self.launch.judge
        if changes := items.changes_of(item, judge):
            return partial(reviews.review_changes, judge, changes)
        line = items.command_line(wire.text(params, "command"))
        if line and params.get("kind", "command") == "command":
            return partial(reviews.review_command, judge, line, wire.text(params, "cwd"))
        return partial(reviews.review_unknown, judge, "Codex", params)

    async def _say(self, turn: LiveTurn, text: str) -> None:
        if text:
            gap = "\n\n" if self._follows_text else ""
            self._has_text, self._follows_text = True, False
            await turn.tell(TextDelta(gap + text))

    async def _begin_item(self, turn: LiveTurn, item: Json) -> None:
        kind = item.get("type")
        if kind in (items.COMMAND, items.PATCH):
            self._follows_text = False
            if (item_id := wire.text(item, "id")) not in self._items:
                self._items[item_id] = item
                await turn.begin_call(items.call_of(item))
        elif kind == "mcpToolCall":
            self._follows_text = False
            self.note_own_call()
        elif kind == "userMessage" and (
            steer := self.joining.pop(wire.text(item, "clientId"), None)
        ):
            await turn.tell(self.launch.steering.take(steer))

    async def _end_item(self, turn: LiveTurn, item: Json) -> None:
        item_id = wire.text(item, "id")
        if item.get("type") == "agentMessage":
            if not self._has_text:  # Its API did not stream it.
                await self._say(turn, wire.text(item, "text"))
            self._follows_text |= self._has_text
            self._has_text = False
        elif self._items.pop(item_id, None):
            if item.get("type") == items.COMMAND:
                await self.after_command()
            await turn.end_call(item_id, *items.result_of(item))
            has_run = item.get("status") == "completed" or wire.text(item, "processId")
            if has_run and item_id not in self._allowed:
                error = f"Codex ran that without asking, and was ended. {self.launch.cli.install}"
                turn.cut_short(Ending("error", error))

    def _count(self, turn: LiveTurn, usage: Json) -> None:
        """It repeats its last figures after a request that failed."""
        last = items.usage_of(wire.table(usage, "last"))
        window = wire.number(usage, "modelContextWindow") or None
        turn.context = ContextFill(last.input + last.output, window)
        total = wire.table(usage, "total")
        if not self.launch.upstream and total != self._counted and self._turn_id:
            turn.spend(last, self._model)
            if turn.meter.is_over_budget:
                turn.cut_short(Ending("error", OVER_BUDGET))
        self._counted = total

    def _steer(self, prompt: Prompt, key: str | None) -> None:
        params = {"threadId": self._thread, "expectedTurnId": self._turn_id}
        message = {"input": items.input_of(prompt, self._skills), "clientUserMessageId": key}
        self._request("turn/steer", params | message)

    def _request(self, method: str, params: Json) -> None:
        """If the turn has just ended, Codex refuses, and a message is left for the next."""

        async def request() -> None:
            try:
                await self.rpc.call(method, params)
            except (RpcError, Exited):
                self.joining.pop(wire.text(params, "clientUserMessageId"), None)

        self._requests.append(self.tasks.spawn(request()))
