"""`write_file`: write a whole file, or replace exact text in one."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

from cauce import nofollow
from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import ask_to_change, ask_to_replace, edited
from cauce.core.settings import doc
from cauce.core.tools import Tool, ToolError
from cauce.permissions.actions import WritePath
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.context import ToolContext
from cauce.tools.read_file import text_of


class _Write(Arguments):
    """The arguments of `write_file`."""

    path: Annotated[str, doc("Relative to the working directory.")]
    content: Annotated[str | None, doc("The whole new text of the file.")] = None
    old_text: Annotated[str, doc("Or, to edit: exact text that occurs once in the file.")] = ""
    new_text: Annotated[str, doc("What replaces old_text.")] = ""
    replace_all: Annotated[bool, doc("Replace every occurrence of old_text.")] = False


class WriteFile(Tool):
    """The `write_file` tool of one model in one folder."""

    spec = spec_of("write_file", "Create or overwrite a text file, or edit one.", _Write)
    native_too = True

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        args = read_arguments(call, _Write)
        path, workdir = self._context.resolve(args.path, to_write=True), self._context.workdir
        ruling = self._context.permit(WritePath("Edit" if args.old_text else "Write", path))
        if ruling.verdict == "allow":
            return None
        if args.old_text and not path.is_relative_to(workdir):
            # Whether the text is in that file is not yet for the model to know.
            edit = (args.old_text, args.new_text, args.replace_all)
            return ask_to_replace(call.id, call.name, path, workdir, *edit, ruling)
        old = text_of(path) if path.exists() else ""
        return ask_to_change(call.id, call.name, path, workdir, old, _new_text(path, args), ruling)

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        yield await asyncio.to_thread(self._write, read_arguments(call, _Write))

    def _write(self, args: _Write) -> str:
        path = self._context.resolve(args.path, to_write=True)
        if path.exists() and not path.is_file():
            raise ToolError(f"{path} is not a regular file.")
        data = _new_text(path, args).encode(errors="surrogateescape")
        with nofollow.open_file(path, "wb") as file:
            file.write(data)
        return f"Wrote {len(data)} bytes to {args.path}."


def _new_text(path: Path, args: _Write) -> str:
    if not args.old_text and args.content is not None:
        return args.content
    if args.content or not args.old_text:
        raise ToolError("Give either `content`, or `old_text` and `new_text`.")
    text, count = edited(text_of(path, "surrogateescape"), args.old_text, args.new_text)
    if not count:
        raise ToolError("`old_text` is not in the file. Read it, and copy the text exactly.")
    if count > 1 and not args.replace_all:
        raise ToolError(f"`old_text` occurs {count} times. Give more of it, or set `replace_all`.")
    return text
