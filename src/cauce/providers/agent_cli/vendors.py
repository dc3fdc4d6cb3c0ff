"""The model APIs that an agent CLI can use."""

from dataclasses import dataclass

from cauce.core.environment import Environment
from cauce.providers.agent_cli.api_requests import Api


@dataclass(frozen=True)
class Vendor:
    """A model API, with the variables that its own SDK reads."""

    name: str
    key_variable: str
    url_variable: str
    url: str
    apis: tuple[Api, ...]

    def url_in(self, environ: Environment) -> str:
        return environ.get(self.url_variable, "").strip().rstrip("/") or self.url


ANTHROPIC = Vendor(
    "anthropic",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "https://api.anthropic.com",
    ("messages",),
)
OPENAI = Vendor(
    "openai",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "https://api.openai.com/v1",
    ("responses", "chat"),
)
GOOGLE = Vendor(
    "google",
    "GEMINI_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    "https://generativelanguage.googleapis.com",
    ("gemini",),
)
OPENROUTER = Vendor(
    "openrouter",
    "OPENROUTER_API_KEY",
    "OPENROUTER_BASE_URL",
    "https://openrouter.ai/api/v1",
    ("chat",),
)
VENDORS = (ANTHROPIC, OPENAI, GOOGLE, OPENROUTER)
