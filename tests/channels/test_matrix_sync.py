"""What a homeserver can give that must not keep the bot from hearing the next message."""

import pytest
from aiohttp import web

from cauce.channels.matrix import reading
from tests.support.platforms.choice import on
from tests.support.synapse import ENCRYPTED

pytestmark = on("matrix")

MEGOLM = {"algorithm": "m.megolm.v1.aes-sha2", "session_id": "a", "ciphertext": "b"}


@pytest.fixture(autouse=True)
def answers(model, monkeypatch):
    monkeypatch.setattr("cauce.gateway.gateway.FIRST_RETRY_SECS", 0.01)
    model.otherwise = lambda seen: ["Still here."]


async def still_answers(platform):
    await platform.say("hello")
    await platform.shows("Still here.")


async def test_malformed_ciphertext_in_a_room_or_to_the_device_is_passed_over(platform, caplog):
    stranger, bot = platform.people["stranger"], platform.agent
    async with platform.serve():
        found = await stranger.call("POST", "/keys/query", {"device_keys": {bot.id: []}})
        key = found["device_keys"][bot.id][bot.device]["keys"][f"curve25519:{bot.device}"]
        olm = {"algorithm": "m.olm.v1.curve25519-aes-sha2", "sender_key": key}
        olm["ciphertext"] = {key: {"type": 0, "body": "not base64"}}
        to_the_bot = {"messages": {bot.id: {"*": olm}}}
        await stranger.call("PUT", "/sendToDevice/m.room.encrypted/1", to_the_bot)
        megolm = MEGOLM | {"sender_key": "", "device_id": "A"}
        await stranger.put(platform.rooms["group"], megolm, "m.room.encrypted")
        await still_answers(platform)
    assert f"ignored a malformed key from '{stranger.id}'" in caplog.text


async def test_an_event_that_meets_a_bug_is_passed_over(platform, monkeypatch, caplog):
    read = reading.read

    def read_or_fail(event):
        if event.content.get("body") == "odd":
            raise KeyError("a bug")
        return read(event)

    monkeypatch.setattr(reading, "read", read_or_fail)
    async with platform.serve():
        await platform.say("odd")
        await still_answers(platform)
    assert "could not be read, and is skipped" in caplog.text


async def test_a_members_device_with_a_malformed_key_is_left_out(platform):
    me, bot = platform.me, platform.agent
    names = [f"{kind}:{me.device}" for kind in ("ed25519", "curve25519")]
    device = {
        "user_id": me.id,
        "device_id": me.device,
        "algorithms": [],
        "keys": dict.fromkeys(names, "not base64"),
        "signatures": {me.id: {names[0]: "not base64"}},
    }
    await me.call("POST", "/keys/upload", {"device_keys": device})
    async with platform.serve():
        room = await me.room_with(bot, initial_state=[ENCRYPTED])
        await me.await_member(room, bot)
        await still_answers(platform)


async def test_one_time_keys_are_made_again_after_the_last_was_taken(platform):
    async def claim():
        wanted = {"one_time_keys": {bot.id: {bot.device: "signed_curve25519"}}}
        return (await platform.me.call("POST", "/keys/claim", wanted))["one_time_keys"].get(bot.id)

    bot = platform.agent
    async with platform.serve():
        pass
    while await claim():
        pass
    async with platform.serve():
        assert await claim()


async def test_a_false_invitation_beside_a_strangers_real_one_does_not_count(platform, caplog):
    def invitation(sender):
        member = {"type": "m.room.member", "content": {"membership": "invite"}}
        return member | {"state_key": platform.agent.id, "sender": sender}

    state = {"events": [invitation(platform.me.id), invitation(platform.stranger_id)]}
    sync = {"next_batch": "s0", "rooms": {"invite": {"!theirs:b": {"invite_state": state}}}}
    platform.intercept = lambda r: web.json_response(sync) if "/sync" in r.path else None
    async with platform.serve():
        assert f"ignored an invitation from '{platform.stranger_id}'" in caplog.text
    assert not any("/join/" in path for path in platform.paths)


async def test_a_room_that_cannot_be_joined_is_given_up(platform, caplog):
    def bad_gateway(request):
        if "/join/" in request.path:
            return web.json_response({"errcode": "M_UNKNOWN"}, status=502)
        return None

    platform.intercept = bad_gateway
    async with platform.serve():
        await platform.me.room_with(platform.agent)
        await still_answers(platform)
    assert "HTTP 502. Invite the bot anew." in caplog.text
