"""From a channel's `type` to its settings, and from those to the channel.

A channel's own module is imported only when one is built, since its library is slow to load.
"""

import pkgutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from cauce.config.conform import conform, nearest, plain_key
from cauce.core.channel import Channel
from cauce.core.environment import Environment
from cauce.core.errors import ConfigError, missing_extra
from cauce.core.settings import ChannelSettings


class _BuiltIn(NamedTuple):
    """A channel that comes with cauce. Its classes are in the folder named after its `type`."""

    settings_class: str
    channel_class: str
    libraries: tuple[str, ...] = ()
    """What the extra of that name installs."""


BUILT_IN = {
    "matrix": _BuiltIn("MatrixSettings", "Matrix", ("nio", "vodozemac")),
    "telegram": _BuiltIn("TelegramSettings", "Telegram"),
    "discord": _BuiltIn("DiscordSettings", "Discord", ("discord",)),
    "slack": _BuiltIn("SlackSettings", "Slack", ("slack_sdk",)),
    "web": _BuiltIn("WebSettings", "Web"),
}


class _PluginSettings(Protocol):
    """The settings of another package's channel, which build it themselves."""

    def build(self, state_dir: Path) -> Channel: ...


def settings_type_of(kind: str) -> type[ChannelSettings]:
    """A built-in kind, or one of the `cauce.channels` entry point."""
    known = {
        name: f"cauce.channels.{name}.settings:{each.settings_class}"
        for name, each in BUILT_IN.items()
    }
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


def build_channel(settings: ChannelSettings, state_dir: Path, environ: Environment) -> Channel:
    kind = settings.type
    if kind not in BUILT_IN:
        return cast(_PluginSettings, settings).build(state_dir)
    built_in = BUILT_IN[kind]
    if not all(map(find_spec, built_in.libraries)):
        raise missing_extra(kind, built_in.channel_class)
    channel_class = pkgutil.resolve_name(f"cauce.channels.{kind}.channel:{built_in.channel_class}")
    return cast(Channel, channel_class(settings, state_dir, environ))
