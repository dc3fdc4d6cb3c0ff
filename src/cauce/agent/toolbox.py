"""A conversation's tools. Every call is checked, put to a person if need be, and answered."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from cauce.core.errors import CauceError
from cauce.core.events import FileSent, SessionEvent
from cauce.core.messages import ImagePart, ToolCall, ToolResult
from cauce.core.modes import PLAN_FIRST, ModeSwitch
from cauce.core.requests import FILE_CHANGED
from cauce.core.session import Answer
from cauce.core.shortening import start_of
from cauce.core.tools import MAX_RESULT_CHARS, Denied, Tool, ToolError
from cauce.open_requests import OpenRequests

log = logging.getLogger(__name__)

STOPPED = "The turn was stopped before this call finished."


class Toolbox:
    """The `Tools` of one model in one folder. A `ModelSession` owns it."""

    def __init__(
        self, tools: list[Tool], switch: ModeSwitch, plan_tool: Tool | None = None
    ) -> None:
        """`plan_tool` is offered only in a turn that begins in plan mode."""
        self._granted = tools
        self._switch = switch
        self._plan_tool = plan_tool
        self._requests = OpenRequests()
        self.begin_turn()

    def begin_turn(self) -> None:
        tools = list(self._granted)
        if self._plan_tool and self._switch.mode.planning:
            tools.append(self._plan_tool)
        self._tools = {tool.spec.name: tool for tool in tools}
        self.specs = [tool.spec for tool in tools]
        self._stopped = False

    def stop(self) -> None:
        """No further call starts, even one that is allowed already."""
        self._stopped = True

    async def close(self) -> None:
        for tool in self._granted:
            await tool.close()

    def answer(self, answer: Answer) -> None:
        self._requests.answer(answer)

    async def run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | ToolResult, None]:
        text, failed, denied = "", True, False
        images: list[ImagePart] = []
        try:
            async with aclosing(self._run(call)) as steps:
                async for step in steps:
                    if isinstance(step, str):
                        text, failed = step, False
                    elif isinstance(step, ImagePart):
                        images.append(step)
                    else:
                        yield step
        except CauceError as error:
            text, denied = str(error), isinstance(error, Denied)
        except Exception as error:
            log.debug("the tool %s failed", call.name, exc_info=True)
            text = f"{type(error).__name__}: {error}"
        if (start := start_of(text, MAX_RESULT_CHARS)) != text:
            text = f"{start}\n[{len(text) - len(start):,} more characters are left out.]"
        text = text.encode(errors="replace").decode()
        yield ToolResult(call.id, call.name, text, failed, denied, tuple(images))

    async def _run(self, call: ToolCall) -> AsyncGenerator[SessionEvent | ImagePart | str, None]:
        if (tool := self._tools.get(call.name)) is None:
            known = ", ".join(self._tools) or "none"
            raise ToolError(f"There is no tool `{call.name}`. The tools are: {known}.")
        if self._switch.mode.planning and not tool.only_looks:
            raise Denied(PLAN_FIRST)
        if call.error:
            raise ToolError(call.error)
        if request := await asyncio.to_thread(tool.review, call):
            request_id = uuid.uuid4().hex  # The model chose the call's id, so that will not do.
            with self._requests.expecting(request_id) as asked:
                yield replace(request, id=request_id, call=call.id)
                answer = await asked
            if not answer.allowed:
                raise Denied(answer.text or "The user denied this.")
            if await asyncio.to_thread(tool.review, call) != request:
                raise ToolError(FILE_CHANGED)
        if self._stopped:
            raise ToolError(STOPPED)
        async with aclosing(tool.run(call)) as steps:
            async for step in steps:
                if not isinstance(step, FileSent) or step.id:  # A delegate's file has its id.
                    yield step
                    continue
                request_id = uuid.uuid4().hex
                with self._requests.expecting(request_id) as asked:
                    yield replace(step, id=request_id)
                    answer = await asked
                if not answer.allowed:
                    raise ToolError(answer.text)
                yield answer.text
