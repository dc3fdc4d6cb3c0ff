"""`send_file`: put a file of the working directory in the room."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.events import ApprovalRequest, FileSent
from cauce.core.messages import ToolCall
from cauce.core.settings import doc
from cauce.core.tools import Tool, ToolError
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.context import ToolContext


class _Send(Arguments):
    path: Annotated[str, doc("Relative to the working directory.")]


class SendFile(Tool):
    spec = spec_of("send_file", "Send a file of the working directory to the user.", _Send)

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self.verdict = context.judge.rules.judge("send_file")

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        self._find(call)
        return super().review(call)

    async def run(self, call: ToolCall) -> AsyncGenerator[FileSent, None]:
        """The room's answer to the file is the result."""
        path = self._find(call)
        yield FileSent(path.name, await asyncio.to_thread(path.read_bytes))

    def _find(self, call: ToolCall) -> Path:
        path = self._context.reach(read_arguments(call, _Send).path)
        if self._context.judge.boundary.judge_path(path, self._context.workdir, "allow") != "allow":
            raise ToolError("Only a file of the working directory can be sent.")
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"That is not a file of at most {MAX_FILE_BYTES >> 20} MiB.")
        return path
