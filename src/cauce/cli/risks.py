"""What works in a config and is risky, for `cauce doctor`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from cauce.config.load import AgentConfig, Config
from cauce.config.targets import Target
from cauce.config.triggers import TriggerSettings
from cauce.core.errors import StartError
from cauce.core.settings import WORKTREE, ChannelSettings, ModelSettings
from cauce.permissions.tool_rules import ToolRules
from cauce.process.launcher import PlainLauncher
from cauce.workspace.git import Git

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_UNGUESSABLE_CHARS = 16
_AS_ROOT = "cauce runs as root, and so do its agents' commands. Use an ordinary account."
_NO_TLS = "it is open to the network without TLS. Use loopback behind a proxy."


async def risks_in(config: Config) -> list[tuple[str, str]]:
    """Each risk after its subject, such as `agent main`."""
    risks = [("user", _AS_ROOT)] if os.geteuid() == 0 else []
    for agent in config.agents:
        risks += [(f"agent {agent.name}", risk) for risk in _of_agent(agent, config)]
    for channel in config.channels:
        risks += [(f"channel {channel.type}", risk) for risk in _of_channel(channel)]
    voice, monitoring = config.settings.voice_settings, config.settings.monitoring
    if voice and _is_clear_text(voice.base_url or ""):
        risks.append(("voice", "the notes and the key travel in clear text. Use https://."))
    if monitoring and monitoring.host not in _LOOPBACK:
        risk = "it is open to the network and asks for no token. Use loopback."
        risks.append(("monitoring", risk))
    for trigger, target in config.triggers:
        subject = f"trigger {trigger.name}"
        risks += [(subject, risk) for risk in _of_trigger(trigger, target, config)]
    risks += [(".env", risk) for risk in await _of_env_file(config.env_file)]
    return risks


def _of_agent(agent: AgentConfig, config: Config) -> Iterator[str]:
    def any_model_sets(key: str) -> bool:
        return any(getattr(model.settings, key, False) for model in agent.models)

    if _runs_commands_unasked(agent):
        yield "commands run unasked, as you. Set `sandbox: true`, or use `ask_tools`."
    if any_model_sets("accept_no_sandbox") and not agent.settings.sandbox:
        yield "with `accept_no_sandbox`, not all that it does is asked about."
    if any_model_sets("trust_project") and not agent.settings.sandbox:
        yield "`trust_project` runs the repository's hooks unasked. Be sure of it."
    is_shared = any(
        agent.name in channel.agents and len(channel.allow_from) > 1 for channel in config.channels
    )
    is_claude_code = agent.model.resolved.startswith("claude-code")
    if is_shared and is_claude_code and not agent.settings.api_key_env:
        yield "it serves other people, which calls for an API key. Set `api_key_env`."


def _of_channel(channel: ChannelSettings) -> Iterator[str]:
    if getattr(channel, "host", _LOOPBACK[0]) not in _LOOPBACK:
        yield _NO_TLS
    if not channel.allow_from and channel.type != "web":
        yield "nobody is admitted. Add your id to `allow_from`."
    if _is_clear_text(getattr(channel, "homeserver", getattr(channel, "api_url", ""))):
        yield "its token travels in clear text. Use https://."


def _of_trigger(trigger: TriggerSettings, target: Target, config: Config) -> Iterator[str]:
    agent = config.agent(target.agent)
    has_plain_folder = agent.settings.working_dir not in (None, WORKTREE)
    if has_plain_folder and target.agent in target.channel.agents:
        yield 'it shares a folder with your turns. Use `working_dir: "{{worktree}}"`.'
    if trigger.webhook is None:
        return
    name = trigger.webhook.secret_env
    if 0 < len(config.environ.get(name, "").strip()) < _UNGUESSABLE_CHARS:
        yield f"{name} is short enough to guess. Use `openssl rand -hex 32`."
    if _runs_commands_unasked(agent):
        yield "a stranger's words can reach an agent whose commands run unasked."
    if config.settings.webhooks.host not in _LOOPBACK:
        yield _NO_TLS


async def _of_env_file(file: Path) -> list[str]:
    if not file.is_file():
        return []
    risks = []
    if file.stat().st_mode & 0o077:
        risks.append(f"other users can read it. Run: chmod 600 {file}")
    with suppress(StartError):
        git = await Git.find(file.parent, os.environ, PlainLauncher())
        asked = await git.run("check-ignore", file.name)
        if asked.returncode == 1:
            risks.append("git could commit it. Add it to .gitignore.")
    return risks


def _is_clear_text(url: str) -> bool:
    """Whether what is sent there leaves this machine without TLS."""
    server = urlsplit(url)
    return server.scheme == "http" and server.hostname not in _LOOPBACK


def _runs_commands_unasked(agent: AgentConfig) -> bool:
    """Outside a sandbox, with any of its models."""
    return any(
        _allows_commands(each.settings) for each in agent.models if not each.settings.sandbox
    )


def _allows_commands(settings: ModelSettings) -> bool:
    rules = ToolRules(settings)
    return "allow" in (rules.judge("Bash"), rules.judge_command("git status"))
