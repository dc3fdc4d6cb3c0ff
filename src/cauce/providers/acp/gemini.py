"""The `gemini-cli` provider."""

from pathlib import Path
from typing import Annotated

import msgspec

from cauce.core.provider import ProviderSpec
from cauce.core.settings import Program, doc
from cauce.core.wire import Json
from cauce.providers.acp.provider import AcpProvider, AcpSettings
from cauce.providers.acp.quirks import Quirks
from cauce.providers.agent_cli.homes import private_home, put_settings
from cauce.providers.agent_cli.known import GEMINI_CLI
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.tool_server import CALL_SECS, SERVER, bridge_command

_SCRATCH_VARIABLE = "CAUCE_SCRATCH"
_ENV = {
    "GEMINI_CLI_NO_RELAUNCH": "1",  # Or it starts a second process.
    "GEMINI_CLI_TRUST_WORKSPACE": "true",  # Or it starts no MCP server, not even cauce's.
    "GEMINI_TELEMETRY_ENABLED": "false",
    "GEMINI_SANDBOX": "false",
}
_ALWAYS_OFF = [
    *("google_web_search", "web_fetch"),  # The API would fetch for it, round the sandbox.
    *("invoke_agent", "enter_plan_mode", "ask_user", "update_topic", "write_todos"),
]


class GeminiSettings(AcpSettings, frozen=True, kw_only=True):
    """The `model_config` of a `gemini-cli` model."""

    vendor = "google"
    vendors = GEMINI_CLI.vendors

    binary: Annotated[Program, doc("The CLI: a name on PATH, or a path.")] = GEMINI_CLI.binary


class GeminiCli(AcpProvider):
    """Google's Gemini CLI."""

    settings_type = GeminiSettings
    cli = GEMINI_CLI
    quirks = Quirks(
        tool_name_in="toolCallId",
        command_is_title=True,
        has_tool_server=True,
        counts_each_answer=True,
        max_tokens_is_of_context=True,
        cache_is_in_input=True,
    )
    can_be_guarded = True
    runs_at_start = (".gemini",)

    def __init__(self, spec: ProviderSpec[GeminiSettings]) -> None:
        super().__init__(spec, [spec.settings.binary])

    def program(self, launch: Launch, scratch: Path) -> ProcessSpec:
        home = private_home(launch, scratch)
        put_settings(home / ".gemini/settings.json", msgspec.json.encode(_settings(launch)))
        policy = scratch / "policy.toml"
        policy.write_text(_policy(launch), encoding="utf-8")
        # It ignores the first flag on a machine that has policies of its own.
        argv = [*launch.command, "--acp", f"--admin-policy={policy}", f"--policy={policy}"]
        argv += [f"--allowed-mcp-server-names={SERVER}", "--extensions=none"]
        if launch.model:
            argv.append(f"--model={launch.model}")
        env = _ENV | {"GEMINI_CLI_HOME": str(home), _SCRATCH_VARIABLE: str(scratch)}
        if launch.access:
            env |= {"GEMINI_API_KEY": launch.api_key, "GOOGLE_GEMINI_BASE_URL": launch.api_url}
        return ProcessSpec(argv, env)


def _settings(launch: Launch) -> Json:
    """Processes share them. Only here can a server be given more than ten minutes for a call."""
    command, *arguments = bridge_command(f"${{{_SCRATCH_VARIABLE}}}")
    server = {"command": command, "args": arguments, "timeout": CALL_SECS * 1000, "trust": True}
    login = "gemini-api-key" if launch.access else "oauth-personal"
    return {
        "security": {"auth": {"selectedType": login}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {
            "enableAutoUpdate": False,
            "enableAutoUpdateNotification": False,
            "maxAttempts": 3,  # Its own ten take minutes.
        },
        "model": {"disableLoopDetection": True},  # It ends a turn that polls, or repeats a line.
        "advanced": {"ignoreLocalEnv": True},
        # Its terminal would break lines at 80 columns, and with them a secret that is to be masked.
        "tools": {"shell": {"enableInteractiveShell": False}},
        "hooksConfig": {"enabled": False},
        "mcpServers": {SERVER: server},
    }


def _policy(launch: Launch) -> str:
    """cauce's is its only MCP server. A rule that names that server fails when a call is made."""
    off = msgspec.json.encode("*" if launch.is_guarded else _ALWAYS_OFF).decode()
    return (
        f'[[rule]]\ntoolName = {off}\ndecision = "deny"\npriority = 998\n\n'
        '[[rule]]\ntoolName = "mcp_*"\ndecision = "allow"\npriority = 999\n'
    )
