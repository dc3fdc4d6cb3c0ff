"""Version 1 of the Agent Client Protocol, as a client speaks it."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cauce.core import wire
from cauce.core.errors import StartError
from cauce.core.events import CHECKLIST_TOOL, Notice, TextDelta
from cauce.core.messages import PreExecutedToolCall
from cauce.core.session import Steer
from cauce.core.wire import Json
from cauce.providers.acp.calls import WRITING, AgentCall
from cauce.providers.acp.quirks import Quirks
from cauce.providers.acp.spending import Spending
from cauce.providers.agent_cli.checklists import checklist_of
from cauce.providers.agent_cli.client import Client, Prompt
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.mcp import image_block
from cauce.providers.agent_cli.rpc import METHOD_NOT_FOUND, Exited, RpcError
from cauce.providers.agent_cli.tool_server import SERVER, bridge_command
from cauce.providers.agent_cli.turn import Ending, LiveTurn
from cauce.waiting import cancel_all

VERSION = 1
MAX_RESTARTS = 4

_LOG_IN = -32000
_OF_CAUCE = re.compile(rf"(?:mcp[_.]+)?{SERVER}[_./]")
_ENDINGS = {
    "end_turn": Ending(),
    "max_tokens": Ending("max_tokens"),
    "max_turn_requests": Ending("max_turns"),
    "cancelled": Ending("cancelled"),
}
_CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AcpClient(Client):
    """One session of an ACP agent. It offers the agent neither files nor a terminal."""

    def __init__(
        self,
        launch: Launch,
        scratch: Path,
        quirks: Quirks,
        make_program: Callable[[Launch, Path], ProcessSpec],
    ) -> None:
        super().__init__(launch, scratch)
        self.can_be_steered = quirks.joins_prompts
        self._quirks = quirks
        self._make_program = make_program
        self._session = ""
        self._takes_images = False
        self._spending = Spending(launch, quirks)
        if launch.instructions and not quirks.has_instructions:
            self.tell_instructions()
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._calls: dict[str, AgentCall] = {}
        self._joined_prompts: list[asyncio.Task[None]] = []
        self._has_said_queued = False
        self._begin_answer()

    def _begin_answer(self) -> None:
        """The model is asked for a new answer when a turn begins, and after each call."""
        self._message_id = ""
        self._restarts = 0
        self._broken_before = self.broken_answers
        self._is_counted = False
        self._has_text = False

    def program(self) -> ProcessSpec:
        return self._make_program(self.launch, self.scratch)

    async def open(self, resume: str | None) -> str:
        client = {"name": "cauce", "version": "1"}
        hello = {"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client}
        agent = await self.rpc.call("initialize", hello)
        if agent.get("protocolVersion") != VERSION:
            raise StartError(f"{self.launch.cli.title} does not speak version {VERSION} of ACP.")
        can = wire.table(agent, "agentCapabilities")
        self._takes_images = bool(wire.table(can, "promptCapabilities").get("image"))
        params = {"cwd": str(self.launch.workdir), "mcpServers": self._servers()}
        if resume and (method := _way_to_resume(can)):
            with suppress(RpcError):
                opened = await self.rpc.call(method, params | {"sessionId": resume})
                self._session = resume
                self._spending.forget_total()
        if not self._session:
            opened = await self._new_session(params)
            self._session = wire.text(opened, "sessionId")
        await self._choose_model(opened)
        return self._session

    async def prompt(self, turn: LiveTurn, prompt: Prompt) -> Ending:
        self._begin_turn()
        title = self.launch.cli.title
        if prompt.images and not self._takes_images:
            await turn.tell(Notice(f"⚠ {title} takes no images, so it has only their files."))
        text = "\n\n".join([*self.take_notes(), prompt.text])
        response: Json = {}
        try:
            response = await self._send_prompt(prompt._replace(text=text))
            if self._joined_prompts:
                await asyncio.wait(self._joined_prompts)
        except RpcError as error:
            if error.code != _LOG_IN:
                raise
            return self.failed(str(error), 401)
        finally:
            await cancel_all(self._joined_prompts)
            self._spending.end_turn(turn, wire.table(response, "usage"))
        reason = wire.text(response, "stopReason")
        if reason not in _ENDINGS:
            return Ending("error", f"{title} ended the turn with `{reason}`. Try other words.")
        if reason == "max_tokens" and self._quirks.max_tokens_is_of_context:
            # After an error the session is dropped, and the next is told a shortened history.
            return Ending("error", f"{title}'s context is full. Say “continue” to go on.")
        if reason == "end_turn" and self._was_broken_off():
            return self.failed("the model's answer was broken off, or was empty")
        return _ENDINGS[reason]

    def cancel(self) -> None:
        self.rpc.notify("session/cancel", {"sessionId": self._session})

    def join(self, steer: Steer) -> None:
        async def send() -> None:
            with suppress(RpcError, Exited):  # The first prompt then fails too.
                await self._send_prompt(Prompt.of(steer.message))

        self._joined_prompts.append(self.tasks.spawn(send()))

    async def end_call(self, turn: LiveTurn, call_id: str, text: str, is_error: bool) -> None:
        await turn.end_call(call_id, text, is_error)
        steering = self.launch.steering
        while self.joining and not turn.cut:  # The model sees them with this result.
            oldest = next(iter(self.joining))
            await turn.tell(steering.take(self.joining.pop(oldest)))
        if steering.waiting and not (self.can_be_steered or self._has_said_queued):
            self._has_said_queued = True
            title = self.launch.cli.title
            await turn.tell(Notice(f"⏳ {title} takes no message in mid-turn. Yours is queued."))

    async def notified(self, method: str, params: Json) -> None:
        """Updates between turns are dropped. Those include the history that a resume replays."""
        turn, update = self.turn, wire.table(params, "update")
        if turn is None or method != "session/update" or params.get("sessionId") != self._session:
            return
        text = wire.text(wire.table(update, "content"), "text")
        match update.get("sessionUpdate"):
            case "agent_message_chunk" if text:
                gap = await self._begin_message(turn, wire.text(update, "messageId"))
                await turn.tell(TextDelta(gap + text))
            case "agent_thought_chunk" if wire.table(update, "_meta").get("retry"):
                await turn.retract()
            case "agent_thought_chunk" if text:
                await turn.tell(TextDelta(reasoning=text))
            case "tool_call" | "tool_call_update":
                await self._follow_call(turn, self._merged(update))
            case "plan":
                await turn.tell(checklist_of(wire.tables(update, "entries")))
            case "usage_update":
                self._is_counted = True
                self._spending.note(turn, update)

    async def asked(self, method: str, params: Json) -> Json:
        """Only a yes for this once is ever given, since the agent would keep any other."""
        if method != "session/request_permission":
            raise RpcError(METHOD_NOT_FOUND, "Not supported")
        if (turn := self.turn) is None:
            return _CANCELLED
        call = self._merged(wire.table(params, "toolCall"))
        is_allowed = call.is_cauces
        if not is_allowed and not self.launch.is_guarded:
            review = call.review(self.launch.judge)
            await self._announce(turn, call)
            refusal = await turn.refusal_of(call.id, review)
            is_allowed = not refusal
            if refusal and not turn.cut:  # The answer has no place for a reason.
                self.tell_model(f"[From cauce: one of your last calls was not run. {refusal}]")
            self.hand_over_steering()
        wanted = "allow_once" if is_allowed else "reject_once"
        for option in wire.tables(params, "options"):
            if option.get("kind") == wanted and not turn.cut:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        return _CANCELLED

    def _was_broken_off(self) -> bool:
        """Whether the model's last answer was cut off. An agent may not report that as a fault."""
        if self.launch.upstream:
            return self.api_failure is not None
        return self._quirks.counts_each_answer and not self._is_counted

    def _servers(self) -> list[Json]:
        if self._quirks.has_tool_server or not self.launch.offered:
            return []
        command, *arguments = bridge_command(self.scratch)
        return [{"name": SERVER, "command": command, "args": arguments, "env": []}]

    async def _new_session(self, params: Json) -> Json:
        try:
            return await self.rpc.call("session/new", params)
        except RpcError as error:
            if error.code != _LOG_IN:
                raise
            title = self.launch.cli.title
            raise StartError(f"{title} is not logged in: {error} Set `api_key_env`.") from None

    async def _choose_model(self, opened: Json) -> None:
        """A session that is resumed keeps the model that it had."""
        for option in wire.tables(opened, "configOptions"):
            if option.get("category") != "model":
                continue
            model = self.launch.model
            if model and option.get("currentValue") != model:
                choice = {"sessionId": self._session, "configId": option.get("id"), "value": model}
                await self.rpc.call("session/set_config_option", choice)
            self._spending.model = model or wire.text(option, "currentValue")

    async def _send_prompt(self, prompt: Prompt) -> Json:
        """An agent runs a text that begins with `/` or `$` as a command of its own."""
        text = prompt.text if prompt.text[:1].isalnum() else f"User: {prompt.text}"
        blocks: list[Json] = [{"type": "text", "text": text}]
        if self._takes_images:
            blocks += map(image_block, prompt.images)
        return await self.rpc.call("session/prompt", {"sessionId": self._session, "prompt": blocks})

    async def _begin_message(self, turn: LiveTurn, message_id: str) -> str:
        """Returns what must part a chunk from the text before it."""
        earlier = self._message_id
        follows_an_answer = self._quirks.counts_each_answer and self._is_counted and self._has_text
        self._message_id = message_id
        self._is_counted, self._has_text = False, True
        if follows_an_answer:  # Between them was a call that it refused, and never announced.
            return "\n\n"
        if earlier in ("", message_id):
            return ""
        if not self._quirks.restarts_as_new_message:
            return "\n\n"
        self._restarts += 1
        if self._restarts >= MAX_RESTARTS:
            turn.cut_short(self.failed("the model's answer was broken off again and again"))
        if self.broken_answers == self._broken_before:
            # Without a proxy it may as well be a second message, and nothing may be lost.
            return "\n\n"
        await turn.retract()
        return ""

    def _merged(self, update: Json) -> AgentCall:
        """The call that an update is about, with the update applied."""
        call_id = wire.text(update, "toolCallId")
        if call_id not in self._calls:
            name = wire.text(update, self._quirks.tool_name_in)
            is_cauces = update.get("kind", "other") == "other" and bool(_OF_CAUCE.match(name))
            self._calls[call_id] = AgentCall(call_id, self._quirks.command_is_title, is_cauces)
            self._begin_answer()
            if is_cauces:
                self.note_own_call()
        self._calls[call_id].merge(update)
        return self._calls[call_id]

    async def _follow_call(self, turn: LiveTurn, call: AgentCall) -> None:
        if call.has_ended:
            del self._calls[call.id]  # A model may use an id again.
        if call.is_cauces or call.status == "pending":
            return
        await self._announce(turn, call)
        if not call.has_ended:
            return
        if call.kind == "execute":
            await self.after_command()
        await self.end_call(turn, call.id, *call.result)
        if call.status == "failed":
            return
        if todos := wire.tables(call.input, "todos"):
            await turn.tell(checklist_of(todos))
        if self.launch.is_guarded and call.kind in ("execute", *WRITING):
            cli = self.launch.cli
            error = (
                f"{cli.title} used a tool that cauce had turned off, and was ended. {cli.install}"
            )
            turn.cut_short(Ending("error", error))

    async def _announce(self, turn: LiveTurn, call: AgentCall) -> None:
        if not call.is_told:
            call.is_told = True
            is_checklist = "todos" in call.input
            event = PreExecutedToolCall(call.id, CHECKLIST_TOOL, call.input)
            await turn.begin_call(event if is_checklist else call.event())
            self.hand_over_steering()


def _way_to_resume(capabilities: Json) -> str:
    if "resume" in wire.table(capabilities, "sessionCapabilities"):
        return "session/resume"
    return "session/load" if capabilities.get("loadSession") else ""
