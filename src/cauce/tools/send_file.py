"""`send_file`: put a file of the working directory in the room."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

from cauce import nofollow
from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.events import ApprovalRequest, FileSent
from cauce.core.messages import ToolCall
from cauce.core.requests import ask_to_use
from cauce.core.rules import Ruling
from cauce.core.settings import doc
from cauce.core.tools import Denied, Tool, ToolError
from cauce.permissions.actions import SendPath
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.context import ToolContext

_NO_FILE = f"That is not a file of at most {MAX_FILE_BYTES >> 20} MiB."


class _Send(Arguments):
    """The arguments of `send_file`."""

    path: Annotated[str, doc("Relative to the working directory.")]


class SendFile(Tool):
    """The `send_file` tool of one model in one folder."""

    spec = spec_of("send_file", "Send a file of the working directory to the user.", _Send)
    only_looks = True

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        _, ruling = self._find(call)
        if ruling.verdict == "allow":
            return None
        return ask_to_use(call.id, call.name, call.arguments, ruling)

    async def run(self, call: ToolCall) -> AsyncGenerator[FileSent, None]:
        """The room's answer to the file is the result."""
        yield await asyncio.to_thread(self._read, call)

    def _read(self, call: ToolCall) -> FileSent:
        path, _ = self._find(call)
        if (data := nofollow.read_file(path, MAX_FILE_BYTES)) is None:
            raise ToolError(_NO_FILE)
        return FileSent(path.name, data)

    def _find(self, call: ToolCall) -> tuple[Path, Ruling]:
        path = self._context.resolve(read_arguments(call, _Send).path)
        ruling = self._context.ruling(SendPath(path))
        if ruling.verdict == "deny":
            raise Denied("Only a file of the working directory can be sent.")
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(_NO_FILE)
        return path, ruling
