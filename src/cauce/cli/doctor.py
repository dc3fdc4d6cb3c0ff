"""`cauce doctor`: what would keep the config from working, and what is risky in it."""

import os
import shutil
import time
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from cauce.app.agents import Agents
from cauce.app.setup import output_policy
from cauce.app.triggers import webhook_secrets
from cauce.app.voice import check_voice
from cauce.channels.registry import build_channel
from cauce.cli.logs import Log
from cauce.cli.setup import required_config
from cauce.config.load import AgentConfig, Config
from cauce.core.errors import CauceError, ConfigError, StartError, StoreError
from cauce.core.settings import WORKTREE, ModelSettings
from cauce.output.policy import OutputPolicy
from cauce.output.wording import inert
from cauce.permissions.tool_rules import ToolRules
from cauce.process.launcher import PlainLauncher
from cauce.providers.agent_cli.installed import found_on_path
from cauce.store.database import Database
from cauce.waiting import is_set_within
from cauce.workspace.git import Git

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LEAST_FREE_BYTES = 100 << 20
_NATS_SECS = 5
_UNGUESSABLE_CHARS = 16
_NO_TLS = "it is open to the network without TLS. Use loopback behind a proxy."


class _Report:
    """Prints each finding, masked, and counts the failures. The command owns it."""

    def __init__(self) -> None:
        self.policy = OutputPolicy(None)
        self.failures = 0

    def say(self, level: str, subject: str, text: str) -> None:
        self.failures += level == "FAIL"
        print(inert(self.policy.redact(f"{level:5}{subject}: {text}")), flush=True)

    async def check(self, subject: str, finding: Awaitable[str]) -> None:
        try:
            self.say("ok", subject, await finding)
        except CauceError as error:
            self.say("FAIL", subject, str(error))


async def doctor(path: Path | None) -> bool:
    config, report = required_config(path), _Report()
    report.policy = output_policy(config)
    Log("brief", report.policy.redact)
    report.say("ok", "config", str(config.path))
    await report.check("state folder", _state(config.state_dir))
    async with AsyncExitStack() as stack:
        agents = Agents(config, stack)
        for entry in config.agents:
            await report.check(
                f"agent {entry.name}",
                _on_workers(agents, entry) if entry.entry.runs_on else agents.check(entry),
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
    for subject, risk in [
        *_risks(config),
        *_trigger_risks(config),
        *await _env_risks(config.env_file),
    ]:
        report.say("warn", subject, risk)
    print(f"{report.failures} failed." if report.failures else "Ready. Run `cauce serve`.")
    return not report.failures


async def _state(folder: Path) -> str:
    async with Database(folder) as db:
        await db.probe()
        if (found := await db.query("PRAGMA quick_check(1)")) != [("ok",)]:
            raise StoreError(f"{db.path} is damaged: {found[0][0]}. Restore it from a backup.")
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        raise StoreError(f"only {free >> 20} MiB are free in {folder}. Free some space.")
    return f"{folder}, {free / 2**30:.1f} GiB free"


async def _on_workers(agents: Agents, entry: AgentConfig) -> str:
    link, label = await agents.link(), str(entry.entry.runs_on).lower()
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


def _trigger_risks(config: Config) -> Iterator[tuple[str, str]]:
    for trigger, target in config.triggers:
        subject, settings = f"trigger {trigger.name}", config.agent(target.agent).settings
        if settings.working_dir not in (None, WORKTREE) and target.agent in target.channel.agents:
            yield subject, 'it shares a folder with your turns. Use `working_dir: "{{worktree}}"`.'
        if trigger.webhook is None:
            continue
        name = trigger.webhook.secret_env
        if 0 < len(config.environ.get(name, "").strip()) < _UNGUESSABLE_CHARS:
            yield subject, f"{name} is short enough to guess. Use `openssl rand -hex 32`."
        if any(_runs_unasked(model.settings) for model in config.agent(target.agent).models):
            yield subject, "a stranger's words can reach an agent whose commands run unasked."
        if config.settings.webhooks.host not in _LOOPBACK:
            yield subject, _NO_TLS


def _risks(config: Config) -> Iterator[tuple[str, str]]:
    if os.geteuid() == 0:
        yield "user", "cauce runs as root, and so do its agents' commands. Use an ordinary account."
    for agent in config.agents:
        subject = f"agent {agent.name}"
        if any(_runs_unasked(model.settings) for model in agent.models):
            yield subject, "commands run unasked, as you. Set `sandbox: true`, or use `ask_tools`."
        accepts = any(getattr(each.settings, "accept_no_sandbox", False) for each in agent.models)
        if accepts and not agent.settings.sandbox:
            yield subject, "with `accept_no_sandbox`, not all that it does is asked about."
        trusts = any(getattr(model.settings, "trust_project", False) for model in agent.models)
        if trusts and not agent.settings.sandbox:
            yield subject, "`trust_project` runs the repository's hooks unasked. Be sure of it."
        shared = any(agent.name in c.agents and len(c.allow_from) > 1 for c in config.channels)
        if (
            shared
            and agent.model.resolved.startswith("claude-code")
            and not agent.settings.api_key_env
        ):
            yield (
                subject,
                "it serves other people, which calls for an API key. Set `api_key_env`.",
            )
    for channel in config.channels:
        subject = f"channel {channel.type}"
        if getattr(channel, "host", _LOOPBACK[0]) not in _LOOPBACK:
            yield subject, _NO_TLS
        if not channel.allow_from and channel.type != "web":
            yield subject, "nobody is admitted. Add your id to `allow_from`."
        if _is_clear_text(getattr(channel, "homeserver", getattr(channel, "api_url", ""))):
            yield subject, "its token travels in clear text. Use https://."
    voice = config.settings.voice_settings
    if voice and _is_clear_text(voice.base_url or ""):
        yield "voice", "the notes and the key travel in clear text. Use https://."
    if config.settings.monitoring and config.settings.monitoring.host not in _LOOPBACK:
        yield "monitoring", "it is open to the network and asks for no token. Use loopback."


def _is_clear_text(url: str) -> bool:
    """Whether what is sent there leaves this machine without TLS."""
    server = urlsplit(url)
    return server.scheme == "http" and server.hostname not in _LOOPBACK


def _runs_unasked(settings: ModelSettings) -> bool:
    if settings.sandbox:
        return False
    rules = ToolRules(settings)
    return "allow" in (rules.judge("Bash"), rules.judge_command("git status"))


async def _env_risks(file: Path) -> list[tuple[str, str]]:
    if not file.is_file():
        return []
    risks = []
    if file.stat().st_mode & 0o077:
        risks.append((".env", f"other users can read it. Run: chmod 600 {file}"))
    with suppress(StartError):
        git = await Git.find(file.parent, os.environ, PlainLauncher())
        asked = await git.run("check-ignore", file.name)
        if asked.returncode == 1:
            risks.append((".env", "git could commit it. Add it to .gitignore."))
    return risks
