"""From a channel's `type` to its settings, which know how to build the channel."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, cast

from cauce.config.conform import conform, nearest, plain_key
from cauce.core.channel import Channel
from cauce.core.errors import ConfigError
from cauce.core.settings import ChannelSettings

BUILT_IN = {
    "matrix": "cauce.channels.matrix.settings:MatrixSettings",
    "telegram": "cauce.channels.telegram.settings:TelegramSettings",
    "discord": "cauce.channels.discord.settings:DiscordSettings",
    "slack": "cauce.channels.slack.settings:SlackSettings",
    "web": "cauce.channels.web.settings:WebSettings",
}


class _Buildable(Protocol):
    def build(self, state_dir: Path) -> Channel: ...


def settings_type_of(kind: str) -> type[ChannelSettings]:
    """A built-in kind, or one of the `cauce.channels` entry point."""
    known = BUILT_IN
    if kind not in known:
        from importlib.metadata import entry_points

        known = {
            plain_key(each.name): each.value for each in entry_points(group="cauce.channels")
        } | known
    if kind not in known:
        problem = f"`{kind}` is not a kind of channel." if kind else "this key is missing."
        raise ConfigError(f"{problem} {nearest(kind, known)}", ("type",))
    try:
        return cast(type[ChannelSettings], pkgutil.resolve_name(known[kind]))
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"the channel `{kind}` cannot be loaded: {error}", ("type",)) from None


def read_channel(entry: Mapping[str, Any], base: Path) -> ChannelSettings:
    kind = next((plain_key(value) for key, value in entry.items() if plain_key(key) == "type"), "")
    others = {key: value for key, value in entry.items() if plain_key(key) != "type"}
    return conform({"type": kind, **others}, settings_type_of(kind), base)


def build_channel(settings: ChannelSettings, state_dir: Path) -> Channel:
    return cast(_Buildable, settings).build(state_dir)
