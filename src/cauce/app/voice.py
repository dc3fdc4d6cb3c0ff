"""The transcriber that a config's `voice` key describes."""

import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Protocol

from cauce.app.change import Change
from cauce.app.uses import Uses
from cauce.config.load import Config
from cauce.config.schema import VoiceSettings
from cauce.core.errors import ConfigError
from cauce.core.processes import Launcher
from cauce.core.voice import Transcriber, TranscriptionError
from cauce.process.launcher import PlainLauncher
from cauce.tasks import Tasks

log = logging.getLogger(__name__)


class OwnedTranscriber(Transcriber, Protocol):
    """A transcriber as the one who built it sees it."""

    async def check(self) -> str:
        """What `cauce doctor` says of it. Raises `TranscriptionError` if it would not work."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class _Unavailable:
    """Stands in for a transcriber that could not be built, and gives each sender the reason."""

    error: ConfigError

    async def transcribe(self, audio: bytes) -> str:
        raise TranscriptionError(f"`voice` is not ready. {self.error}")


def open_transcriber(
    config: Config, stack: AsyncExitStack, launcher: Launcher | None = None
) -> Transcriber | None:
    """It lives until `stack` unwinds. If it cannot work, the log says why, and text still does."""
    settings = config.settings.voice_settings
    if not settings:
        return None
    try:
        transcriber = _build(settings, config, launcher or PlainLauncher())
    except ConfigError as error:
        log.error("%s", error.under("voice"))
        return _Unavailable(error)
    stack.push_async_callback(transcriber.close)
    return transcriber


class _Counted:
    """A transcriber that knows when it is in use."""

    def __init__(self, transcriber: OwnedTranscriber) -> None:
        self.uses = Uses()
        self._transcriber = transcriber

    async def transcribe(self, audio: bytes) -> str:
        with self.uses.one():
            return await self._transcriber.transcribe(audio)

    async def close_once_unused(self) -> None:
        try:
            await self.uses.none_left()
        finally:
            await self._transcriber.close()


class Voice:
    """The transcriber of a service, from one config to the next. The service owns it."""

    def __init__(self, launcher: Launcher) -> None:
        self.transcriber: Transcriber | None = None
        self._launcher = launcher
        self._made_from: tuple[VoiceSettings | None, str | None] = (None, None)
        self._closers = Tasks()

    def prepare(self, config: Config, change: Change) -> None:
        """If it cannot work at the start, the log says why, and text still does."""
        settings = config.settings.voice_settings
        key = config.environ.get(settings.api_key_env or "") if settings else None
        is_unchanged = (settings, key) == self._made_from
        if is_unchanged and not isinstance(self.transcriber, _Unavailable):
            return
        new: Transcriber | None = None
        try:
            if settings:
                new = counted = _Counted(_build(settings, config, self._launcher))
                change.undo.push_async_callback(counted.close_once_unused)
        except ConfigError as error:
            placed = ConfigError(config.at(("voice", *error.path), error.problem))
            if not (change.is_start or is_unchanged):
                raise placed from None
            change.leave_out(placed)
            new = _Unavailable(error)
        if not isinstance(new, _Unavailable):
            change.report.applied.append("voice: changed")

        def commit() -> None:
            if isinstance(self.transcriber, _Counted):
                self._closers.spawn(self.transcriber.close_once_unused())
            self.transcriber, self._made_from = new, (settings, key)

        change.on_commit(commit)

    async def close(self) -> None:
        if isinstance(self.transcriber, _Counted):
            self.transcriber.uses.stop_waiting()
            await self.transcriber.close_once_unused()
        await self._closers.close()


async def check_voice(settings: VoiceSettings, config: Config) -> str:
    with config.blame("voice"):
        transcriber = _build(settings, config, PlainLauncher())
    try:
        return await transcriber.check()
    finally:
        await transcriber.close()


def _build(settings: VoiceSettings, config: Config, launcher: Launcher) -> OwnedTranscriber:
    """Imported here, so that a config without `voice` starts no slower."""
    if settings.base_url:
        from cauce.voice.endpoint import EndpointTranscriber

        return EndpointTranscriber(settings, config.environ)
    from cauce.voice.local import LocalTranscriber

    return LocalTranscriber(settings, config.folder, config.environ, launcher)
