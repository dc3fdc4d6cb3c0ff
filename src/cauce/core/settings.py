"""The settings that all models share, those that all channels share, and their value types.

A provider or channel adds its own keys in a subclass. `config.conform` reads the annotations.
"""

import re
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Meta

from cauce.core.errors import ConfigError
from cauce.core.incoming import Address

WORKTREE = "{{worktree}}"
VENDOR_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}

Duration = Annotated[float, Meta(gt=0, extra={"form": "duration"})]
"""Seconds. Written as a number, or as `90s`, `5m`, `1h30m`."""
Location = Annotated[str, Meta(min_length=1, extra={"form": "path"})]
"""A path. Made absolute against the config file's folder."""
Program = Annotated[str, Meta(min_length=1, extra={"form": "program"})]
"""A name to look up on PATH, or a `Location` if it holds a slash."""
CommandLine = Annotated[list[str], Meta(extra={"form": "command"})]
"""A `Program` and its arguments, as a list or as one line. `./x` is beside the config."""
Size = Annotated[int, Meta(extra={"form": "size"})]
"""Bytes. Written with a unit, as `512M` or `4G`."""
HostPattern = Annotated[str, Meta(extra={"form": "host"})]
"""A name, `*.` and a name, or an address; each perhaps with a port."""
EnvName = Annotated[str, Meta(extra={"form": "env"})]
Url = Annotated[str, Meta(extra={"form": "url"})]
"""An http or https address, without its trailing slash."""
Function = Annotated[str, Meta(extra={"form": "function"})]
"""`module:function`, beside the config file or importable."""
Port = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=1)]
Milliseconds = Annotated[int, Meta(ge=0)]
Temperature = Annotated[float, Meta(ge=0, le=2)]
StreamMode = Literal["off", "partial", "multi_message"]


def doc(text: str) -> Meta:
    """A key's description, as the reference shows it."""
    return Meta(description=text)


EditInterval = Annotated[Milliseconds, doc("The least time between edits.")]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A section of the config file, read and checked. The `Config` owns each.

    A `__post_init__` may raise `ConfigError` with the path of the key at fault.
    """


class WorktreeSettings(Settings, frozen=True, kw_only=True):
    """An agent's `worktree` section: the repository, and how a copy of it is made."""

    repo: Annotated[
        Location | None, doc("The repository. Default: the one that holds the config file.")
    ] = None
    base: Annotated[str, doc("The ref that new branches start from.")] = "HEAD"
    setup: Annotated[str | None, doc("A shell command run once in each new worktree.")] = None
    shared: Annotated[bool, doc("One worktree for the agent, not one per conversation.")] = False


class SandboxSettings(Settings, frozen=True, kw_only=True):
    """An agent's `sandbox` section: what is let in, and how much may be used."""

    hosts: Annotated[list[HostPattern], doc("Reached unasked, as `name` or `name:port`.")] = (
        msgspec.field(default_factory=list)
    )
    read: Annotated[list[Location], doc("More files and folders to see, read-only.")] = (
        msgspec.field(default_factory=list)
    )
    memory: Annotated[Size, doc("For all that runs in it. `/tmp` holds half as much.")] = 4 << 30
    processes: Annotated[
        Annotated[int, Meta(ge=16, le=1_000_000)], doc("Processes and threads at once.")
    ] = 512


class CheckSettings(Settings, frozen=True, kw_only=True):
    """An agent's `check` section: the command that says whether its work is sound."""

    command: Annotated[str, doc("A bash command. It passes if it exits with 0.")]
    timeout: Annotated[Duration, doc("After this long it has failed.")] = 600.0
    retries: Annotated[
        Annotated[int, Meta(ge=0, le=10)], doc("How often a failure goes back to the agent.")
    ] = 0

    def __post_init__(self) -> None:
        if not self.command.strip():
            raise ConfigError("the command is empty. Write one, or remove `check`.")


class McpServerSettings(Settings, frozen=True, kw_only=True):
    """An entry of `mcp_servers`: a program to start, or an address to call."""

    command: Annotated[Program | None, doc("A program that speaks MCP on standard input.")] = None
    args: Annotated[list[str], doc("Its arguments.")] = msgspec.field(default_factory=list)
    env: Annotated[dict[EnvName, str], doc("Variables set for it.")] = msgspec.field(
        default_factory=dict
    )
    pass_env: Annotated[list[EnvName], doc("Variables handed on to it.")] = msgspec.field(
        default_factory=list
    )
    url: Annotated[Url | None, doc("Or a server that speaks streamable HTTP.")] = None
    token_env: Annotated[EnvName | None, doc("The variable that holds its bearer token.")] = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ConfigError("give either `command` or `url`.")


Dollars = Annotated[float, Meta(ge=0)]


class PriceSettings(Settings, frozen=True, kw_only=True):
    """A model's `price` section: what its tokens cost."""

    input: Annotated[Dollars, doc("US dollars for a million tokens.")]
    output: Annotated[Dollars, doc("Likewise.")]
    cache_read: Annotated[Dollars | None, doc("Default: as `input`.")] = None
    cache_write: Annotated[Dollars | None, doc("Default: as `input`.")] = None


class BudgetSettings(Settings, frozen=True, kw_only=True):
    """An agent's `budget` section: the most that it may spend."""

    per_turn_usd: Annotated[Annotated[float, Meta(gt=0)] | None, doc("For one message.")] = None
    per_day_usd: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        doc("For all of the agent's conversations, by local date."),
    ] = None


class OtherModel(Settings, frozen=True, kw_only=True):
    """An entry of `fallback` or `models` that has settings of its own."""

    model: Annotated[str, doc("As the agent's own `model`.")]
    model_config: Annotated[dict[str, Any], doc("Keys that differ from the agent's own.")] = (
        msgspec.field(default_factory=dict)
    )


class ModelSettings(Settings, frozen=True, kw_only=True):
    """The keys of `model_config` that every model takes. A provider adds its own."""

    vendor: ClassVar[str] = ""
    """Models of one vendor share a key and an address."""

    system_prompt: Annotated[str | None, doc("Standing instructions for the model.")] = None
    system_prompt_file: Annotated[
        Location | None, doc("A UTF-8 file of instructions, placed after `system_prompt`.")
    ] = None
    working_dir: Annotated[
        Location | None, doc('Where tools work: a folder, or `"{{worktree}}"`.')
    ] = None
    worktree: Annotated[WorktreeSettings, doc("How `{{worktree}}` is made.")] = msgspec.field(
        default_factory=WorktreeSettings
    )
    sandbox: Annotated[
        bool | SandboxSettings, doc("Confine the agent: `true`, or the keys below.")
    ] = False
    check: Annotated[
        str | CheckSettings | None, doc("Run after each change: a command, or the keys below.")
    ] = None
    background: Annotated[
        bool | None, doc("Let commands and subagents outlast a turn. Default: with `sandbox`.")
    ] = None
    allowed_tools: Annotated[list[str] | None, doc("Tools that run unasked.")] = None
    ask_tools: Annotated[list[str] | None, doc("Tools that ask a person first.")] = None
    max_turns: Annotated[Count | None, doc("Model calls per message. Default: no cap.")] = None
    timeout: Annotated[Duration, doc("For a whole turn, not counting waits for a person.")] = 3600.0
    thinking: Annotated[
        bool | Count | Literal["low", "medium", "high"] | None,
        doc("Reasoning: on, off, a token budget or an effort. Default: the model's own."),
    ] = None
    api_key_env: Annotated[EnvName | None, doc("The variable that holds the API key.")] = None
    env: Annotated[dict[EnvName, str], doc("Variables set for the agent's commands.")] = (
        msgspec.field(default_factory=dict)
    )
    pass_env: Annotated[list[EnvName], doc("Variables handed on to the agent's commands.")] = (
        msgspec.field(default_factory=list)
    )
    tools: Annotated[list[Function], doc("Python functions, as `module:function`.")] = (
        msgspec.field(default_factory=list)
    )
    mcp_servers: Annotated[dict[str, McpServerSettings], doc("By name.")] = msgspec.field(
        default_factory=dict
    )
    delegates: Annotated[list[str], doc("Agents that this one may hand tasks to.")] = msgspec.field(
        default_factory=list
    )
    fallback: Annotated[
        list[str | OtherModel], doc("Tried in order when the model stays down.")
    ] = msgspec.field(default_factory=list)
    models: Annotated[list[str | OtherModel], doc("Others that `/model` may choose.")] = (
        msgspec.field(default_factory=list)
    )
    budget: Annotated[BudgetSettings, doc("Limits of spending.")] = msgspec.field(
        default_factory=BudgetSettings
    )
    price: Annotated[PriceSettings | None, doc("Default: that of the `genai-prices` package.")] = (
        None
    )

    @property
    def sandbox_settings(self) -> SandboxSettings | None:
        if isinstance(self.sandbox, SandboxSettings):
            return self.sandbox
        return SandboxSettings() if self.sandbox else None

    @property
    def has_background(self) -> bool:
        return bool(self.sandbox) if self.background is None else self.background

    @property
    def check_settings(self) -> CheckSettings | None:
        if isinstance(self.check, str):
            return CheckSettings(command=self.check)
        return self.check

    @property
    def implied_tools(self) -> list[str]:
        """Those that other keys allow, unless a rule names them."""
        return []

    @property
    def key_variable(self) -> str | None:
        """The variable that holds its API key.

        One vendor's key never goes to another, as it would if only `model` was changed.
        """
        own = VENDOR_KEYS.get(self.vendor)
        if self.api_key_env in VENDOR_KEYS.values() and not getattr(self, "base_url", None):
            return own
        return self.api_key_env or own

    @property
    def credential_variables(self) -> set[str]:
        """All that could pay for the model. None of them enters a sandbox."""
        return {self.key_variable} if self.key_variable else set()

    def __post_init__(self) -> None:
        if isinstance(self.check, str) and not self.check.strip():
            raise ConfigError("the command is empty. Write one, or remove the line.", ("check",))
        for name in self.mcp_servers:
            if not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name) or name == "cauce":
                raise ConfigError("name it with letters, digits and `-`.", ("mcp_servers", name))
        allowed = {name.lower() for name in self.allowed_tools or []}
        for index, name in enumerate(self.ask_tools or []):
            if name.lower() in allowed:
                raise ConfigError(
                    f"`{name}` is also in allowed_tools. Keep it in one of the two lists.",
                    ("ask_tools", index),
                )


class IdForm(NamedTuple):
    """What a platform's ids look like: a pattern, and the same in words."""

    pattern: str
    expected: str


class ChannelSettings(Settings, frozen=True, kw_only=True):
    """The keys that every channel takes.

    A subclass says how it can stream by having `stream_mode`, `stream_drafts` or neither.
    """

    room_form: ClassVar[IdForm] = IdForm(".+", "a room's id")
    thread_form: ClassVar[IdForm] = IdForm(".+", "a thread's id")

    type: Annotated[str, doc("The platform.")]
    id: Annotated[str, doc("What triggers and `cauce send` call it. Default: its `type`.")] = ""
    agent: Annotated[
        str, doc("Answers at first. Default: the first of `agents`, or the only one.")
    ] = ""
    agents: Annotated[list[str], doc("Those that `/agent` may choose.")] = msgspec.field(
        default_factory=list
    )
    allow_from: Annotated[list[str], doc("Ids of those who may write. Empty admits nobody.")] = (
        msgspec.field(default_factory=list)
    )
    approvers: Annotated[
        list[str] | None, doc("Ids of those who may approve or merge. Default: `allow_from`.")
    ] = None
    approval_timeout_secs: Annotated[Duration, doc("Silence for this long denies.")] = 3600.0
    draft_update_interval_ms: EditInterval = 1000
    show_reasoning: Annotated[bool, doc("Show the model's reasoning, as a quote.")] = False
    on_busy: Annotated[
        Literal["queue", "steer", "interrupt"], doc("What a message does in mid-turn.")
    ] = "queue"
    backlog_max_age: Annotated[Duration, doc("Older messages are skipped, with a notice.")] = (
        86400.0
    )
    max_queued: Annotated[Count, doc("Messages waiting in one conversation.")] = 50
    max_message_chars: Annotated[Count, doc("In one incoming message.")] = 200_000
    max_messages_per_minute: Annotated[Count, doc("From one sender.")] = 120
    max_concurrent_turns: Annotated[Count, doc("On this channel. Further turns wait.")] = 1000

    def is_approver(self, sender: str) -> bool:
        listed = self.allow_from if self.approvers is None else self.approvers
        return sender.casefold() in {each.strip().casefold() for each in listed}

    def check_ids(self, pattern: str, expected: str) -> None:
        """A name in place of an id would admit nobody, in silence."""
        for key, ids in (("allow_from", self.allow_from), ("approvers", self.approvers or [])):
            for index, each in enumerate(ids):
                if not re.fullmatch(pattern, each.strip()):
                    raise ConfigError(f"`{each}` is not {expected}.", (key, index))

    def address(self, room: str, thread: str) -> Address:
        """One that a person has written down. Raises unless the platform could have it."""
        if not re.fullmatch(self.room_form.pattern, room):
            raise ConfigError(f"`{room}` is not {self.room_form.expected}.", ("room",))
        if thread and not re.fullmatch(self.thread_form.pattern, thread):
            raise ConfigError(f"`{thread}` is not {self.thread_form.expected}.", ("thread",))
        return Address(room, thread)

    @classmethod
    def offers(cls, mode: StreamMode) -> bool:
        keys = cls.__struct_fields__
        drafts = mode == "partial" and "stream_drafts" in keys
        return mode == "off" or "stream_mode" in keys or drafts

    @property
    def mode(self) -> StreamMode:
        return "off"

    @property
    def message_delay(self) -> float:
        return 0.0


class ModeSettings(ChannelSettings, frozen=True, kw_only=True):
    """For a channel that offers every `stream_mode`."""

    stream_mode: Annotated[StreamMode, doc("How the answer appears.")] = "partial"
    multi_message_delay_ms: Annotated[
        Milliseconds, doc("The least time between messages in `multi_message`.")
    ] = 800

    @property
    def mode(self) -> StreamMode:
        return self.stream_mode

    @property
    def message_delay(self) -> float:
        return self.multi_message_delay_ms / 1000 if self.mode == "multi_message" else 0.0


class DraftSettings(ChannelSettings, frozen=True, kw_only=True):
    """For a channel that either shows a growing draft or waits for the whole answer."""

    stream_drafts: Annotated[bool, doc("Show the answer while it is written.")] = True

    @property
    def mode(self) -> StreamMode:
        return "partial" if self.stream_drafts else "off"
