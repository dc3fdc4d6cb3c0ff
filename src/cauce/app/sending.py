"""What the service does for `cauce send`: post a line or a file, or start a turn."""

import asyncio
import time
import uuid

from cauce.app.send_socket import SendRequest
from cauce.config.targets import Target
from cauce.core.errors import CauceError, ConfigError
from cauce.core.events import FileSent
from cauce.core.incoming import Address, Firing
from cauce.gateway.gateway import Gateway
from cauce.gateway.triggers.firings import MAX_UNANSWERED
from cauce.gateway.triggers.submissions import Trigger, submitted
from cauce.waiting import is_set_within

ORIGIN = "cauce send"
WAIT_SECS = 30.0
"""How long the script is kept waiting for the platform."""
MAX_UNDELIVERED = 200
_REPEATED = "This key has been sent before, so nothing was done."
_STORED = "The text is stored, and will be posted once the platform takes it."


async def carry_out(request: SendRequest, target: Target, gateway: Gateway) -> str:
    """Returns a note for the script, if there is anything to say."""
    limit = gateway.channel.settings.max_message_chars
    if len(request.text) > limit:
        raise ConfigError(f"the text is over {limit:,} characters. Send it with `--file`.")
    key = request.key or uuid.uuid4().hex
    if request.ask:
        return await _start_turn(request, target, gateway, key)
    if request.file is None:
        return await _post_text(request.text, target.address, gateway, key)
    return await _post_file(request, target, gateway, key)


async def _start_turn(request: SendRequest, target: Target, gateway: Gateway, key: str) -> str:
    if gateway.context.agent_named(target.agent, for_a_firing=True) is None:
        raise ConfigError(
            f"{target.agent} does not answer there. Add it to the channel's `agents`."
        )
    data = (request.file or b"").decode("utf-8-sig", errors="replace")
    if "\0" in data:
        raise ConfigError("with `--ask`, the file must be UTF-8 text.")
    if await gateway.firings.stored.unanswered(ORIGIN) >= MAX_UNANSWERED:
        raise CauceError(f"{MAX_UNANSWERED} turns are still to be answered. Try again later.")
    trigger = Trigger(ORIGIN, request.text, target.address, target.agent)
    firing = Firing(heading="📨 **cauce send**", fired_at=time.time(), data=data)
    return "" if await gateway.firings.fire(trigger, f"ask:{key}", firing) else _REPEATED


async def _post_text(text: str, address: Address, gateway: Gateway, key: str) -> str:
    if gateway.announcer.waiting >= MAX_UNDELIVERED:
        raise CauceError(f"{MAX_UNDELIVERED} messages wait for the platform. Try again later.")
    message = submitted(address, text, ORIGIN, f"text:{key}")
    if not await gateway.announce(message):
        return _REPEATED
    if (delivery := gateway.announcer.delivery_of(message)) is None:
        return _STORED
    await asyncio.wait([delivery], timeout=WAIT_SECS)
    if not delivery.done() or delivery.cancelled():
        return _STORED
    if failure := delivery.result():
        raise CauceError(failure)
    return ""


async def _post_file(request: SendRequest, target: Target, gateway: Gateway, key: str) -> str:
    """A file is not stored, so the script hears of any failure. Its key is, once it has arrived."""
    context = gateway.context
    sent_mark = submitted(target.address, "", ORIGIN, f"file:{key}")
    if await context.inbox.has(sent_mark):
        return _REPEATED
    if not await is_set_within(context.connected, WAIT_SECS):
        raise CauceError(f"{gateway.channel.name} is not connected, so nothing was sent.")
    if request.text:
        await _post_text(request.text, target.address, gateway, key)
    reply = context.reply(target.address, target.agent)
    sent = await reply.send_file(FileSent(request.file_name, request.file or b""))
    if not sent.arrived:
        raise CauceError(sent.warning)
    await context.inbox.add(sent_mark, done=True)
    await reply.seal()
    await reply.deliver()  # The room is told if the file was altered.
    return sent.warning
