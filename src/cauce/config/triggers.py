"""The keys of `triggers` and `webhooks`."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta, field

from cauce.core.errors import ConfigError, KeyPath
from cauce.core.settings import Duration, EnvName, Port, Settings, doc
from cauce.timing import LONGEST_SECS, Timing, zone_named

_NAME = r"(?!\d+$)[A-Za-z0-9_-]{1,64}"
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}

Cron = Annotated[str, Meta(extra={"form": "cron"})]
Zone = Annotated[str, Meta(extra={"form": "zone"})]


class TargetSettings(Settings, frozen=True, kw_only=True):
    """A trigger's `to` section: where its turns are answered, and by whom."""

    channel: Annotated[str, doc("A channel's `type`, or its `id`.")]
    room: Annotated[str, doc("As `/status` shows it there.")]
    thread: Annotated[str, doc("Likewise. Default: none.")] = ""
    agent: Annotated[str, doc("Any of `agents`. Default: the channel's `agent`.")] = ""


class WebhookSettings(Settings, frozen=True, kw_only=True):
    """A trigger's `webhook` section."""

    secret_env: Annotated[EnvName, doc("The variable that holds the secret of a delivery.")]


class TriggerSettings(Settings, frozen=True, kw_only=True):
    """An entry of `triggers`: a schedule or a webhook, and the turn that it starts."""

    name: Annotated[str, doc("What the room, `/schedule` and `/hooks/NAME` call it.")]
    prompt: Annotated[str, doc("What the agent is asked.")]
    to: Annotated[TargetSettings, doc("Where it answers.")]
    cron: Annotated[Cron | None, doc('When it fires, as in `"0 8 * * 1-5"`.')] = None
    timezone: Annotated[Zone | None, doc("Such as `Europe/Madrid`. Default: the machine's.")] = None
    every: Annotated[Duration | None, doc("Or an interval, of one second or more.")] = None
    webhook: Annotated[WebhookSettings | None, doc("Or on `POST /hooks/NAME`.")] = None
    when: Annotated[
        dict[str, Any], doc("For a webhook: fields of the payload, each with the values that pass.")
    ] = field(default_factory=dict)

    @property
    def timing(self) -> Timing:
        return Timing(cron=self.cron or "", every=self.every or 0.0, timezone=self.timezone or "")

    @property
    def conditions(self) -> dict[str, set[str]]:
        """`when`, by the dotted path of each field. The values are in lower case."""
        found: dict[str, set[str]] = {}
        for path, values in _conditions(self.when, ("when",)):
            if path in found:
                raise ConfigError(
                    f"`{path}` is given twice. List its values in one place.", ("when",)
                )
            found[path] = values
        return found

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise ConfigError("use letters, digits, `-` and `_`, and not digits alone.", ("name",))
        if not self.prompt.strip():
            raise ConfigError("the prompt is empty. Write what the agent is to do.", ("prompt",))
        if sum(each is not None for each in (self.cron, self.every, self.webhook)) != 1:
            raise ConfigError("give exactly one of `cron`, `every` and `webhook`.")
        if self.cron and not self.timezone:
            zone_named("")  # Raises if the machine's own is unknown.
        if self.every and not 1 <= self.every <= LONGEST_SECS:
            raise ConfigError("use an interval between one second and ten years.", ("every",))
        if self.conditions and not self.webhook:
            raise ConfigError(
                "this filters a webhook's payload. For a time, use `cron` or `every`.", ("when",)
            )


class WebhooksSettings(Settings, frozen=True, kw_only=True):
    """The `webhooks` section: where deliveries are taken."""

    port: Annotated[Port, doc("For `POST /hooks/NAME`.")] = 8766
    host: Annotated[str, doc("It speaks plain HTTP, so put a TLS proxy in front.")] = "127.0.0.1"


def _conditions(fields: Mapping[str, Any], path: KeyPath) -> Iterator[tuple[str, set[str]]]:
    """A field may be written with dots, or nested as it is in the payload."""
    for key, wanted in fields.items():
        here = (*path, key)
        if isinstance(wanted, Mapping) and wanted:
            yield from _conditions(wanted, here)
            continue
        if isinstance(wanted, str) and "," in wanted:
            raise ConfigError("put several values, or one that has a comma, in [brackets].", here)
        values = wanted if isinstance(wanted, list) else [wanted]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise ConfigError("expected a value, or a list of values.", here)
        words = {str(each).strip().casefold() for each in values}
        words |= {_SWITCHES[word] for word in words if word in _SWITCHES}
        yield ".".join(map(str, here[1:])), words
