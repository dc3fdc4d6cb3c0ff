"""`read_file`: read a file, list a folder, or search either."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

import re2
from msgspec import Meta

from cauce import nofollow
from cauce.core.events import ApprovalRequest
from cauce.core.messages import ToolCall
from cauce.core.requests import ask_to_use
from cauce.core.rules import Ruling
from cauce.core.settings import doc
from cauce.core.shortening import start_of
from cauce.core.tools import MAX_RESULT_CHARS, Tool, ToolError
from cauce.permissions.actions import ReadPath
from cauce.permissions.patterns import covers
from cauce.tools.arguments import Arguments, read_arguments, spec_of
from cauce.tools.context import ToolContext

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_WALKED = 50_000
_MATCH_CHARS = 300
_SKIPPED = {".git", ".venv", "node_modules", "__pycache__"}


class _Read(Arguments):
    """The arguments of `read_file`."""

    path: Annotated[str, doc("A file or a folder, relative to the working directory.")] = "."
    offset: Annotated[int, Meta(ge=0, le=10**9), doc("The first line to give, from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, le=10**9), doc("The most lines to give.")] = 2000
    glob: Annotated[str, doc("In a folder: only files like this, such as **/*.py.")] = ""
    pattern: Annotated[str, doc("Give the lines that match this regular expression.")] = ""


class ReadFile(Tool):
    """The `read_file` tool of one model in one folder."""

    spec = spec_of("read_file", "Read a text file, list a folder, or search in files.", _Read)
    native_too = True
    only_looks = True

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def review(self, call: ToolCall) -> ApprovalRequest | None:
        args = read_arguments(call, _Read)
        path = self._context.resolve(args.path)
        if args.pattern:
            action = ReadPath("Grep", path, call.name)
        elif os.path.isdir(path):  # noqa: PTH112
            action = ReadPath("Glob", path, call.name)
        else:
            action = ReadPath("Read", path, call.name)
        ruling = self._context.permit(action)
        if ruling.verdict == "allow":
            return None
        return ask_to_use(call.id, call.name, call.arguments | {"reaches": str(path)}, ruling)

    async def run(self, call: ToolCall) -> AsyncGenerator[str, None]:
        yield await asyncio.to_thread(self._read, read_arguments(call, _Read))

    def _read(self, args: _Read) -> str:
        path = self._context.resolve(args.path)
        lines: Iterable[str]
        if args.pattern:
            lines = self._search(path, args)
        elif not path.is_dir():
            lines = text_of(path).splitlines(keepends=True)
        elif args.glob:
            lines = (f"{file.relative_to(path)}\n" for file in self._walk(path, args.glob))
        else:
            lines = _listing(path)
        return _window(lines, max(args.offset, 1), args.limit)

    def _search(self, top: Path, args: _Read) -> Iterator[str]:
        options = re2.Options()
        options.log_errors = False
        try:
            pattern = re2.compile(f"(?m){args.pattern}", options)
        except re2.error:
            raise ToolError("`pattern` is not a regular expression in RE2's syntax.") from None
        top.stat()
        granted = self._context.ruling(ReadPath("Grep", top, self.spec.name))
        for file in self._walk(top, args.glob) if top.is_dir() else [top]:
            try:
                text = text_of(file)
            except (ToolError, OSError):
                continue
            if pattern.search(text) and self._may_search(file, granted):
                name = os.path.relpath(file, self._context.workdir)
                for number, line in enumerate(text.splitlines(), 1):
                    if pattern.search(line):
                        yield f"{name}:{number}: {start_of(line, _MATCH_CHARS)}\n"

    def _may_search(self, file: Path, granted: Ruling) -> bool:
        """Permission to search a folder does not cover a file that a narrower rule asks for."""
        ruling = self._context.ruling(ReadPath("Grep", file, self.spec.name))
        return ruling.verdict == "allow" or ruling == granted

    def _walk(self, top: Path, glob: str) -> Iterator[Path]:
        """Links are not followed: they could lead anywhere."""
        walked = 0
        can_read = self._context.can_read
        for folder, folders, files in nofollow.walk(top):
            folders[:] = [
                name for name in sorted(set(folders) - _SKIPPED) if can_read(folder / name)
            ]
            if (walked := walked + 1 + len(files)) > MAX_WALKED:
                raise ToolError(f"Over {MAX_WALKED:,} files lie below that path. Name a subfolder.")
            for name in sorted(files):
                file = folder / name
                if (not glob or covers(glob, file, top)) and not file.is_symlink():
                    yield file


def text_of(path: Path, errors: str = "replace") -> str:
    if (data := nofollow.read_file(path, MAX_FILE_BYTES)) is None:
        raise ToolError(f"{path} is not a regular file of at most {MAX_FILE_BYTES >> 20} MiB.")
    if b"\0" in data:
        raise ToolError(f"{path} is not a text file.")
    return data.decode(errors=errors)


def _listing(folder: Path) -> list[str]:
    with closing(nofollow.walk(folder)) as walk:
        _, folders, files = next(walk)
    return sorted([*(f"{name}/\n" for name in folders), *(f"{name}\n" for name in files)])


def _window(lines: Iterable[str], offset: int, limit: int) -> str:
    kept: list[str] = []
    room = MAX_RESULT_CHARS - 200
    for line in islice(lines, offset - 1, None):
        if len(kept) == limit or (kept and len(line) > room):
            return f"{''.join(kept)}[More follows. Go on with offset {offset + len(kept)}.]"
        start = start_of(line, room)
        kept.append(line if start == line else f"{start} [The line is longer.]\n")
        room -= len(line)
    return "".join(kept) or "[Nothing.]"
