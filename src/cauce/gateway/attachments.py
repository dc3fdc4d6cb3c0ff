"""The files of a message: a picture is shown, speech is transcribed, and the rest is saved."""

import asyncio
import re
import secrets
from functools import partial
from pathlib import PurePosixPath

from cauce.core.channel import MAX_FILE_BYTES
from cauce.core.errors import ChannelError
from cauce.core.incoming import Attachment
from cauce.core.messages import ImagePart
from cauce.core.session import File
from cauce.core.voice import TranscriptionError
from cauce.gateway.context import ChannelContext
from cauce.output.fences import code_span, literal

MAX_FILES = 10
VOICE_IS_OFF = (
    "Voice notes are off. To turn them on, install cauce with the extra `voice`, "
    "put `voice: true` in its config, and send `/reload`."
)
_TOO_MANY = f"⚠ A message may bring {MAX_FILES} files. The rest were left out."
_TRIES = 3
_AUDIO_SUFFIXES = (".ogg", ".oga", ".opus", ".m4a", ".webm", ".mp3", ".wav")
_PICTURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


class Attachments:
    """Fetches the files of one message, and keeps what becomes of them. Its reader owns it."""

    def __init__(self, context: ChannelContext, room: str) -> None:
        self.images: list[ImagePart] = []
        self.files: list[File] = []
        self.notices: list[str] = []
        """What the room must be told."""
        self.has_transcript = False
        self._context = context
        self._room = room
        self._downloads = 0

    @property
    def is_full(self) -> bool:
        return self._downloads >= MAX_FILES

    async def download(self, attachment: Attachment) -> bytes | None:
        """None if it is left out, which the room is told."""
        if self.is_full:
            self._tell(_TOO_MANY)
            return None
        self._downloads += 1
        try:
            return await self._fetch(attachment)
        except ChannelError as error:
            self._tell(f"⚠ {code_span(safe_name(attachment.name))} was left out: {error}.")
            return None

    async def show(self, attachment: Attachment, data: bytes) -> bool:
        """Add it to the `images`. False if it is no picture that a model can be shown."""
        if not _PICTURE.match(data):
            return False
        from cauce.images import UnusableImage, fit_image  # Pillow would slow every start.

        try:
            self.images.append(await asyncio.to_thread(fit_image, data))
        except UnusableImage as error:
            name = code_span(safe_name(attachment.name))
            self._tell(f"⚠ {name} cannot be shown to the model, because {error}.")
            return False
        return True

    def save(self, name: str, data: bytes) -> str:
        """Returns the path at which the turn will find it."""
        path = f"attachments/{secrets.token_hex(3)}-{safe_name(name)}"
        self.files.append(File(path, data))
        return path

    async def transcribe(self, audio: bytes) -> str:
        """The room is shown the words, or told why there are none."""
        transcriber, redact = self._context.transcriber, self._context.policy.redact
        if transcriber is None:
            self._tell(f"⚠ {VOICE_IS_OFF}")
            return ""
        try:
            words = " ".join((await transcriber.transcribe(audio)).split())
        except TranscriptionError as error:
            why = literal(redact(str(error)).rstrip("."))
            self._tell(f"⚠ The voice note was not transcribed: {why}.")
            return ""
        if words:
            self.has_transcript = True
            self._tell(f"🎤 “{literal(redact(words))}”")
        else:
            self._tell("⚠ No speech was heard in that.")
        return words

    def _tell(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    async def _fetch(self, attachment: Attachment) -> bytes:
        if attachment.size > MAX_FILE_BYTES:
            raise ChannelError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        limited = self._context.limited
        download = partial(limited.channel.download, attachment)
        return await limited.retry(self._room, download, max_failures=_TRIES)


def may_be_speech(attachment: Attachment) -> bool:
    if attachment.voice or attachment.media_type.lower().startswith("audio/"):
        return True
    return not attachment.media_type and attachment.name.lower().endswith(_AUDIO_SUFFIXES)


def safe_name(name: str) -> str:
    path = PurePosixPath(re.sub(r"[^\w./-]+", "_", name.replace("\\", "/")))
    return (path.stem.lstrip(".-")[:50] or "file") + path.suffix[:10]
