"""The schedules and the background tasks of all channels, as the status view lists them."""

import math
from collections.abc import Sequence
from contextlib import suppress

from cauce.core.errors import StoreError
from cauce.core.incoming import Address
from cauce.core.state import LEARNT
from cauce.core.wire import Json
from cauce.gateway.gateway import Gateway
from cauce.output.learnt import Learnt
from cauce.output.policy import OutputPolicy
from cauce.output.wording import one_line
from cauce.store.conversations import Conversations
from cauce.store.schedules import Schedule, StoredSchedules

_SHOWN_CHARS = 120


async def schedules(gateways: Sequence[Gateway], policy: OutputPolicy) -> list[Json]:
    """The soonest first, and the paused ones last.

    They are read from the store, since a `Scheduler` may have to write before it lists them.
    """
    listed = []
    with suppress(StoreError):  # It is among the problems.
        for gateway in gateways:
            for schedule in await StoredSchedules(gateway.context.db, gateway.channel.name).all():
                listed.append(await _entry_of(schedule, gateway, policy))
    return sorted(listed, key=lambda each: each["due"] or math.inf)


def tasks(gateways: Sequence[Gateway], policy: OutputPolicy) -> list[Json]:
    """Those that are running, the oldest first."""
    listed: list[Json] = []
    for gateway in gateways:
        for room in gateway.rooms:
            if (conversation := room.current.loaded) is None:
                continue
            for task in conversation.session.background.running:
                entry = {
                    "number": task.number,
                    "kind": task.kind,
                    "title": _opening(task.title, policy.knowing(conversation.learnt)),
                    "started": task.started,
                    "channel": gateway.channel.name,
                    "room": room.address.room,
                }
                listed.append(entry)
    return sorted(listed, key=lambda each: each["started"])


async def _entry_of(schedule: Schedule, gateway: Gateway, policy: OutputPolicy) -> Json:
    spec, channel = schedule.spec, gateway.channel.name
    if spec.added_by:  # It was written in a conversation there, perhaps by the model.
        policy = policy.knowing(await _learnt_at(gateway, spec.address))
    return {
        "name": policy.redact(schedule.name),
        "channel": channel,
        "room": spec.address.room,
        "agent": policy.redact(spec.agent),
        "prompt": _opening(spec.prompt, policy),
        "timing": str(spec.timing),
        "due": schedule.due,
    }


async def _learnt_at(gateway: Gateway, address: Address) -> Learnt:
    """The secrets of all conversations there. Of too many, those of the latest are kept."""
    store, learnt = Conversations(gateway.context.db), Learnt()
    for listed in reversed(await store.listing(gateway.channel.name, address)):
        learnt.add(LEARNT.read(await store.state(listed.id)))
    return learnt


def _opening(text: str, policy: OutputPolicy) -> str:
    return one_line(policy.redact(text), _SHOWN_CHARS)
