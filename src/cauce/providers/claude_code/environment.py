"""The variables that the CLI gets, and who pays for its requests as a result."""

from pathlib import Path

from cauce.core.environment import Environment, secret
from cauce.core.rules import Boundary
from cauce.core.settings import ModelSettings
from cauce.permissions.files import with_home
from cauce.providers.claude_code.settings import API_KEY, AUTH_TOKEN, OAUTH_TOKEN

_CLOUDS = {f"CLAUDE_CODE_USE_{name.upper()}": name for name in ("Bedrock", "Vertex", "Foundry")}
_NAMES = {OAUTH_TOKEN, "CLAUDE_CONFIG_DIR", *_CLOUDS}
_PREFIXES = ("ANTHROPIC_", "CLAUDE_CODE_CLIENT_")
_CLOUD_PREFIXES = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    "CLAUDE_CODE_USE_VERTEX": (
        *("GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUD_ML_", "VERTEX_"),
        "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    ),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_", "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"),
}
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "3",  # Its own ten take three minutes, in silence.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # It would carry notes between conversations.
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_NO_ATTACHMENTS = "CLAUDE_CODE_DISABLE_ATTACHMENTS"
_NO_BACKGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
_FIXED = {
    "CLAUDE_CODE_ENABLE_TASKS": "0",  # So that the checklist comes whole each time.
    _NO_BACKGROUND: "1",  # They start turns that nobody asked for, unless `tasks.py` sees to it.
    _NO_ATTACHMENTS: "1",  # `@path` in a message would be read unasked.
}


def cli_env(settings: ModelSettings, boundary: Boundary, environ: Environment) -> dict[str, str]:
    """The agent's commands inherit all of this, so a cloud's keys pass only if it is in use."""
    prefixes: tuple[str, ...] = _PREFIXES
    for switch, more in _CLOUD_PREFIXES.items():
        if settings.env.get(switch) or environ.get(switch):
            prefixes += more
    inherited = {
        name: value
        for name, value in environ.items()
        if (name in _NAMES or name.startswith(prefixes)) and name not in boundary.withheld
    }
    env = _DEFAULTS | inherited | boundary.command_env(settings, environ) | _FIXED
    if settings.key_variable:
        env[API_KEY] = secret(environ, settings.key_variable, "api_key_env")
    return env


def with_attachments(env: dict[str, str]) -> dict[str, str]:
    """Without them the model hears of no skill and no plan mode. `@path` stays unread."""
    kept = {name: value for name, value in env.items() if name != _NO_ATTACHMENTS}
    return kept | {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}


def with_background(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name != _NO_BACKGROUND}


def config_folder(env: Environment) -> Path:
    """Where the CLI keeps its sessions, its plans and the person's set-up."""
    return with_home(env.get("CLAUDE_CONFIG_DIR") or "~/.claude", env).absolute()


def cloud_in_use(env: dict[str, str]) -> str | None:
    for switch, cloud in _CLOUDS.items():
        if env.get(switch, "").lower() not in ("", "0", "false"):
            return cloud
    return None


def payer(settings: ModelSettings, env: dict[str, str], environ: Environment) -> str:
    """In the CLI's own order of preference, which it follows without saying so."""
    if cloud := cloud_in_use(env):
        return f"Claude Code bills your {cloud} account."
    if env.get(AUTH_TOKEN):
        return "Claude Code bills the token in ANTHROPIC_AUTH_TOKEN, not its login."
    if env.get(API_KEY):
        return (
            f"Claude Code bills the API key in {settings.key_variable or API_KEY}, not its login."
        )
    if env.get(OAUTH_TOKEN):
        return "Claude Code bills the subscription of CLAUDE_CODE_OAUTH_TOKEN."
    held = f" {API_KEY} is kept for another agent." if environ.get(API_KEY) else ""
    return f"Claude Code bills its own login.{held}"
