"""The keys of `model_config` that only Claude Code has."""

from typing import Annotated, Literal

from msgspec import field

from cauce.core.settings import (
    VENDOR_KEYS,
    ModelSettings,
    Program,
    Url,
    doc,
)
from cauce.providers.agent_cli.settings import PoolSettings

AUTH_TOKEN = "ANTHROPIC_AUTH_TOKEN"
API_KEY = "ANTHROPIC_API_KEY"
OAUTH_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
CREDENTIALS = (AUTH_TOKEN, API_KEY, OAUTH_TOKEN)
CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"


class ClaudeCodeSettings(ModelSettings, frozen=True, kw_only=True):
    """The `model_config` of a `claude-code` model."""

    binary: Annotated[Program, doc("The CLI: a name on PATH, or a path.")] = "claude"
    system_prompt_mode: Annotated[
        Literal["append", "replace"], doc("Add to Claude Code's own prompt, or replace it.")
    ] = "append"
    trust_project: Annotated[
        bool, doc("Load the repository's Claude settings, hooks and MCP servers.")
    ] = False
    user_setup: Annotated[
        bool, doc("Load your and the repository's skills, commands, subagents and CLAUDE.md.")
    ] = False
    base_url: Annotated[
        Url | None, doc("With `sandbox`: the API's address. Default: `ANTHROPIC_BASE_URL`.")
    ] = None
    pool: Annotated[PoolSettings, doc("The agent's live processes.")] = field(
        default_factory=PoolSettings
    )

    @property
    def implied_tools(self) -> list[str]:
        """A subagent adds no rights, since each of its calls is judged too."""
        if self.user_setup:
            return ["Agent", "Skill"]
        has_default_rules = self.allowed_tools is None and self.ask_tools is None
        return ["Agent"] if has_default_rules and (self.working_dir or self.sandbox) else []

    @property
    def key_variable(self) -> str | None:
        return None if self.api_key_env == VENDOR_KEYS["openai"] else self.api_key_env

    @property
    def credential_variables(self) -> set[str]:
        return super().credential_variables | {*CREDENTIALS, CUSTOM_HEADERS}
