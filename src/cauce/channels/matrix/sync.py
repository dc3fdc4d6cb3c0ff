"""One call of `/sync`, and nio's share of its answer.

nio raises on some malformed events, and the homeserver would give the same event again at each new
try. Anyone can send one, so nio gets only what it needs: who is in each room, and keys.
"""

import json
import logging
from urllib.parse import urlencode

import nio

from cauce.channels.matrix import keys
from cauce.channels.matrix.account import Account
from cauce.channels.matrix.event import ENCRYPTED
from cauce.core import wire
from cauce.core.errors import Unreachable
from cauce.core.wire import Json

log = logging.getLogger(__name__)

POLL_SECS = 25
_FIRST_SYNC_SECS = 120
_FILTER = json.dumps(
    {
        "presence": {"not_types": ["*"]},
        "account_data": {"not_types": ["*"]},
        "room": {
            "state": {"lazy_load_members": True},
            "timeline": {"limit": 50},
            "ephemeral": {"types": ["m.typing"]},
            "account_data": {"not_types": ["*"]},
        },
    }
)
_MALFORMED = "the homeserver's answer to a sync is malformed"
_STATE_FOR_NIO = ("m.room.member", "m.room.encryption", "m.room.history_visibility")


async def with_full_state(account: Account, since: str | None) -> Json:
    """Without the full state, nio knows nothing of a quiet room and cannot send to it."""
    query = {"full_state": "true", "since": since} if since else {}
    return await _sync(account, query, _FIRST_SYNC_SECS)


async def await_news(account: Account, since: str, wait_secs: float) -> Json:
    query = {"since": since, "timeout": 1 + round(1000 * wait_secs)}
    return await _sync(account, query, POLL_SECS + 10)


def events_in(section: Json, name: str) -> list[Json]:
    return wire.tables(wire.table(section, name), "events")


async def _sync(account: Account, query: Json, seconds: float) -> Json:
    answer = await account.poll(f"/sync?{urlencode(query | {'filter': _FILTER})}", seconds)
    for envelope in events_in(answer, "to_device"):
        if envelope.get("type") == ENCRYPTED:
            _take_key(account, envelope)
    if not wire.text(answer, "next_batch"):
        raise Unreachable(_MALFORMED)
    await _update_rooms(account, answer)
    if "device_one_time_keys_count" in answer:  # nio overlooks a count of 0, and makes no more.
        counts = wire.table(answer, "device_one_time_keys_count")
        account.client.olm.uploaded_key_count = wire.number(counts, "signed_curve25519")
    await keys.keep_up(account)
    return answer


def _take_key(account: Account, envelope: Json) -> None:
    try:
        account.client.olm.handle_to_device_event(nio.ToDeviceEvent.parse_event(envelope))
    except Exception as error:
        sender = wire.text(envelope, "sender")
        log.warning("ignored a malformed key from %r (%s)", sender, type(error).__name__)


async def _update_rooms(account: Account, answer: Json) -> None:
    joined = wire.table(wire.table(answer, "rooms"), "join")
    rooms = {room_id: _state_of(room) for room_id, room in joined.items()}
    devices = wire.table(answer, "device_lists")
    has_keys = any(devices.values()) or events_in(answer, "to_device")
    if not has_keys and not any(_concerns_nio(account, *room) for room in rooms.items()):
        return  # nio checks each answer against a schema, which would hold up every message.
    share = {
        "next_batch": answer.get("next_batch"),
        "device_lists": devices,
        "rooms": {"join": rooms},
    }
    response = nio.SyncResponse.from_dict(share)
    if isinstance(response, nio.ErrorResponse):
        raise Unreachable(_MALFORMED)
    account.client.next_batch = ""  # nio skips a response that it has seen.
    await account.client.receive_response(response)


def _concerns_nio(account: Account, room_id: str, news: Json) -> bool:
    known = account.client.rooms.get(room_id)
    return bool(known is None or known.encrypted or news["summary"] or news["state"]["events"])


def _state_of(room: Json) -> Json:
    events = [*events_in(room, "state"), *events_in(room, "timeline")]
    state = [each for each in events if each.get("type") in _STATE_FOR_NIO and "state_key" in each]
    return {"summary": wire.table(room, "summary"), "state": {"events": state}}
