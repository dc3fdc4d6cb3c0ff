"""Claude Code's session files, `<config dir>/projects/<folder>/<session id>.jsonl`.

A file grows by one JSON object a line, and can be very large, so only its ends are read.
Everything here looks at the disk, so it is called off the event loop.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from cauce import nofollow
from cauce.core import wire
from cauce.core.errors import StartError
from cauce.core.messages import Message
from cauce.core.session import TerminalSession
from cauce.core.shortening import start_of
from cauce.core.wire import Json
from cauce.providers.claude_code import transcript_lines

MAX_COPY_MIB = 512
_MIB = 1024 * 1024
_HEAD_BYTES = 8 * _MIB  # The first message can hold images, and its `cwd` comes after them.
_TAIL_BYTES = _MIB // 4
_LONG_TAIL_BYTES = 32 * _MIB
_TITLE_CHARS = 200
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def terminal_sessions(config_dir: Path, repository: Path, most: int) -> list[TerminalSession]:
    """Those begun in `repository` or below it, newest first. `config_dir` is the person's own."""
    repository = repository.resolve()
    sessions: list[TerminalSession] = []
    for modified, path in sorted(_candidates(config_dir, repository), reverse=True):
        if len(sessions) >= most:
            break
        resolved = Path(os.path.realpath(path))
        with suppress(OSError), nofollow.open_file(resolved) as file:
            first = _first_message(file)
            if _is_from_terminal(first, repository):
                title = transcript_lines.title(first, _decoded(_tail(file, _TAIL_BYTES)))
                title = start_of(" ".join(title.split()), _TITLE_CHARS)
                sessions.append(TerminalSession(path.stem, title, modified, resolved))
    return sessions


def copy_session(path: Path, config_dir: Path) -> None:
    """Let a CLI that has `config_dir` fork it, from any folder. Raises `StartError`.

    The agent may have written there, so no link in `config_dir`, or above it, is followed.
    """
    target = config_dir / "projects" / "adopted" / path.name
    try:
        with nofollow.open_file(path) as source:
            left = os.fstat(source.fileno()).st_size
            if left > MAX_COPY_MIB * _MIB:
                raise StartError(f"That session is over the limit of {MAX_COPY_MIB} MiB.")
            with suppress(FileNotFoundError), nofollow.opened_folder(target.parent) as folder:
                os.unlink(target.name, dir_fd=folder)  # It could be a hard link.
            with nofollow.open_file(target, "xb") as copy:
                while chunk := source.read(min(left, _MIB)):
                    left -= copy.write(chunk)
    except OSError as error:
        raise StartError(f"That session cannot be copied: {error.strerror or error}.") from None


def conversation(session: TerminalSession) -> list[Message]:
    """The latest part of what the person and the model said. Empty if the file is gone."""
    with suppress(OSError), nofollow.open_file(session.path) as file:
        return transcript_lines.messages(_decoded(_tail(file, _LONG_TAIL_BYTES)))
    return []


def has_turn_after(config_dir: Path, session_id: str, last_message: str) -> bool:
    """Whether another process has added a turn since the message with the id `last_message`.

    The agent may have written there, so no link in `config_dir`, or above it, is followed.
    """
    if not _UUID.fullmatch(session_id):
        return False
    for path in config_dir.glob(f"projects/*/{session_id}.jsonl"):
        with suppress(OSError), nofollow.open_file(path) as file:
            if _has_turn_after(file, last_message):
                return True
    return False


def _has_turn_after(file: BinaryIO, last_message: str) -> bool:
    if not last_message:
        return False
    for size in (_TAIL_BYTES, _LONG_TAIL_BYTES):
        _, found, rest = _tail(file, size).rpartition(f'"uuid":"{last_message}"'.encode())
        if found:
            later = _decoded(rest.partition(b"\n")[2])
            return any(map(transcript_lines.is_part_of_turn, later))
    # Either much was added, or the CLI has yet to write that message.
    return file.seek(0, os.SEEK_END) > _LONG_TAIL_BYTES


def _candidates(config_dir: Path, repository: Path) -> Iterator[tuple[float, Path]]:
    """The CLI names a folder after the start of the session's `cwd`, with dashes for symbols."""
    start = _letters_and_digits(str(repository)[:100])
    for folder in config_dir.glob("projects/*"):
        if _letters_and_digits(folder.name).startswith(start):
            for path in folder.glob("*.jsonl"):
                if _UUID.fullmatch(path.stem):
                    with suppress(OSError):
                        yield path.stat().st_mtime, path


def _letters_and_digits(text: str) -> str:
    return re.sub("[^a-zA-Z0-9]", "", text)


def _is_from_terminal(first: Json, repository: Path) -> bool:
    if first.get("entrypoint") != "cli" or first.get("isSidechain"):
        return False
    return Path(wire.text(first, "cwd")).is_relative_to(repository)


def _first_message(file: BinaryIO) -> Json:
    while raw := file.readline(_HEAD_BYTES - file.tell()):
        if b'"cwd"' in raw and "cwd" in (line := wire.decode(raw) or {}):
            return line
    return {}


def _tail(file: BinaryIO, size: int) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
    return file.read(size)


def _decoded(data: bytes) -> Iterator[Json]:
    """A line that is cut or damaged is passed over."""
    return filter(None, map(wire.decode, data.splitlines()))
