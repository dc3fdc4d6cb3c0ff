"""The CLI's requests to its host, and the answers that they wait for."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cauce.core import wire
from cauce.core.events import ApprovalRequest, Option, Question, RequestWithdrawn, SessionEvent
from cauce.core.requests import FILE_CHANGED
from cauce.core.rules import Ruling
from cauce.core.session import Answer
from cauce.core.wire import Json
from cauce.permissions.programs import may_change_folder
from cauce.providers.claude_code.permissions import QUESTION_TOOL, Permissions


@dataclass
class _Asked:
    """One `can_use_tool`. That of `AskUserQuestion` can hold several questions."""

    arguments: Json
    open: dict[str, str]
    """The id of each unanswered request, with the text of its question if it has one."""
    shown: ApprovalRequest | None = None
    answers: dict[str, str] = field(default_factory=dict)


class Control:
    """Lives as long as one process."""

    def __init__(self, permissions: Permissions, send: Callable[[Json], None]) -> None:
        self._permissions = permissions
        self._send = send
        self._asked: dict[str, _Asked] = {}
        self._shell_moved = False
        """The CLI's shell stays where a command leaves it, and does not say where that is."""

    @property
    def waiting(self) -> bool:
        """For a person."""
        return bool(self._asked)

    def begin_turn(self) -> None:
        self._asked.clear()

    def feed(self, event: Json, refuse: bool) -> list[SessionEvent]:
        """`refuse` is set once the turn is being stopped: nothing more may start."""
        control_id, request = wire.text(event, "request_id"), wire.table(event, "request")
        if event.get("type") == "control_cancel_request":
            return self._withdraw(control_id)
        if event.get("type") != "control_request":
            return []
        if request.get("subtype") != "can_use_tool":
            self._respond({"subtype": "error", "request_id": control_id, "error": "Not supported"})
            return []
        if refuse:
            self._deny(control_id, "The user stopped this turn.")
            return []
        tool, arguments = wire.text(request, "tool_name"), wire.table(request, "input")
        if tool == QUESTION_TOOL and wire.tables(arguments, "questions"):
            return self._put_questions(control_id, arguments)
        ruling = self._ruling(tool, arguments)
        match ruling.verdict:
            case "allow":
                self._allow(control_id, arguments)
            case "deny":
                self._deny(control_id, self._permissions.judge.rules.refusal(tool))
            case "ask":
                shown = self._permissions.request(control_id, tool, arguments, ruling)
                self._asked[control_id] = _Asked(arguments, {control_id: ""}, shown)
                return [shown]
        return []

    def answer(self, answer: Answer) -> list[SessionEvent]:
        """Returns the withdrawal of any questions that the answer makes pointless."""
        control_id = next((i for i, a in self._asked.items() if answer.request_id in a.open), None)
        if control_id is None:
            return []
        asked = self._asked[control_id]
        question = asked.open.pop(answer.request_id)
        if not answer.allowed:
            self._deny(control_id, answer.text or "The user denied this.")
            return self._withdraw(control_id)
        if asked.shown and not self._still_holds(asked.shown, asked.arguments):
            self._deny(control_id, FILE_CHANGED)
            return self._withdraw(control_id)
        if question:
            asked.answers[question] = answer.text
        if not asked.open:
            del self._asked[control_id]
            answers = {"answers": asked.answers} if asked.answers else {}
            self._allow(control_id, asked.arguments | answers)
        return []

    def _ruling(self, tool: str, arguments: Json) -> Ruling:
        ruling = self._permissions.ruling(tool, arguments)
        if self._shell_moved and any(grant.kind == "line" for grant in ruling.grants):
            return Ruling(ruling.verdict)  # The same words could destroy something else there.
        return ruling

    def _still_holds(self, shown: ApprovalRequest, arguments: Json) -> bool:
        """While a person is asked, a file can change, or a link be put in its place."""
        if shown.tool == "Bash":
            return True
        ruling = self._ruling(shown.tool, arguments)
        if ruling.verdict == "deny":
            return False
        return self._permissions.request(shown.id, shown.tool, arguments, ruling) == shown

    def _put_questions(self, control_id: str, arguments: Json) -> list[SessionEvent]:
        questions = [
            Question(
                f"{control_id}.{number}",
                wire.text(each, "question"),
                [
                    Option(wire.text(option, "label"), wire.text(option, "description"))
                    for option in wire.tables(each, "options")
                ],
                bool(each.get("multiSelect")),
            )
            for number, each in enumerate(wire.tables(arguments, "questions"))
        ]
        self._asked[control_id] = _Asked(arguments, {each.id: each.text for each in questions})
        return [*questions]

    def _withdraw(self, control_id: str) -> list[SessionEvent]:
        asked = self._asked.pop(control_id, None)
        return [RequestWithdrawn(request_id) for request_id in asked.open] if asked else []

    def _allow(self, control_id: str, arguments: Json) -> None:
        command = wire.text(arguments, "command")
        if command and not self._shell_moved and may_change_folder(command):
            self._shell_moved = True
        self.succeed(control_id, {"behavior": "allow", "updatedInput": arguments})

    def _deny(self, control_id: str, reason: str) -> None:
        self.succeed(control_id, {"behavior": "deny", "message": reason})

    def succeed(self, control_id: str, body: Json) -> None:
        self._respond({"subtype": "success", "request_id": control_id, "response": body})

    def _respond(self, response: Json) -> None:
        self._send({"type": "control_response", "response": response})
