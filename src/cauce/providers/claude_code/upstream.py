"""The API that a sandboxed Claude Code's requests go on to, and the credential that is added."""

from collections.abc import Mapping

from cauce.core.environment import Environment
from cauce.core.errors import ConfigError
from cauce.providers.agent_cli.upstream import (
    PLACEHOLDER,
    PROXY_URL,
    Upstream,
    headers_starting_with,
)
from cauce.providers.claude_code.environment import cloud_in_use
from cauce.providers.claude_code.settings import (
    API_KEY,
    AUTH_TOKEN,
    CREDENTIALS,
    CUSTOM_HEADERS,
    OAUTH_TOKEN,
    ClaudeCodeSettings,
)

NEEDS_TOKEN = (
    "Claude Code's login cannot enter a sandbox, where every command could read it. Run "
    f"`claude setup-token`, and put the token in `.env` as {OAUTH_TOKEN}. Or set `api_key_env`."
)

_BASE_URL = "ANTHROPIC_BASE_URL"
_SENT_ON = ("anthropic-", "x-stainless-", "x-claude-", "x-app", "user-agent")


class ClaudeUpstream(Upstream):
    """The provider owns it, and closes it. `env` is what the CLI would get with no sandbox."""

    def __init__(
        self, settings: ClaudeCodeSettings, env: dict[str, str], environ: Environment
    ) -> None:
        if cloud := cloud_in_use(env):
            problem = f"the sandbox cannot sign requests to {cloud}. Use an API key or a token."
            raise ConfigError(problem, ("sandbox",))
        given = {name: value for name in CREDENTIALS if (value := env.get(name, "").strip())}
        if not given:
            raise ConfigError(NEEDS_TOKEN, ("sandbox",))
        if given.keys() & {API_KEY, AUTH_TOKEN}:
            given.pop(OAUTH_TOKEN, None)  # As the CLI itself chooses.
        url = settings.base_url or env.get(_BASE_URL) or "https://api.anthropic.com"
        super().__init__(url, list(given.values()), ["messages"], environ)
        self._headers = _custom_headers(env.get(CUSTOM_HEADERS, ""))
        for name, value in given.items():
            if name == API_KEY:
                self._headers["x-api-key"] = value
            else:
                self._headers["authorization"] = f"Bearer {value}"
        self.stand_ins = dict.fromkeys(given, PLACEHOLDER)
        """What the CLI gets. By the variable's name it knows which kind of request to make."""
        self.stand_ins[_BASE_URL] = PROXY_URL

    def headers_for(self, sent: Mapping[str, str]) -> dict[str, str]:
        return headers_starting_with(sent, _SENT_ON) | self._headers


def _custom_headers(lines: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in lines.splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in pairs if colon}
