"""The part that differs between Codex and an ACP agent: the protocol that is spoken to it."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cauce.core.messages import ImagePart, Message, ToolCall, ToolResult
from cauce.core.session import Steer
from cauce.core.wire import Json
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.rpc import Connection
from cauce.providers.agent_cli.turn import Ending, LiveTurn
from cauce.providers.http.failure import Failure, read_failure
from cauce.tasks import Tasks
from cauce.waiting import wait_for

ANNOUNCED_WITHIN_SECS = 1.0


class Prompt(NamedTuple):
    """A message as a CLI is given it."""

    text: str
    images: list[ImagePart]

    @classmethod
    def of(cls, message: Message) -> "Prompt":
        return cls(message.text, message.images)


class Client(ABC):
    """Speaks to one process, and turns what it says into its turn's events. That process owns it.

    It is the `Handler` of its connection.
    """

    rpc: Connection
    """Set when the process has started."""
    can_be_steered = True

    def __init__(self, launch: Launch, scratch: Path) -> None:
        self.launch = launch
        self.scratch = scratch
        """A private folder, which the CLI can read."""
        self.turn: LiveTurn | None = None
        self.api_failure: Failure | None = None
        """Why the latest request through the proxy failed, if it did."""
        self.broken_answers = 0
        """How many requests through the proxy have failed so far."""
        self.joining: dict[str, Steer] = {}
        """By their ids, the messages that it was given, and that the turn has yet to take in."""
        self.tasks = Tasks()
        self._notes: list[str] = []
        self._announced = asyncio.Semaphore(0)

    @abstractmethod
    def program(self) -> ProcessSpec:
        """It may write files, so it is called off the event loop."""

    @abstractmethod
    async def open(self, resume: str | None) -> str:
        """Returns the id of its session: `resume`, or a new one if that is lost."""

    @abstractmethod
    async def prompt(self, turn: LiveTurn, prompt: Prompt) -> Ending:
        """Returns when the CLI has ended its turn."""

    @abstractmethod
    def cancel(self) -> None:
        """Ask the CLI to end its turn."""

    @abstractmethod
    def join(self, steer: Steer) -> None:
        """Give the CLI a message for its running turn."""

    @abstractmethod
    async def notified(self, method: str, params: Json) -> None: ...

    @abstractmethod
    async def asked(self, method: str, params: Json) -> Json: ...

    def hand_over_steering(self) -> None:
        """Pass on the waiting messages, if a call is open whose result they can follow.

        No CLI can give one back, so none is passed on while a person is asked.
        """
        turn = self.turn
        if not self.can_be_steered or turn is None:
            return
        if turn.cut or turn.is_asking or not turn.open_calls:
            return
        for steer in self.launch.steering.waiting:
            if steer.id not in self.joining:
                self.joining[steer.id] = steer
                self.join(steer)

    def tell_model(self, note: str) -> None:
        """By default, it goes with the next message."""
        self._notes.append(note)

    def tell_instructions(self) -> None:
        """For a session that cannot be given a system prompt."""
        instructions = self.launch.instructions or "There are none."
        self.tell_model(f"<instructions replacing any earlier>\n{instructions}\n</instructions>")

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def note_own_call(self) -> None:
        """The CLI has said that it calls one of cauce's tools."""
        self._announced.release()

    async def run_tool(self, call: ToolCall) -> ToolResult:
        """The call comes by another way than the CLI's words, and must not overtake them."""
        turn, tools = self.turn, self.launch.session.tools
        if turn is None or tools is None:
            return ToolResult(call.id, call.name, "No turn is running.", is_error=True)
        with suppress(TimeoutError):
            await wait_for(self._announced.acquire(), ANNOUNCED_WITHIN_SECS)
        try:
            result = await turn.run_tool(tools, call)
        except asyncio.CancelledError:
            turn.open_calls.discard(call.id)
            raise
        await self.before_result()
        await self.end_call(turn, call.id, result.content, result.is_error)
        if turn.cut:  # Given a result, the CLI would ask its model again. It is about to be ended.
            await asyncio.Event().wait()
        return result

    async def before_result(self) -> None:
        """The last moment at which a message is sure to reach the model with a call's result."""
        self.hand_over_steering()

    async def end_call(self, turn: LiveTurn, call_id: str, text: str, is_error: bool) -> None:
        await turn.end_call(call_id, text, is_error)

    async def after_command(self) -> None:
        sandbox = self.launch.session.sandbox
        if sandbox and (notes := await sandbox.after_command()):
            self.tell_model(notes)

    def failed(self, said: str, status: int = 0) -> Ending:
        """A turn that the CLI has given up. What the proxy saw is surer than the CLI's words."""
        if self.api_failure:
            return self.api_failed(self.api_failure)
        failure = read_failure({"message": said}, status)
        return self._explained(f"{self.launch.cli.title} failed: {said}", failure)

    def api_failed(self, failure: Failure) -> Ending:
        return self._explained(f"{self.launch.cli.title}'s API {failure.cause}", failure)

    def _explained(self, cause: str, failure: Failure) -> Ending:
        remedy = failure.remedy
        if failure.status in (401, 403):
            access = self.launch.access
            remedy = (
                f"Check the key in {access.vendor.key_variable}." if access else "Log in again."
            )
        return Ending("error", f"{cause.rstrip('. ')}. {remedy}", failure.fault)
