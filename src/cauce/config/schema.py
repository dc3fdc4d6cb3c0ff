"""The top level of the config file. Each provider and channel declares its own keys."""

import re
from typing import Annotated, Any, Literal

from msgspec import field

from cauce.config.triggers import TriggerSettings, WebhooksSettings
from cauce.core.errors import ConfigError
from cauce.core.settings import (
    Count,
    Duration,
    EnvName,
    Function,
    Location,
    Port,
    Settings,
    Url,
    doc,
)

LABEL = r"[A-Za-z0-9_-]{1,64}"


class AgentEntry(Settings, frozen=True, kw_only=True):
    """An entry of `agents`, before its `model_config` is checked against its model."""

    name: Annotated[str, doc("What channels and `--agent` call it.")]
    model: Annotated[str, doc("Such as `claude-code` or `local`.")]
    model_config: Annotated[dict[str, Any], doc("Checked against the model.")] = field(
        default_factory=dict
    )
    description: Annotated[str, doc("What it is good at, for agents that delegate to it.")] = ""
    runs_on: Annotated[str | None, doc("The label of the workers that run it.")] = None

    def __post_init__(self) -> None:
        if self.runs_on is not None and not re.fullmatch(LABEL, self.runs_on):
            raise ConfigError("a label is made of letters, digits, `-` and `_`.", ("runs_on",))


AGENT_KEYS = ("fallback", "models", "delegates", "tools", "mcp_servers", "budget")
"""Keys of `model_config` that may also stand beside it."""


class OutputSettings(Settings, frozen=True, kw_only=True):
    """The `output` section: what is masked, and the hook that sees each message."""

    on_message_sending: Annotated[Function | None, doc("A hook, as `module:function`.")] = None
    secrets_env: Annotated[list[EnvName], doc("Variables whose values are masked.")] = field(
        default_factory=list
    )
    patterns: Annotated[list[str], doc("More to mask, as RE2 expressions.")] = field(
        default_factory=list
    )
    redact: Annotated[bool, doc("False turns redaction off in `chat` and `run`.")] = True


class MonitoringSettings(Settings, frozen=True, kw_only=True):
    """The `monitoring` section: where the service reports on itself."""

    port: Annotated[Port, doc("For `/healthz` and `/metrics`.")] = 9464
    host: Annotated[str, doc("They ask for no token, so keep them private.")] = "127.0.0.1"


class ClusterSettings(Settings, frozen=True, kw_only=True):
    """The `cluster` section: how a gateway or a worker reaches NATS."""

    url: Annotated[list[str], doc("One or more servers, as `nats://host:4222` or `tls://…`.")]
    name: Annotated[str, doc("Begins every subject, so that clusters can share a server.")] = (
        "cauce"
    )
    user: Annotated[str | None, doc("A NATS user.")] = None
    password_env: Annotated[EnvName | None, doc("The variable that holds its password.")] = None
    token_env: Annotated[EnvName | None, doc("Or the one that holds a token.")] = None
    credentials_file: Annotated[Location | None, doc("Or a `.creds` file.")] = None
    tls_ca: Annotated[
        Location | None, doc("The authority that signed the server's certificate.")
    ] = None
    tls_cert: Annotated[Location | None, doc("A client certificate.")] = None
    tls_key: Annotated[Location | None, doc("Its key.")] = None
    capacity: Annotated[
        Count, doc("For a worker: turns at which it takes no new conversation.")
    ] = 8
    retention: Annotated[
        Duration, doc("How long events are kept. Read when the stream is made.")
    ] = 86400.0

    def __post_init__(self) -> None:
        if not re.fullmatch(LABEL, self.name):
            raise ConfigError("use letters, digits, `-` and `_`.", ("name",))
        if not self.url or not all(
            re.fullmatch(r"((nats|tls)://)?[\w.:\[\]-]+/?", each) for each in self.url
        ):
            raise ConfigError("expected nats://host:port, with no password in it.", ("url",))


class VoiceSettings(Settings, frozen=True, kw_only=True):
    """The `voice` section: what turns voice notes into text."""

    model: Annotated[
        str | None,
        doc("A Whisper size, hub id or `./folder`. Default: `small`. Or the endpoint's model."),
    ] = None
    language: Annotated[str | None, doc("Such as `es`. Default: detected in each note.")] = None
    base_url: Annotated[
        Url | None, doc("An OpenAI-compatible API, in place of the local model.")
    ] = None
    api_key_env: Annotated[EnvName | None, doc("The variable that holds its key.")] = None

    @property
    def language_code(self) -> str | None:
        """Without a region: a model takes `pt`, and not `pt-BR`."""
        language = (self.language or "auto").strip().lower()
        return None if language == "auto" else re.split("[-_]", language)[0]

    def __post_init__(self) -> None:
        if self.language_code is not None and not re.fullmatch("[a-z]{2,3}", self.language_code):
            raise ConfigError("write the language's code, such as `en` or `es`.", ("language",))
        if self.base_url and not self.model:
            raise ConfigError("the key `model` is missing. Name one of the endpoint's models.")
        if self.api_key_env and not self.base_url:
            raise ConfigError(
                "the local model needs no key. For an endpoint, add `base_url`.", ("api_key_env",)
            )


class FileSettings(Settings, frozen=True, kw_only=True):
    """The whole config file. The `Config` owns it, and so every section above."""

    agents: Annotated[list[AgentEntry], doc("The first is the default of `chat` and `run`.")]
    channels: Annotated[list[dict[str, Any]], doc("What `cauce serve` connects to.")] = field(
        default_factory=list
    )
    triggers: Annotated[list[TriggerSettings], doc("Turns that start by themselves.")] = field(
        default_factory=list
    )
    webhooks: Annotated[WebhooksSettings, doc("Where the triggers with a `webhook` listen.")] = (
        field(default_factory=WebhooksSettings)
    )
    aliases: Annotated[dict[str, str], doc("Short names for models, such as `sonnet`.")] = field(
        default_factory=dict
    )
    output: Annotated[OutputSettings, doc("The output policy.")] = field(
        default_factory=OutputSettings
    )
    voice: Annotated[
        bool | VoiceSettings, doc("Transcribe voice notes: `true`, or the keys below.")
    ] = False
    cluster: Annotated[ClusterSettings | None, doc("NATS, for agents with `runs_on`.")] = None
    monitoring: Annotated[MonitoringSettings | None, doc("Default: none.")] = None
    log_format: Annotated[Literal["text", "json"], doc("Of `serve` and `worker`.")] = "text"
    shutdown_grace: Annotated[Duration, doc("For running turns, after SIGTERM.")] = 20.0
    state_dir: Annotated[
        Location | None, doc("For the store and worktrees. Default: the user's state folder.")
    ] = None

    @property
    def voice_settings(self) -> VoiceSettings | None:
        if isinstance(self.voice, VoiceSettings):
            return self.voice
        return VoiceSettings() if self.voice else None

    def __post_init__(self) -> None:
        if not self.agents:
            raise ConfigError("list at least one agent, with a name and a model.", ("agents",))
        seen = set()
        for index, agent in enumerate(self.agents):
            if agent.name.casefold() in seen or not agent.name.strip():
                raise ConfigError("give each agent a name of its own.", ("agents", index, "name"))
            if agent.runs_on and not self.cluster:
                raise ConfigError(
                    "add a `cluster` section with a `url`.", ("agents", index, "runs_on")
                )
            seen.add(agent.name.casefold())
        names: set[str] = set()
        for index, trigger in enumerate(self.triggers):
            if trigger.name.casefold() in names:
                raise ConfigError("give each a name of its own.", ("triggers", index, "name"))
            names.add(trigger.name.casefold())
