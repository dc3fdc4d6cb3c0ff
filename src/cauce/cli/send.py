"""`cauce send`: a script's line, file or request, handed to the running service."""

import sys
from pathlib import Path

from msgspec.structs import replace

from cauce.app import send_socket
from cauce.app.send_socket import SendRequest
from cauce.cli.setup import any_config
from cauce.cli.streams import tell
from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import ConfigError

MAX_TEXT_BYTES = 1 << 20


def read_request(request: SendRequest, file: Path | None) -> SendRequest:
    """With the text of standard input in place of `-`, and with the file."""
    try:
        for value in (request.channel, request.room, request.thread, request.agent, request.key):
            value.encode()
    except UnicodeEncodeError:
        raise ConfigError("an option's value is not UTF-8.") from None
    written = request.text.encode(errors="surrogateescape")
    if request.text == "-":
        written = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
    if len(written) > MAX_TEXT_BYTES:
        raise ConfigError("the text is over the limit of 1 MiB. Send it with `--file`.")
    text = written.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
    if not text and (request.ask or file is None):
        raise ConfigError("the text is empty. Give it as an argument, or `-` for standard input.")
    if file is None:
        return replace(request, text=text)
    name = bytes(Path(file.name)).decode(errors="replace")
    return replace(request, text=text, file_name=name, file=_read_file(file))


async def send(config_path: Path | None, request: SendRequest) -> bool:
    state_dir = any_config(config_path).state_dir
    if note := await send_socket.send(state_dir, request):
        tell(note)
    return True


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return data
