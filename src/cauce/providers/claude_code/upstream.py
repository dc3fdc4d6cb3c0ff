"""The API that a sandboxed CLI's requests go on to, and the key that is added on the way."""

from cauce.core.environment import Environment
from cauce.core.errors import ConfigError
from cauce.core.processes import MODEL_PORT
from cauce.network import Connections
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
_PLACEHOLDER = "kept-outside-the-sandbox"


class Upstream:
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
        self.secrets = list(given.values())
        url = settings.base_url or env.get(_BASE_URL) or "https://api.anthropic.com"
        self.url = url.rstrip("/")
        self.connections = Connections(self.url, environ)
        self.headers = _custom_headers(env.get(CUSTOM_HEADERS, ""))
        for name, value in given.items():
            if name == API_KEY:
                self.headers["x-api-key"] = value
            else:
                self.headers["authorization"] = f"Bearer {value}"
        self.stand_ins = dict.fromkeys(given, _PLACEHOLDER)
        """What the CLI gets. By the variable's name it knows which kind of request to make."""
        self.stand_ins[_BASE_URL] = f"http://127.0.0.1:{MODEL_PORT}"


def _custom_headers(lines: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in lines.splitlines())
    return {name.strip().lower(): value.strip() for name, colon, value in pairs if colon}
