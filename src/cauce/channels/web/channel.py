"""The web channel's verbs. A message is a row in the store, and open pages are told of it."""

import asyncio
import errno
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from msgspec.structs import replace

from cauce.channels.web import tree
from cauce.channels.web.board import Board
from cauce.channels.web.guard import Guard
from cauce.channels.web.highlighter import Highlighter
from cauce.channels.web.routes import Status, application
from cauce.channels.web.settings import OWNER, WebSettings
from cauce.core.channel import (
    Channel,
    Choice,
    Cleared,
    ClearedFile,
    Draft,
    EditedMessage,
    Inbox,
    Post,
)
from cauce.core.environment import Environment, secret
from cauce.core.errors import ChannelError, StoreError, Unreachable
from cauce.core.incoming import Address, Attachment
from cauce.core.overview import Overview
from cauce.core.processes import Launcher
from cauce.core.settings import ChannelSettings
from cauce.store.database import Database
from cauce.store.web import WebMessage, WebStore

_PORT_TRIES = 10
_PORT_PAUSE_SECS = 0.05


class Web(Channel):
    """The channel that serves the web page. Its gateway owns it."""

    remote = False
    shows_steps = True
    has_forms = True
    lists_rooms = True

    def __init__(self, settings: WebSettings, state_dir: Path, environ: Environment) -> None:
        self.settings = self._own = settings
        self.name = f"web:{settings.agent}"
        self.url = ""
        self._token = (
            secret(environ, settings.token_env, "token_env")
            if settings.token_env
            else _kept_token(state_dir)
        )

    @property
    def settings(self) -> ChannelSettings:
        return self._settings

    @settings.setter
    def settings(self, settings: ChannelSettings) -> None:
        """Whoever has the token is the one person here, whatever the config lists."""
        self._settings = replace(settings, allow_from=[OWNER], approvers=None)

    def attach(self, db: Database, status: Status, overview: Overview, launcher: Launcher) -> None:
        """Before `run`."""
        self._board = Board(WebStore(db, self.name), overview)
        self._status = status
        self._launcher = launcher

    async def run(self, inbox: Inbox) -> None:
        own = self._own
        names = list(own.public_hosts)
        if any(map(str.isalpha, own.host)):
            names.append(own.host)
        guard = Guard(self._token, names)
        highlighter = Highlighter(self._launcher)
        app = application(self._board, inbox, guard, self._status, highlighter)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await _listen(runner, own)
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(own.host, own.host)
            if ":" in host:
                host = f"[{host}]"
            self.url = f"http://{host}:{runner.addresses[0][1]}"
            token = f"${own.token_env}" if own.token_env else self._token
            print(f"Open {self.url}/?token={token}", file=sys.stderr, flush=True)
            inbox.ready()
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()
            await highlighter.close()

    def fits(self, address: Address, text: Cleared) -> bool:
        return tree.fits(text)

    async def send(self, post: Post) -> str:
        return await self.ask(post, [])

    async def ask(self, post: Post, choices: list[Choice]) -> str:
        buttons: list[tuple[str, str]] = [(choice.key, choice.label) for choice in choices]
        await self._add(post.address, replace(_message(post.key, post), choices=buttons))
        return post.key

    def open_draft(self, address: Address, message_id: str | None = None) -> Draft:
        return EditedMessage(self, address, message_id)

    async def edit(self, message_id: str, post: Post) -> None:
        with _as_an_outage():
            await self._board.edit(post.address.room, _message(message_id, post))

    async def delete(self, address: Address, message_id: str) -> None:
        await self._board.delete(address.room, message_id)

    async def download(self, attachment: Attachment) -> bytes:
        if (data := await self._board.store.file(attachment.ref)) is None:
            raise ChannelError("it is no longer stored")
        return data

    async def send_file(self, address: Address, file: ClearedFile, key: str) -> None:
        try:
            await self._board.store.put_file(address.room, key, file.data)
        except StoreError as error:
            raise ChannelError(str(error).removesuffix(".")) from None
        await self._add(address, WebMessage(key, "agent", "", files=[(key, file.name)]))

    async def _add(self, address: Address, message: WebMessage) -> None:
        with _as_an_outage():
            await self._board.add(address.room, message)


@contextmanager
def _as_an_outage() -> Iterator[None]:
    """For this channel the store is the platform, so delivery tries again."""
    try:
        yield
    except StoreError as error:
        raise Unreachable(str(error)) from None


def _message(message_id: str, post: Post) -> WebMessage:
    return WebMessage(
        message_id, "agent", post.text, needs_replies=post.needs_replies, form=post.form
    )


async def _listen(runner: web.AppRunner, settings: WebSettings) -> None:
    """After a reload, another page may be just about to give the port up."""
    for tries_left in reversed(range(_PORT_TRIES)):
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
            return
        except OSError as error:
            if not (tries_left and error.errno == errno.EADDRINUSE):
                raise ChannelError(f"{error.strerror}. Choose another `port` or `host`.") from None
        await asyncio.sleep(_PORT_PAUSE_SECS)


def _kept_token(state_dir: Path) -> str:
    """It outlasts a restart, so that an open page goes on working."""
    file = state_dir / "keys" / "web-token"
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.touch(mode=0o600)
        token = file.read_text().strip()
        if not token:
            token = secrets.token_urlsafe(24)
            file.write_text(token)
    except OSError as error:
        raise StoreError(f"cannot use {file}: {error.strerror}. Set another `state_dir`.") from None
    return token
