"""`cauce doctor`: what would keep the config from working, and what is risky in it."""

import shlex
import shutil
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from pathlib import Path

from cauce.app.agents import Agents
from cauce.app.setup import output_policy
from cauce.app.triggers import webhook_secrets
from cauce.app.voice import check_voice
from cauce.channels.registry import build_channel
from cauce.cli.logs import Log
from cauce.cli.risks import risks_in
from cauce.cli.setup import required_config
from cauce.config.load import AgentConfig, Config
from cauce.core.errors import CauceError, ConfigError, StoreError
from cauce.output.policy import OutputPolicy
from cauce.output.wording import inert
from cauce.providers.agent_cli.installed import found_on_path
from cauce.store.database import Database
from cauce.waiting import is_set_within

_LEAST_FREE_BYTES = 100 << 20
_NATS_SECS = 5


class _Report:
    """Prints each finding, masked, and counts the failures. The command owns it."""

    def __init__(self, policy: OutputPolicy) -> None:
        self._policy = policy
        self.failures = 0

    def say(self, level: str, subject: str, text: str) -> None:
        print(inert(self._policy.redact(f"{level:5}{subject}: {text}")), flush=True)

    async def check(self, subject: str, finding: Awaitable[str]) -> None:
        try:
            self.say("ok", subject, await finding)
        except CauceError as error:
            self.failures += 1
            self.say("FAIL", subject, str(error))


async def doctor(path: Path | None) -> bool:
    config = required_config(path)
    policy = output_policy(config)
    Log("brief", policy.redact)
    report = _Report(policy)
    report.say("ok", "config", str(config.path))
    await report.check("state folder", _state(config.state_dir))
    async with AsyncExitStack() as stack:
        agents = Agents(config, stack)
        for agent in config.agents:
            await report.check(
                f"agent {agent.name}",
                _on_workers(agents, agent) if agent.entry.runs_on else agents.check(agent),
            )
    for cli, version in await found_on_path(config.environ):
        report.say("", cli.model, f"it is on PATH, in {cli.about(version)}.")
    accounts: set[str] = set()
    for index, settings in enumerate(config.channels):
        await report.check(f"channel {settings.type}", _channel(config, index, accounts))
    if config.triggers:
        await report.check("triggers", _triggers(config))
    if voice := config.settings.voice_settings:
        if not voice.base_url:
            report.say("", "voice", "loading the model. The first time, it is downloaded.")
        await report.check("voice", check_voice(voice, config))
    for subject, risk in await risks_in(config):
        report.say("warn", subject, risk)
    if report.failures:
        print(f"{report.failures} failed.")
        return False
    serve = ["cauce", "serve"]
    if path:
        serve += ["--config", str(path)]
    print(f"Ready. Run `{shlex.join(serve)}`.")
    return True


async def _state(folder: Path) -> str:
    async with Database(folder) as db:
        await db.probe()
        if (found := await db.query("PRAGMA quick_check(1)")) != [("ok",)]:
            raise StoreError(f"{db.path} is damaged: {found[0][0]}. Restore it from a backup.")
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        raise StoreError(f"only {free >> 20} MiB are free in {folder}. Free some space.")
    return f"{folder}, {free / 2**30:.1f} GiB free"


async def _on_workers(agents: Agents, agent: AgentConfig) -> str:
    link, label = await agents.link(), str(agent.entry.runs_on).lower()
    await is_set_within(link.ready, _NATS_SECS)
    if not link.up:
        raise CauceError("NATS cannot be used. Check `cluster.url` and the credentials.")
    if not (count := sum(label in each.labels for each in await link.workers())):
        raise CauceError(f"no worker has its label. Run `cauce worker --label {label}`.")
    return f"{count} workers with the label {label}"


async def _channel(config: Config, index: int, accounts: set[str]) -> str:
    """`accounts` are those of the earlier channels. This one's is added."""
    with config.blame("channels", index):
        channel = build_channel(config.channels[index], config.state_dir, config.environ)
    try:
        with config.blame("channels", index):
            if channel.name in accounts:
                raise ConfigError(
                    "an earlier channel uses this account, so `cauce serve` leaves this one out. "
                    "Give each its own, or keep one and list both agents in its `agents`."
                )
        accounts.add(channel.name)
        return await channel.check()
    finally:
        await channel.close()


async def _triggers(config: Config) -> str:
    found, hooks = [], webhook_secrets(config)
    for trigger, _ in config.triggers:
        if trigger.name in hooks:
            found.append(f"{trigger.name} takes POST /hooks/{trigger.name}")
        elif due := trigger.timing.first_after(time.time()):
            found.append(f"{trigger.name} would fire on {trigger.timing.spell(due)}")
    return "; ".join(found)
