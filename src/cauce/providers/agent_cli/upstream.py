"""The API that a sandboxed CLI's requests go on to, and the key that is added on the way."""

from collections.abc import Collection, Mapping

from cauce.core.environment import Environment
from cauce.core.processes import MODEL_PORT
from cauce.network import Connections
from cauce.providers.agent_cli.api_requests import Api

PROXY_URL = f"http://127.0.0.1:{MODEL_PORT}"
PLACEHOLDER = "kept-outside-the-sandbox"
"""What the CLI has in place of its key."""

_SENT_ON = ("anthropic-", "openai-beta", "originator", "x-goog-api-client", "user-agent")
_KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": "", "x-goog-api-key": "", "api-key": ""}


class Upstream:
    """The provider owns it, and closes its connections."""

    def __init__(
        self, url: str, secrets: list[str], apis: Collection[Api], environ: Environment
    ) -> None:
        self.url = url.rstrip("/")
        self.secrets = secrets
        self.apis = apis
        self.connections = Connections(self.url, environ)

    def headers_for(self, sent: Mapping[str, str]) -> dict[str, str]:
        """The key goes in whichever header the CLI has put its placeholder."""
        keys = {name: prefix + self.secrets[0] for name, prefix in _KEY_HEADERS.items()}
        return headers_starting_with(sent, _SENT_ON) | {
            name: keys[name] for name in keys if name in sent
        }


def headers_starting_with(headers: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    named = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in named if name.startswith(prefixes)}
