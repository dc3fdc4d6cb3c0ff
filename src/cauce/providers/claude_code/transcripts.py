"""Claude Code's session files, `<config dir>/projects/<folder>/<session id>.jsonl`.

A file grows by one JSON object a line, and can be very large, so only its ends are read.
Everything here looks at the disk, so it is called off the event loop, unless it says otherwise.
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
_SHORT_TAIL_BYTES = 32 * 1024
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


class SessionFiles:
    """Watches a conversation's session for turns from a terminal. Its `ClaudeSession` owns it.

    It searches for a session's file only once, since that takes a look into every project.
    """

    def __init__(self) -> None:
        self._found: dict[tuple[Path, str], list[Path]] = {}

    def still_ends_at(self, config_dir: Path, session_id: str, last_message: str) -> bool:
        """True if the end of a file that is known shows that no turn was added.

        It reads so little that it is called on the event loop: a thread would take longer.
        """
        with suppress(OSError):
            match self._found.get((config_dir, session_id)):
                case [path]:
                    with nofollow.open_file(path) as file:
                        later = _after(_tail(file, _SHORT_TAIL_BYTES), last_message)
                    return later is not None and not _last_of_turns(later)
        return False

    def last_added(self, config_dir: Path, session_id: str, last_message: str) -> str:
        """The id of the last message of the turns that another process has added, if any.

        `last_message` is the last that cauce has seen. The agent may have written there, so no
        link in `config_dir`, or above it, is followed.
        """
        if not (last_message and _UUID.fullmatch(session_id)):
            return ""
        key = config_dir, session_id
        if not self._found.get(key):
            self._found = {key: list(config_dir.glob(f"projects/*/{session_id}.jsonl"))}
        for path in self._found[key]:
            with suppress(OSError), nofollow.open_file(path) as file:
                if added := _last_of_turns(_lines_after(file, last_message)):
                    return added
        return ""


def _lines_after(file: BinaryIO, message_id: str) -> bytes:
    for size in (_TAIL_BYTES, _LONG_TAIL_BYTES):
        tail = _tail(file, size)
        if (later := _after(tail, message_id)) is not None:
            return later
    # Either much was added, or the CLI has yet to write that message.
    return tail if file.seek(0, os.SEEK_END) > _LONG_TAIL_BYTES else b""


def _after(lines: bytes, message_id: str) -> bytes | None:
    """The lines that follow a message. None if it is not among them."""
    _, found, rest = lines.rpartition(f'"uuid":"{message_id}"'.encode())
    return rest.partition(b"\n")[2] if found else None


def _last_of_turns(lines: bytes) -> str:
    """The id of the last line that is part of a turn, if any is."""
    messages = list(filter(transcript_lines.is_part_of_turn, _decoded(lines)))
    return wire.text(messages[-1], "uuid") if messages else ""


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
