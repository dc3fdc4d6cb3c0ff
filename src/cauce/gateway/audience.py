"""One turn in a room: its events, shared out between the reply and the approvals."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from cauce.core.events import (
    ApprovalRequest,
    FileSent,
    Final,
    Notice,
    Question,
    RequestWithdrawn,
    TextDelta,
)
from cauce.core.session import Answer
from cauce.delivery.reply import Reply
from cauce.gateway.approvals import Approvals
from cauce.gateway.conversation import Conversation
from cauce.output.transcript import Page
from cauce.store.conversations import Change


class Exchange:
    def __init__(self, conversation: Conversation, reply: Reply, asked: Callable[[], None]) -> None:
        self.conversation = conversation
        self.approvals = Approvals(reply, conversation, asked)
        self._reply = reply

    async def run(self, sealing: Callable[[list[Page]], Change] | None = None) -> Final:
        """Returns once the whole answer is delivered. It is stored with the turn's end, first."""
        reply, noticed = self._reply, False
        async with reply.live():
            async with asyncio.TaskGroup() as tasks, aclosing(self.conversation.events()) as events:
                tasks.create_task(self.approvals.run())
                async for event in events:
                    if self.conversation.acted:
                        reply.store_every_edit()
                    if type(event) is TextDelta:
                        reply.add(event)
                    elif isinstance(event, ApprovalRequest | Question):
                        self.approvals.add(event)
                    elif isinstance(event, RequestWithdrawn):
                        self.approvals.withdraw(event.id)
                    elif isinstance(event, FileSent):
                        await self._send(event)
                    elif not isinstance(event, Final):
                        noticed |= isinstance(event, Notice)
                        reply.add(event)
                self.approvals.end()
            assert isinstance(event, Final)
            reply.add(event)
            if event.finish_reason == "stop" and not event.record and not noticed:
                reply.add(Notice("The model gave an empty answer."))
            pages = await reply.seal()
            await self.conversation.finish(event, sealing(pages) if sealing else None)
        return event

    async def _send(self, file: FileSent) -> None:
        sent = await self._reply.send_file(file, f"{self.conversation.turn_id}.{file.seq}")
        said = sent.warning or f"{file.name} was sent."
        await self.conversation.answer(Answer(file.id, sent.arrived, said))
