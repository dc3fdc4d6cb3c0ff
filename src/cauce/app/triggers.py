"""Connects a config's triggers, and `cauce send`, to the gateways of their channels."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cauce.app import sending
from cauce.app.send_socket import SendRequest
from cauce.config.load import Config
from cauce.config.targets import Target
from cauce.config.triggers import TriggerSettings, WebhooksSettings
from cauce.core.environment import secret
from cauce.core.errors import CauceError, ConfigError
from cauce.core.session import Host
from cauce.core.settings import ChannelSettings
from cauce.gateway.gateway import Gateway
from cauce.gateway.triggers.submissions import Trigger
from cauce.store.schedules import ScheduleSpec

if TYPE_CHECKING:
    from cauce.gateway.triggers.webhooks import Webhook, WebhookServer

log = logging.getLogger(__name__)


def served_triggers(config: Config) -> list[tuple[TriggerSettings, Target]]:
    """`cauce web` serves one channel of a config, and so only that one's triggers."""
    return [
        (trigger, target)
        for trigger, target in config.triggers
        if any(_is_same(target.channel, each) for each in config.channels)
    ]


def webhook_secrets(config: Config) -> dict[str, bytes]:
    """By the trigger's name. Raises if one is not set."""
    served, secrets = [trigger for trigger, _ in served_triggers(config)], {}
    for index, trigger in enumerate(config.settings.triggers):
        if trigger.webhook and trigger in served:
            with config.blame("triggers", index, "webhook"):
                value = secret(config.environ, trigger.webhook.secret_env, "secret_env")
            secrets[trigger.name] = value.encode(errors="surrogateescape")
    return secrets


class Triggers:
    """Gives each gateway its schedules, and owns the webhooks' server. The service owns it."""

    def __init__(self, config: Config, gateways: Sequence[Gateway]) -> None:
        self._config = config
        self._gateways = gateways
        self._server: WebhookServer | None = None
        self._listening_at: WebhooksSettings | None = None

    async def prepare(self, config: Config) -> None:
        """All that can fail. After it, `apply` this config, or else the one before once more."""
        if webhook_secrets(config) and config.settings.webhooks != self._listening_at:
            await self._listen(config.settings.webhooks)

    async def apply(self, config: Config, agents: Mapping[str, Host]) -> None:
        """`agents` are those that have started, by name."""
        await self.prepare(config)
        self._config = config
        served = served_triggers(config)
        for gateway in self._gateways:
            own = [(each, target) for each, target in served if self._gateway_of(target) is gateway]
            names = dict.fromkeys(target.agent for _, target in own)
            gateway.context.trigger_agents = [agents[name] for name in names if name in agents]
            schedules = [_schedule(each, target) for each, target in own if not each.webhook]
            gateway.scheduler.configure(schedules)
        for trigger, target in served:
            if self._gateway_of(target) is None:
                log.error("the trigger %s cannot fire, as its channel is left out", trigger.name)
        hooks = self._hooks(config)
        if hooks and self._server:
            self._server.hooks = hooks
        else:
            await self.close()

    def changes_in(self, config: Config) -> list[str]:
        """How it differs from the config in force, in words."""
        old, new, said = _by_name(self._config), _by_name(config), []
        for name in {**old, **new}:
            if name not in old:
                said.append(f"trigger {name}: added")
            elif name not in new:
                said.append(f"trigger {name}: removed")
            elif old[name] != new[name]:
                said.append(f"trigger {name}: changed")
        if self._config.settings.webhooks != config.settings.webhooks:
            said.append("webhooks: changed")
        return said

    async def send(self, request: SendRequest) -> str:
        try:
            target = self._config.target(request.to)
        except ConfigError as error:
            raise ConfigError(f"--{error}") from None  # Each key is named as its option is.
        if (gateway := self._gateway_of(target)) is None:
            raise CauceError(f"the channel `{request.channel}` is not running. See the log.")
        return await sending.carry_out(request, target, gateway)

    async def close(self) -> None:
        server, self._server, self._listening_at = self._server, None, None
        if server:
            await server.close()

    async def _listen(self, settings: WebhooksSettings) -> None:
        """The module is imported here, since aiohttp's server would slow every start."""
        from cauce.gateway.triggers.webhooks import WebhookServer

        server = WebhookServer()
        server.hooks = self._server.hooks if self._server else {}
        if self._listening_at and self._listening_at.port == settings.port:
            await self.close()  # Two hosts may overlap on one port.
        await server.listen(settings.host, settings.port)
        await self.close()
        self._server, self._listening_at = server, settings

    def _hooks(self, config: Config) -> dict[str, "Webhook"]:
        if not (secrets := webhook_secrets(config)):
            return {}
        from cauce.gateway.triggers.webhooks import Webhook

        hooks = {}
        for settings, target in served_triggers(config):
            if (name := settings.name) in secrets:
                trigger = Trigger(f"webhook {name}", settings.prompt, target.address, target.agent)
                gateway = self._gateway_of(target)
                firings = gateway.firings if gateway else None
                hook = Webhook(name, secrets[name], settings.conditions, trigger, firings)
                hooks[name.casefold()] = hook
        return hooks

    def _gateway_of(self, target: Target) -> Gateway | None:
        for gateway in self._gateways:
            if _is_same(gateway.channel.settings, target.channel):
                return gateway
        return None


def _by_name(config: Config) -> dict[str, object]:
    secrets = webhook_secrets(config)
    return {each.name: (each, secrets.get(each.name)) for each, _ in served_triggers(config)}


def _schedule(trigger: TriggerSettings, target: Target) -> ScheduleSpec:
    return ScheduleSpec(
        name=trigger.name,
        timing=trigger.timing,
        prompt=trigger.prompt,
        address=target.address,
        agent=target.agent,
    )


def _is_same(one: ChannelSettings, other: ChannelSettings) -> bool:
    """A channel may run with settings that differ a little from the file's, as by `--port`."""
    return (one.type, one.id, one.agent) == (other.type, other.id, other.agent)
