"""The command line of `codex app-server`, with all that it is told to leave off."""

import json
from pathlib import Path

from cauce.core.wire import Json
from cauce.providers.agent_cli.homes import private_home, put_settings
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.tool_server import CALL_SECS, SERVER, bridge_command

_KEY_VARIABLE = "CAUCE_MODEL_KEY"
_RETRIES = 2
_FEATURES_OFF = (
    *("plugins", "apps", "tool_suggest", "skill_mcp_dependency_install"),  # They call home.
    *("api_key_model_discovery", "image_generation", "browser_use", "computer_use"),
    *("hooks", "shell_snapshot", "view_image"),  # They run or read what nobody was asked about.
    "unified_exec_tty",  # What is typed into a running shell would be a command too.
    *("multi_agent", "goals", "memories"),  # They go on after the turn.
    "instant_interrupt",  # A message that joins the turn waits for the running call.
)
_QUIET: Json = {
    "check_for_update_on_startup": False,
    "analytics.enabled": False,
    "feedback.enabled": False,
    "otel.metrics_exporter": "none",
    "agents.enabled": False,  # Its newer models have subagents whatever the feature says.
    "web_search": "disabled",
    "skills.include_instructions": False,
    "skills.bundled.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "tools.update_plan.enabled": True,
    "allow_login_shell": False,  # It would run the profile, and lose PATH.
    "shell_environment_policy.exclude": [_KEY_VARIABLE],
    **{f"features.{name}": False for name in _FEATURES_OFF},
}


def program(launch: Launch, scratch: Path) -> ProcessSpec:
    home = private_home(launch, scratch) / ".codex"
    put_settings(home / "config.toml", b"")  # A command may have written one.
    settings = _QUIET | {"projects": _untrusted(launch.workdir)}
    env = {"CODEX_HOME": str(home)}
    if launch.access:
        settings |= {"model_provider": "cauce", "model_providers.cauce": _provider(launch)}
        env[_KEY_VARIABLE] = launch.api_key
    if launch.offered:
        settings[f"mcp_servers.{SERVER}"] = _tool_server(scratch)
    if effort := _effort(launch):
        settings["model_reasoning_effort"] = effort
    argv = [*launch.command, "app-server"]
    for key, value in settings.items():
        argv += ["-c", f"{key}={_toml(value)}"]
    # A rule there would let a command run unasked.
    return ProcessSpec(argv, env, hidden=(home / "rules",))


def _untrusted(workdir: Path) -> Json:
    """Otherwise a repository's `.codex` starts servers, and its rules allow commands."""
    return {str(folder): {"trust_level": "untrusted"} for folder in (workdir, *workdir.parents)}


def _provider(launch: Launch) -> Json:
    return {
        "name": "cauce",
        "base_url": launch.api_url,
        "env_key": _KEY_VARIABLE,
        "wire_api": "responses",
        "request_max_retries": 0,
        "stream_max_retries": _RETRIES,
    }


def _tool_server(scratch: Path) -> Json:
    command, *arguments = bridge_command(scratch)
    return {
        "command": command,
        "args": arguments,
        "required": True,
        "tool_timeout_sec": CALL_SECS,
        "default_tools_approval_mode": "approve",  # cauce judges each call when it comes.
        "omit_tools_from": ["deferred"],  # Or the model would have to search for them.
    }


def _effort(launch: Launch) -> str | None:
    thinking = launch.settings.thinking
    if thinking is False:
        return "low"
    return thinking if isinstance(thinking, str) else None


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        pairs = (f"{_toml(key)}={_toml(inner)}" for key, inner in value.items())
        return "{" + ",".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)
