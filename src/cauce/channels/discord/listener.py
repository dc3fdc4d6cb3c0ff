"""Messages and their changes, in order, and interactions. Discord replays nothing to a new
session, so what was missed is read from the channels' histories."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import discord
from discord.http import Route

from cauce.channels.discord import content
from cauce.channels.discord.changes import Changes
from cauce.channels.discord.connection import Connection
from cauce.channels.discord.history import last_messages, unless_refused
from cauce.channels.discord.reader import Reader
from cauce.channels.unreadable import skipped_if_unreadable
from cauce.core.channel import Inbox, Press
from cauce.core.errors import ChannelError, first_cause
from cauce.core.incoming import Address, Incoming
from cauce.core.settings import ChannelSettings
from cauce.core.wire import Json
from cauce.tasks import Tasks

log = logging.getLogger(__name__)

MAX_MISSED = 500
"""In each channel."""
_MAX_WAITING = 10_000
_EPHEMERAL = 1 << 6
_WITH_A_MESSAGE, _SILENTLY = 4, 6
"""Two ways to acknowledge an interaction."""
_TEXT_OPTION = 3


class Listener:
    """Feeds the inbox from Discord. The channel owns it, and keeps it across reconnections."""

    def __init__(
        self,
        connection: Connection,
        reader: Reader,
        inbox: Inbox,
        settings: Callable[[], ChannelSettings],
    ) -> None:
        self._connection = connection
        self._client = client = connection.client
        self._reader = reader
        self._inbox = inbox
        self._settings = settings
        self._changes = changes = Changes(connection, reader, inbox, settings().backlog_max_age)
        self._handlers = Tasks()
        self._sessions: list[float] = []
        self._private: dict[int, discord.DMChannel] = {}
        self._servers_known = asyncio.Event()
        self._waiting: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        """The call that handles each event, in Discord's order."""
        connection.before("READY", self._on_session)
        connection.divert("MESSAGE_CREATE", partial(self._queue, self._created))
        connection.divert("MESSAGE_UPDATE", partial(self._queue, changes.updated))
        connection.divert("MESSAGE_DELETE", partial(self._queue, changes.deleted))
        connection.divert("MESSAGE_DELETE_BULK", partial(self._queue, changes.deleted))
        for event in ("CHANNEL_DELETE", "THREAD_DELETE"):
            connection.before(event, partial(self._queue, changes.channel_deleted))
        for handler in (self.on_ready, self.on_interaction, self.on_raw_typing):
            client.event(handler)

    async def run(self) -> None:
        await self._connection.log_in()
        if await self._inbox.recall("since") is None:
            now = self._connection.now()
            log.info(
                "Discord: at this first start, nothing from before %s is read", f"{now:%X} UTC"
            )
            await self._inbox.remember("since", str(discord.utils.time_snowflake(now)))
        await self._register_commands()
        await self._pace_sessions()
        self._waiting = asyncio.Queue(_MAX_WAITING)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._connection.listen())
                tasks.create_task(self._take_in_order())
        except ExceptionGroup as failure:
            raise first_cause(failure) from None

    async def close(self) -> None:
        await self._handlers.close()

    async def on_ready(self) -> None:
        self._servers_known.set()

    async def on_raw_typing(self, event: discord.RawTypingEvent) -> None:
        self._inbox.stirring(Address(str(event.channel_id)), str(event.user_id))

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """Discord wants an answer within 3 s, so that comes first."""
        self._handlers.adopt_current()
        if interaction.message:
            await self._take_press(interaction, str(interaction.message.id))
        else:
            await self._take_slash_command(interaction)

    async def _take_press(self, interaction: discord.Interaction, message_id: str) -> None:
        await self._acknowledge(interaction, {"type": _SILENTLY})
        data: Any = interaction.data or {}
        room, user, key = str(interaction.channel_id), interaction.user, data.get("custom_id", "")
        await self._inbox.press(Press(room, str(user.id), message_id, key, user.display_name))

    async def _take_slash_command(self, interaction: discord.Interaction) -> None:
        data: Any = interaction.data or {}
        name, user = f"/{data.get('name')}", interaction.user
        said = name if self._inbox.admits(str(user.id)) else "This bot does not answer you."
        echo = {"content": said, "flags": _EPHEMERAL, "allowed_mentions": {"parse": []}}
        await self._acknowledge(interaction, {"type": _WITH_A_MESSAGE, "data": echo})
        text = " ".join([name, *(str(option.get("value")) for option in data.get("options", []))])
        await self._inbox.receive(
            Incoming(
                id=str(interaction.id),
                address=Address(str(interaction.channel_id)),
                sender=str(user.id),
                text=text,
                sender_name=user.display_name,
                sent_at=interaction.created_at.timestamp(),
                private=isinstance(interaction.channel, discord.DMChannel),
            )
        )

    async def _acknowledge(self, interaction: discord.Interaction, answer: Json) -> None:
        callback = Route(
            "POST",
            "/interactions/{webhook_id}/{webhook_token}/callback",
            webhook_id=interaction.id,
            webhook_token=interaction.token,
        )
        with suppress(ChannelError):
            await self._connection.request(callback, json=answer)

    async def _pace_sessions(self) -> None:
        """Discord resets a token that opens 1,000 sessions in a day."""
        now = asyncio.get_running_loop().time()
        self._sessions = [at for at in self._sessions if at > now - 3600]
        await asyncio.sleep(min(2 ** len(self._sessions) - 1, 120))
        self._sessions.append(now)

    def _on_session(self, ready: Json) -> None:
        """What was missed goes before anything that the new session brings."""
        self._servers_known.clear()
        self._queue(self._catch_up)

    def _queue(self, handle: Callable[..., Awaitable[None]], *event: Json) -> None:
        try:
            self._waiting.put_nowait(partial(handle, *event))
        except asyncio.QueueFull:
            log.warning("Discord: an event is dropped, as %d are waiting", _MAX_WAITING)

    async def _take_in_order(self) -> None:
        while True:
            handle = await self._waiting.get()
            await handle()

    async def _catch_up(self) -> None:
        await self._servers_known.wait()
        await self._changes.catch_up()
        since = int(await self._inbox.recall("since") or 0)
        for person in set(map(int, self._settings().allow_from)) - self._private.keys():
            if private := await unless_refused(partial(self._open_private, person)):
                self._private[person] = private
        for private in self._private.values():
            for message in await self._missed(str(private.id), since):
                await self._take(message)
        for guild in self._client.guilds:
            places: list[Any] = [*guild.text_channels, *guild.voice_channels, *guild.stage_channels]
            for place in (*places, *guild.threads):
                if (place.last_message_id or 0) > since:
                    for message in await self._missed(str(place.id), since):
                        await self._take(message | {"guild_id": str(guild.id)})
        self._inbox.ready()

    async def _open_private(self, person: int) -> discord.DMChannel:
        return await self._connection.call(self._client.create_dm(discord.Object(person)))

    async def _missed(self, room: str, since: int) -> list[Json]:
        read = partial(last_messages, self._connection, room, MAX_MISSED + 1, after=since)
        missed = await unless_refused(read) or []
        if len(missed) > MAX_MISSED:
            log.warning(
                "Discord: of the messages missed in channel %s, all but the last %d are dropped",
                room,
                MAX_MISSED,
            )
        return missed[-MAX_MISSED:]

    async def _created(self, message: Json) -> None:
        await self._take(message)
        if self._inbox.admits(content.author_id(message)):
            await self._inbox.remember("since", message["id"])

    async def _take(self, message: Json) -> None:
        admitted = self._inbox.admits(content.author_id(message))
        with skipped_if_unreadable("Discord"):
            if incoming := await self._reader.incoming(message, admitted):
                if admitted:
                    await self._changes.watch(message)
                await self._inbox.receive(incoming)

    async def _register_commands(self) -> None:
        commands = []
        for entry in self._inbox.commands:
            options = []
            if entry.argument:
                options.append(
                    {"type": _TEXT_OPTION, "name": "value", "description": entry.argument}
                )
            commands.append({"name": entry.name, "description": entry.help, "options": options})
        route = Route("PUT", "/applications/{id}/commands", id=self._client.application_id)
        try:
            await self._connection.request(route, json=commands)
        except ChannelError as error:
            log.warning("the slash commands are not registered, but `!` works: %s", error)
