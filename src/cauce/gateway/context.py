"""What the rooms of one channel share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cauce.core.channel import Channel
from cauce.core.incoming import Address
from cauce.core.monitor import Monitor
from cauce.core.session import Host
from cauce.core.settings import ChannelSettings
from cauce.core.voice import Transcriber
from cauce.delivery.outbox import Outbox
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.gateway.admission import Admission
from cauce.gateway.buttons import ReceiptButtons
from cauce.gateway.conversation import Conversation
from cauce.gateway.excerpts import Redact
from cauce.gateway.failures import Failures
from cauce.gateway.speakers import Speaker, Speakers
from cauce.gateway.triggers.firings import Firings
from cauce.gateway.triggers.scheduler import Scheduler
from cauce.gateway.usage_limit import Postponed
from cauce.output.policy import OutputPolicy
from cauce.store.database import Database
from cauce.store.inbox import Job, StoredInbox


@dataclass
class ChannelContext:
    """The parts that every room of a channel uses. The channel's `Gateway` owns it."""

    agents: list[Host]
    """Those that a room may choose. The first answers until it does."""
    limited: RateLimitedChannel
    policy: OutputPolicy
    db: Database
    inbox: StoredInbox
    turn_slots: asyncio.Semaphore
    """One for each turn that may run at once."""
    buttons: ReceiptButtons
    postponed: Postponed
    admission: Admission
    firings: Firings
    failures: Failures
    scheduler: Scheduler | None
    """None on a channel that is not `durable`."""
    opened: str = ""
    """For `cauce open`: the one conversation of this channel, which belongs to another."""
    config_path: Path | None = None
    transcriber: Transcriber | None = None
    """None unless `voice` is set."""
    trigger_agents: list[Host] = field(default_factory=list)
    """Those that answer a trigger here, whether or not a room may choose them."""
    reload: Callable[[], Awaitable[str]] | None = None
    """Applies the config anew, and returns Markdown that says how it went."""
    on_activity: Callable[[str], None] = lambda room: None
    """Is told of a room that may have begun or ended a turn, or a prompt."""
    speakers: Speakers = field(default_factory=Speakers)
    connected: asyncio.Event = field(default_factory=asyncio.Event)
    tidying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while the folders that races have left are removed."""
    closing: bool = False
    """The service is shutting down, so no more turns are started."""

    @property
    def channel(self) -> Channel:
        return self.limited.channel

    @property
    def settings(self) -> ChannelSettings:
        return self.channel.settings

    @property
    def monitor(self) -> Monitor:
        return self.limited.monitor

    def agent_named(self, name: str, for_a_firing: bool = False) -> Host | None:
        agents = [*self.agents, *self.trigger_agents] if for_a_firing else self.agents
        return next((each for each in agents if each.name.casefold() == name.casefold()), None)

    def redact_for(self, conversation: Conversation) -> Redact:
        """It also masks the secrets that the conversation's tools have shown."""
        return self.policy.knowing(conversation.learnt).redact

    def reply(
        self,
        address: Address,
        agent: str,
        job: Job | None = None,
        conversation: Conversation | None = None,
        home: Address | None = None,
        is_held: bool = False,
        outbox: Outbox | None = None,
        stored: Sequence[bytes] = (),
    ) -> Reply:
        """A reply to a `job` goes through the outbox. One in a `conversation` knows its secrets.

        `home` is the address of the conversation that speaks, if that is not `address` itself.
        One with no job may have an `outbox` of its own, and what was `stored` there.
        """
        channel, home = self.channel, home or address
        policy = self.policy.at(channel.name, agent, address.room, address.thread)
        streams = True
        if conversation:
            policy = policy.knowing(conversation.learnt)
            streams = conversation.agent.streams(conversation.model)
        is_stored_answer = job is not None and job.pages is not None
        speaker: Speaker | None = home if conversation or is_stored_answer else None
        if job and job.message.is_announcement:
            speaker = "announcement"
        if job:
            outbox, stored = partial(self._save_slot, job), job.slots
        return Reply(
            self.limited,
            policy,
            address,
            outbox if channel.durable else None,
            stored,
            streams,
            on_receipt=partial(self.buttons.add, address),
            on_written=partial(self._note_written, home, address),
            is_held=is_held or bool(job and job.message.firing),
            trigger=home.trigger,
            speaking=partial(self.speakers.speaking, speaker, address) if speaker else nullcontext,
        )

    async def _note_written(self, home: Address, place: Address, new_id: str | None) -> None:
        if new_id and home.firing:
            await self.firings.stored.add_message(home.firing, place.room, new_id)

    async def _save_slot(self, job: Job, place: int, slot: bytes | None) -> None:
        """The job keeps a copy, from which a reply that broke off is taken up."""
        if slot is None:
            del job.slots[place:]
        else:
            job.slots[place : place + 1] = [slot]
        await self.inbox.save_slot(job, place, slot)
