"""`complete` and `stream` on a CLI: one request, with nobody to ask."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from cauce.core.events import ApprovalRequest, Final, StreamEvent, TextDelta
from cauce.core.messages import PreExecutedToolCall, flatten
from cauce.core.provider import CompletionRequest
from cauce.core.session import NOBODY, Answer
from cauce.providers.agent_cli.callers_tools import CallersTools
from cauce.providers.agent_cli.client import Prompt
from cauce.providers.agent_cli.process import CliProcess


async def answer_once(
    process: CliProcess, request: CompletionRequest, callers_tools: CallersTools
) -> AsyncGenerator[StreamEvent, None]:
    """The first call of one of the caller's tools ends the CLI's turn."""
    images = [image for message in request.messages for image in message.images]
    said: list[str] = []
    async with aclosing(process.ask(Prompt(flatten(request.messages, None), images))) as events:
        async for event in events:
            if isinstance(event, ApprovalRequest):
                process.answer(Answer(event.id, False, NOBODY))
            elif isinstance(event, PreExecutedToolCall) and callers_tools.claim(event):
                process.interrupt()
                yield callers_tools.calls[-1]
            elif isinstance(event, Final) and callers_tools.calls:
                yield callers_tools.hand_over(replace(event, content="".join(said)))
            elif isinstance(event, StreamEvent) and not callers_tools.calls:
                if isinstance(event, TextDelta):
                    said.append(event.text)
                yield event
