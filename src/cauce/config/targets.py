"""From a channel, a room and an agent as they are written, to those that they name."""

from collections.abc import Sequence
from typing import NamedTuple

from cauce.config.conform import nearest
from cauce.core.errors import ConfigError
from cauce.core.incoming import Address
from cauce.core.settings import ChannelSettings


class Target(NamedTuple):
    """Where a trigger or `cauce send` writes, and the agent that answers there."""

    channel: ChannelSettings
    address: Address
    agent: str


def channel_named(written: str, channels: Sequence[ChannelSettings]) -> ChannelSettings:
    """By its `id`, or else by its type."""
    wanted = written.strip().casefold()
    found = [each for each in channels if wanted and each.id.strip().casefold() == wanted]
    found = found or [each for each in channels if each.type == wanted]
    if len(found) > 1:
        raise ConfigError(
            f"`{written}` fits {len(found)} channels. Give each an `id` of its own, and use that.",
            ("channel",),
        )
    if not found:
        known = {each.id or each.type for each in channels}
        remedy = nearest(written, known) if known else "Add one to `channels`."
        raise ConfigError(f"there is no channel `{written}`. {remedy}", ("channel",))
    return found[0]
