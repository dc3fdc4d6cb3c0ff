"""Driving a `Session` as the runtime does."""

import uuid
from contextlib import aclosing

from cauce.core.events import (
    ApprovalRequest,
    Checkpoint,
    FileSent,
    Final,
    Question,
    Retract,
    TextDelta,
)
from cauce.core.messages import Message, PreExecutedToolResult
from cauce.core.session import Answer, PastTurn, Turn


def shown(events):
    """The text that stands after all withdrawals."""
    text = ""
    for event in events:
        if isinstance(event, TextDelta):
            text += event.text
        elif isinstance(event, Retract):
            text = text[: len(text) - event.chars]
    return text


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


class Talk:
    def __init__(self, session):
        self.session = session
        self.history, self.state, self.events = [], {}, []

    async def say(self, text, allow=False, answer=""):
        turn = Turn(uuid.uuid4().hex, Message("user", text), list(self.history), dict(self.state))
        return await self.take(turn, allow, answer)

    async def take(self, turn, allow=False, answer=""):
        self.events = []
        async with aclosing(self.session.run(turn)) as events:
            async for event in events:
                self.events.append(event)
                if isinstance(event, Checkpoint):
                    self.state |= event.state
                elif isinstance(event, FileSent):
                    await self.session.answer(Answer(event.id, True, "Sent."))
                elif isinstance(event, ApprovalRequest | Question) and allow is not None:
                    await self.session.answer(Answer(event.id, allow, answer))
        assert only(Final, self.events) == self.events[-1:]
        self.history.append(PastTurn(turn.id, [turn.message, *event.record]))
        return event

    @property
    def asked(self):
        return only(ApprovalRequest, self.events)

    @property
    def results(self):
        return only(PreExecutedToolResult, self.events)
