"""The CLI's requests to its host, and the answers that they wait for."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cauce.core import wire
from cauce.core.events import ApprovalRequest, Option, Question, RequestWithdrawn, SessionEvent
from cauce.core.messages import ToolCall
from cauce.core.requests import FILE_CHANGED
from cauce.core.session import Answer
from cauce.core.tools import Denied, ToolError
from cauce.core.wire import Json
from cauce.providers.agent_cli.turn import STOPPED
from cauce.providers.claude_code.permissions import QUESTION_TOOL, Permissions, Review

log = logging.getLogger(__name__)


class Control:
    """Decides each `can_use_tool` in a task of its own. A `LiveProcess` owns it.

    `send` writes a line to the CLI, and `emit` adds an event to the running turn. `admit` has the
    last word on a call that is allowed: it gives the arguments, or raises `Denied`.
    """

    def __init__(
        self,
        permissions: Permissions,
        send: Callable[[Json], None],
        emit: Callable[[SessionEvent], None],
        on_allowed: Callable[[ToolCall], None] | None = None,
        admit: Callable[[ToolCall], Json] | None = None,
    ) -> None:
        self._admit = admit
        self._on_allowed = on_allowed
        self._permissions = permissions
        self._send = send
        self._emit = emit
        self._deciding: dict[asyncio.Task[None], str] = {}
        """Each with the id of the CLI's request."""
        self._unanswered: dict[str, tuple[str, asyncio.Queue[Answer]]] = {}
        """By the id of a request to a person: the CLI's request, and where the answer goes."""
        self.denied: set[str] = set()
        """The ids of the calls that were refused."""
        self._in_order = asyncio.Lock()
        self._refusing = True
        self._shell_moved = False
        """The CLI's shell stays where a command leaves it, and does not say where that is."""

    @property
    def waiting(self) -> bool:
        """Whether a person is being asked."""
        return bool(self._unanswered)

    @property
    def is_deciding(self) -> bool:
        return not all(task.done() for task in self._deciding)

    def begin_turn(self) -> None:
        self._refusing = False

    def refuse(self) -> None:
        """No further call starts in this turn."""
        self._refusing = True

    async def end_turn(self) -> None:
        self._refusing = True
        self._unanswered.clear()
        for task in self._deciding:
            task.cancel()
        await asyncio.gather(*self._deciding, return_exceptions=True)

    def feed(self, event: Json) -> None:
        """Takes a `control_request` or a `control_cancel_request`."""
        control_id, request = wire.text(event, "request_id"), wire.table(event, "request")
        if event.get("type") == "control_cancel_request":
            self._withdraw(control_id)
            for task, its_id in self._deciding.items():
                if its_id == control_id:
                    task.cancel()
        elif request.get("subtype") != "can_use_tool":
            self._respond({"subtype": "error", "request_id": control_id, "error": "Not supported"})
        elif self._refusing:
            self.succeed(control_id, {"behavior": "deny", "message": STOPPED})
        else:
            call = ToolCall(
                wire.text(request, "tool_use_id"),
                wire.text(request, "tool_name"),
                wire.table(request, "input"),
            )
            task = asyncio.create_task(self._decide(control_id, call))
            self._deciding[task] = control_id
            task.add_done_callback(self._deciding.pop)

    def answer(self, answer: Answer) -> None:
        if asked := self._unanswered.pop(answer.request_id, None):
            control_id, answers = asked
            answers.put_nowait(answer)
            if not answer.allowed:
                self._withdraw(control_id)  # Its other questions are now pointless.

    def succeed(self, control_id: str, body: Json) -> None:
        self._respond({"subtype": "success", "request_id": control_id, "response": body})

    async def _decide(self, control_id: str, call: ToolCall) -> None:
        arguments = call.arguments
        try:
            if call.name == QUESTION_TOOL and wire.tables(arguments, "questions"):
                arguments = arguments | {"answers": await self._put_questions(control_id, call)}
            else:
                await self._permit(control_id, call)
                if self._admit:
                    arguments = self._admit(call)
            if self._refusing:
                raise ToolError(STOPPED)
        except Exception as error:
            if not isinstance(error, ToolError):
                log.exception("a call of %s could not be judged", call.name)
            if isinstance(error, Denied):
                self.denied.add(call.id)
            self.succeed(control_id, {"behavior": "deny", "message": str(error)})
        else:
            self._permissions.note_allowed(call)
            if self._on_allowed:
                self._on_allowed(call)
            self.succeed(control_id, {"behavior": "allow", "updatedInput": arguments})

    async def _permit(self, control_id: str, call: ToolCall) -> None:
        """Raises `ToolError` unless the rules or a person allow the call."""
        review = await self._review(call)
        if review.refusal:
            raise Denied(review.refusal)
        if review.request:
            request = replace(review.request, id=control_id, call=call.id)
            if self._shell_moved and any(grant.kind == "line" for grant in request.grants):
                request = replace(request, grants=[])  # It could destroy something else there.
            await self._ask(control_id, [request])
            # While a person is asked, a file can change, or a link be put in its place.
            if await self._review(call) != review:
                raise ToolError(FILE_CHANGED)
        self._shell_moved |= review.moves_shell

    async def _review(self, call: ToolCall) -> Review:
        async with self._in_order:
            return await asyncio.to_thread(self._permissions.review, call)

    async def _put_questions(self, control_id: str, call: ToolCall) -> dict[str, str]:
        """The answers, by the text of their questions."""
        questions = [
            _question(f"{control_id}.{number}", each)
            for number, each in enumerate(wire.tables(call.arguments, "questions"))
        ]
        answers = await self._ask(control_id, questions)
        return {question.text: answers[question.id] for question in questions}

    async def _ask(
        self, control_id: str, requests: Sequence[ApprovalRequest | Question]
    ) -> dict[str, str]:
        """The text of each answer, by its request's id. Raises `ToolError` at the first no."""
        if self._refusing:
            raise ToolError(STOPPED)
        answers: asyncio.Queue[Answer] = asyncio.Queue()
        for request in requests:
            self._unanswered[request.id] = (control_id, answers)
            self._emit(request)
        texts = {}
        for _ in requests:
            answer = await answers.get()
            if not answer.allowed:
                raise Denied(answer.text or "The user denied this.")
            texts[answer.request_id] = answer.text
        return texts

    def _withdraw(self, control_id: str) -> None:
        for request_id, (its_id, _) in list(self._unanswered.items()):
            if its_id == control_id:
                del self._unanswered[request_id]
                self._emit(RequestWithdrawn(request_id))

    def _respond(self, response: Json) -> None:
        self._send({"type": "control_response", "response": response})


def _question(request_id: str, asked: Json) -> Question:
    options = [
        Option(wire.text(option, "label"), wire.text(option, "description"))
        for option in wire.tables(asked, "options")
    ]
    multiple = bool(asked.get("multiSelect"))
    return Question(request_id, wire.text(asked, "question"), options, multiple)
