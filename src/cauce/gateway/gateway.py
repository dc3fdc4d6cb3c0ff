"""Runs one channel: keeps it connected, is its `Inbox`, and ends its rooms in good order."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cauce.core.channel import Channel, MenuEntry, Press
from cauce.core.errors import CauceError, RateLimited, StoreError, Unreachable
from cauce.core.incoming import Address, Edit, Incoming
from cauce.core.monitor import Monitor
from cauce.core.session import Host
from cauce.core.voice import Transcriber
from cauce.delivery.rate_limits import FIRST_RETRY_SECS, LONGEST_RETRY_SECS, RateLimitedChannel
from cauce.gateway import catalog, pieces
from cauce.gateway.admission import Admission
from cauce.gateway.background import news
from cauce.gateway.buttons import ReceiptButtons
from cauce.gateway.commands import MENU
from cauce.gateway.context import ChannelContext
from cauce.gateway.failures import Failures
from cauce.gateway.outage import Outage
from cauce.gateway.races.closing import tidy_up
from cauce.gateway.reception import Reception
from cauce.gateway.room import Room
from cauce.gateway.rooms import Rooms, wait_for_prompts
from cauce.gateway.triggers.announcer import Announcer
from cauce.gateway.triggers.firings import Firings
from cauce.gateway.triggers.scheduler import Scheduler
from cauce.gateway.triggers.submissions import submitted
from cauce.gateway.turn import TurnState
from cauce.gateway.usage_limit import Postponed
from cauce.output.policy import OutputPolicy
from cauce.store.channel_values import ChannelValues
from cauce.store.database import Change, Database
from cauce.store.inbox import Job, StoredInbox
from cauce.tasks import Tasks
from cauce.waiting import ends_within, is_set_within

log = logging.getLogger(__name__)

_AFTER_REFUSAL_SECS = 120.0  # Discord resets a token that logs in 1,000 times in a day.
_CLOSING_SECS = 5.0
_CONFIRMATION_SECS = 2.0
_SHUTTING_DOWN = "Interrupted, because cauce is shutting down. Say “continue” once it is back."


class Gateway:
    """A channel's `Inbox`, and the owner of its rooms. The service owns it."""

    def __init__(
        self,
        channel: Channel,
        agent: Host,
        policy: OutputPolicy,
        db: Database,
        monitor: Monitor | None = None,
        other_agents: Sequence[Host] = (),
        opened: str = "",
        config_path: Path | None = None,
        transcriber: Transcriber | None = None,
    ) -> None:
        """`/agent` may choose the `other_agents`. `opened` is the conversation of `cauce open`."""
        self.channel = channel
        self.connected = False
        self.outage: Outage | None = None
        """Why the channel is not connected, if that is known."""
        self.tried = asyncio.Event()
        """Set once the channel is ready, or its first attempt has failed."""
        settings = channel.settings
        turn_slots = asyncio.Semaphore(settings.max_concurrent_turns)
        inbox = StoredInbox(db, channel.name)
        self._values = ChannelValues(db, channel.name)
        limited, buttons = RateLimitedChannel(channel, monitor), ReceiptButtons(self._values)
        self._postponed = Postponed(inbox, lambda job: self.rooms.put(job))
        self._admission = Admission(settings)
        self.firings = Firings(db, channel.name, inbox, self._submit_now)
        self.scheduler = Scheduler(db, channel, self.firings, self._submit_now)
        self._taking_up = asyncio.Lock()
        self._is_running = False
        self._try_again = asyncio.Event()
        self.context = ChannelContext(
            [agent, *other_agents],
            limited,
            policy,
            db,
            inbox,
            turn_slots,
            buttons,
            self._postponed,
            self._admission,
            self.firings,
            Failures(db, channel.name),
            self.scheduler if channel.durable else None,
            opened,
            config_path,
            transcriber,
        )
        self.rooms = Rooms(self.context)
        self._reception = Reception(self.context, self.rooms)
        self.announcer = Announcer(self.context)

    @property
    def agent_name(self) -> str:
        return self.context.agents[0].name

    @property
    def commands(self) -> list[MenuEntry]:
        return MENU

    @property
    def running(self) -> int:
        """How many messages are being answered."""
        return sum(room.turn is not None for room in self.rooms)

    @property
    def is_failing(self) -> bool:
        """A call to the platform keeps failing, and is still being repeated."""
        return self.context.limited.failure is not None

    async def run(self) -> None:
        """Until the channel ends or this is cancelled. Leaves no room running."""
        tasks = Tasks()
        try:
            if self.channel.durable:
                async with self._taking_up:
                    await self._take_up_unfinished()
                    self._is_running = True
                tasks.spawn(self.scheduler.run())
            tasks.spawn(tidy_up(self.context))
            await self._listen()
            await self._end_background_tasks()
        finally:
            self.connected = self._is_running = False
            await tasks.close()
            await self.announcer.close()
            self._postponed.close()
            await self.rooms.close()
            await self.context.limited.close()
            await self.channel.close()

    async def drain(self, grace: float) -> None:
        """Start no more turns, and let those that run finish. New messages are only stored.

        A turn that outlasts the grace is left for the next start to run again, unless it has used
        a tool.
        """
        self.context.closing = True
        for room in self.rooms:
            room.follow_ups.note_waiting(True)
        if await self._wait_until_none(grace, _is_busy_here):
            return
        for room in filter(_has_acted, self.rooms):
            await room.stop_because(_SHUTTING_DOWN)
        await self._wait_until_none(_CLOSING_SECS, _has_acted)

    def ready(self) -> None:
        if not self.connected:
            log.info("%s: ready, answered by %s", self.channel.name, self.agent_name)
        self.connected, self.outage = True, None
        self.context.connected.set()
        self.tried.set()

    def note_reconnection(self) -> None:
        """The channel has a new token or address, so a refusal of the old one is not waited out."""
        self.connected, self.outage = False, None
        self._try_again.set()

    def admits(self, sender: str) -> bool:
        return self._admission.admits(sender)

    async def receive(self, message: Incoming) -> None:
        await self._reception.receive(message)

    async def edit(self, edit: Edit) -> None:
        if self.admits(edit.sender):  # A reload may have removed them since they wrote.
            await self._reception.revise(edit.room, edit.message_id, partial(pieces.edited, edit))

    async def delete(self, room: str, message_id: str) -> None:
        await self._reception.revise(room, message_id, pieces.deleted)

    async def submit(self, address: Address, text: str, origin: str, key: str) -> bool:
        """Queue a message that no person sent, in the conversation at `address`.

        It waits its turn, and is neither a command nor an answer. Returns false if it is refused,
        or if `origin` has submitted this `key` here before.
        """
        if not origin:
            raise ValueError("a submitted message needs an origin")
        job = await self._reception.store(submitted(address, text, origin, key))
        if job:
            self.rooms.put(job)
        return job is not None

    async def announce(self, message: Incoming) -> bool:
        """Store a `submitted` text that is only to be posted. False if it has been here before."""
        return await self._submit_now(replace(message, is_announcement=True), ())

    async def press(self, press: Press) -> bool:
        rooms = self.rooms.threads_of(press.room)
        # A press on a prompt that is open need not wait for others that are still being sent.
        if _answers_a_prompt(press, rooms):
            return True
        await wait_for_prompts(rooms, press.sender)
        if _answers_a_prompt(press, rooms):
            return True
        if not (self.admits(press.sender) or self.channel.settings.is_approver(press.sender)):
            return False
        message = await self.context.buttons.command_of(press)
        if message is None and any(map(_is_delivering, rooms)):
            # A press can overtake the platform's answer that gives the receipt its id.
            await ends_within(lambda: any(map(_is_delivering, rooms)), _CONFIRMATION_SECS)
            message = await self.context.buttons.command_of(press)
        if message:
            await self._reception.queue(await self.firings.routed(message))
        return message is not None

    def stirring(self, address: Address, sender: str) -> None:
        if self.admits(sender) and not self.context.closing:
            self.rooms.open(address).expect_message()

    async def settled(self, address: Address) -> bool:
        room = self.rooms.get(address)
        return room is not None and await room.settled()

    async def recall(self, key: str) -> str | None:
        return await self._values.recall(key)

    async def remember(self, key: str, value: str) -> None:
        await self._values.remember(key, value)

    async def _submit_now(self, message: Incoming, also: Sequence[Change]) -> bool:
        """One that comes before `run` has read the store is found there, and not queued twice."""
        async with self._taking_up:
            job = await self.context.inbox.add_now(message, also)
            if job and self._is_running:
                self._put(job)
        return job is not None

    def _put(self, job: Job) -> None:
        if job.message.is_announcement:
            self.announcer.put(job)
        else:
            self.rooms.put(job)

    async def _take_up_unfinished(self) -> None:
        """A room that is not listed here keeps its messages until its own folder is served."""
        await news.store_those_of_a_restart(self.context)
        jobs, unlisted = await self.context.inbox.unfinished(), set()
        if jobs and self.channel.lists_rooms:
            unlisted = await catalog.rooms_elsewhere(self.context)
        for job in jobs:
            is_the_rooms_own = not (job.message.home or job.message.is_announcement)
            if is_the_rooms_own and job.message.address.room in unlisted:
                continue
            if job.message.not_before and not (job.turn or job.pages):
                await self._postponed.keep(job)
            else:
                self._put(job)

    async def _end_background_tasks(self) -> None:
        """The channel has ended in good order, as when a person leaves `cauce chat`."""
        with_tasks = [room for room in self.rooms if room.follow_ups.background.in_flight]
        for room in with_tasks:
            room.follow_ups.background.stop_all("was ended with the chat")

        def has_yet_to_report(room: Room) -> bool:
            return room in with_tasks and (room.busy or room.follow_ups.background.in_flight)

        await self._wait_until_none(_CLOSING_SECS, has_yet_to_report)

    async def _listen(self) -> None:
        """Run the channel. One that is `durable` is run again after a failure."""
        pause = FIRST_RETRY_SECS
        while True:
            try:
                return await self.channel.run(self)
            except (Unreachable, RateLimited, StoreError) as error:
                self.outage = Outage.of(error)
                if not self.channel.durable:
                    raise
                is_first_failure = self.connected or pause == FIRST_RETRY_SECS
                if is_first_failure:
                    log.warning("%s: %s; trying again", self.channel.name, error)
                    pause = FIRST_RETRY_SECS
                self.connected = False
                pause = min(pause * 2, LONGEST_RETRY_SECS)
                self.tried.set()
                await asyncio.sleep(getattr(error, "retry_after", pause))
            except Exception as error:
                self.outage = Outage.of(error)
                expected = isinstance(error, CauceError)
                is_refused_at_start = expected and not self.context.connected.is_set()
                if is_refused_at_start or not self.channel.durable:
                    raise
                log.error(
                    "%s: %s; trying again later", self.channel.name, error, exc_info=not expected
                )
                self.connected = False
                self._try_again.clear()
                await is_set_within(self._try_again, _AFTER_REFUSAL_SECS)

    async def _wait_until_none(self, seconds: float, active: Callable[[Room], bool]) -> bool:
        return await ends_within(lambda: any(map(active, self.rooms)), seconds)


def _answers_a_prompt(press: Press, rooms: list[Room]) -> bool:
    """Decides the prompt that was pressed, if it waits in one of the rooms."""
    return any(room.approvals.press(press) for room in rooms if room.approvals)


def _is_delivering(room: Room) -> bool:
    return room.turn is not None and room.turn.state is TurnState.DELIVERING


def _is_busy_here(room: Room) -> bool:
    """A turn on a worker goes on without this process."""
    agent = room.current.agent
    return room.is_about_to_end or (room.busy and not agent.outlives_gateway)


def _has_acted(room: Room) -> bool:
    return _is_busy_here(room) and room.turn is not None and room.turn.acted
