"""The contract of a model, whether it is a subprocess, a REST call or a library."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec

from cauce.core.background import Background
from cauce.core.environment import Environment
from cauce.core.errors import CauceError
from cauce.core.events import Fault, Final, FinishReason, Retract, StreamEvent, TextDelta, Usage
from cauce.core.messages import Message, ToolCall
from cauce.core.modes import ModeSwitch
from cauce.core.processes import Launcher, Sandbox
from cauce.core.rules import Boundary
from cauce.core.session import Adopted, OwnCommand, Session, TerminalSession
from cauce.core.settings import ModelSettings
from cauce.core.steering import Steering
from cauce.core.tools import Tools, ToolSpec


class CompletionRequest(msgspec.Struct, frozen=True, kw_only=True):
    """What is left unset comes from the provider's config."""

    messages: list[Message]
    system_prompt: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    tools: list[ToolSpec] = msgspec.field(default_factory=list)


class CompletionResult(msgspec.Struct, frozen=True):
    """The fields mean what they mean in `Final`."""

    content: str
    usage: Usage = msgspec.field(default_factory=Usage)
    finish_reason: FinishReason = "stop"
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    error: str | None = None
    tool_calls: list[ToolCall] = msgspec.field(default_factory=list)
    messages: list[Message] = msgspec.field(default_factory=list)
    fault: Fault | None = None


S = TypeVar("S", bound=ModelSettings, covariant=True)


@dataclass(frozen=True)
class ProviderSpec(Generic[S]):
    """What a provider is built from."""

    model: str
    """What follows the first slash of the `model` key; empty if there is none."""
    settings: S
    boundary: Boundary = field(default_factory=Boundary)
    gather_secs: float = 0.0
    """How long deltas may wait, to be read together. In a crowd they wait longer."""
    environ: Environment = field(default_factory=dict, repr=False, compare=False)
    """Where keys and addresses are looked up. It includes the `.env` beside the config."""
    launcher: Launcher | None = field(default=None, repr=False, compare=False)
    """The service's, which ends what was started through it. None outside a service."""


@dataclass(frozen=True)
class SessionSpec:
    """What one conversation adds to its agent's settings."""

    workdir: Path
    tools: Tools | None = None
    """Those that cauce runs, to be offered beside the provider's own."""
    sandbox: Sandbox | None = None
    """If there is one, every program of the session must be started through it."""
    steering: Steering = field(default_factory=Steering)
    """A session that never takes from it leaves each message for the next turn."""
    switch: ModeSwitch = field(default_factory=ModeSwitch)
    background: Background = field(default_factory=Background)
    """A session that never reports to it must leave nothing at work after a turn."""
    native_tools: frozenset[str] = frozenset()
    """The names of those in `tools` of which an agent CLI has its own, such as `bash`."""


class Provider(ABC):
    """The adapter for one model. Whoever built it owns it, and closes it.

    Bad config and failure to start raise. A later failure is a result with a finish reason.
    """

    settings_type: ClassVar[type[ModelSettings]] = ModelSettings
    """The keys that `model_config` may hold."""

    supports_streaming: bool = False
    supports_streaming_tool_events: bool = False
    """Whether tool events arrive in mid-stream, and not only at the end."""
    supports_sandbox: bool = False
    """Whether `open_session` heeds `SessionSpec.sandbox`. If not, `sandbox` is refused."""
    supports_undo: bool = False
    """Whether its own session forgets the turns that `Turn.history` no longer has."""
    supports_modes: bool = False
    """Whether its own session heeds `SessionSpec.switch`. If not, it gets no turn in `plan` or
    `ask` mode."""
    wants_native_tools: bool = False
    """Whether its own session is also given cauce's shell, file tools and `present_plan`."""
    context_tokens: int | None = None
    """If known, a conversation is compacted before it outgrows this."""
    linger_secs: float = 0.0
    """How long one of its idle sessions is worth keeping."""
    spares_wanted: int = 0
    """How many sessions a service should prepare ahead."""

    @property
    def processes(self) -> dict[str, int]:
        """How many it has in each state, for a status page."""
        return {}

    @property
    def context_window(self) -> int | None:
        """How many tokens the model takes in, if that is known."""
        return self.context_tokens

    @property
    def has_own_sessions(self) -> bool:
        """Whether it has an `open_session`, and so runs tools and processes by itself."""
        return type(self).open_session is not Provider.open_session

    @abstractmethod
    async def complete(self, request: CompletionRequest) -> CompletionResult: ...

    async def stream(self, request: CompletionRequest) -> AsyncGenerator[StreamEvent, None]:
        """Events ending in one `Final`. By default, the result of `complete` in one piece."""
        result = await self.complete(request)
        if result.content:
            yield TextDelta(result.content)
        for call in result.tool_calls:
            yield call
        yield result.usage
        yield Final(
            result.content,
            result.finish_reason,
            result.usage,
            result.error,
            result.metadata,
            result.messages,
            result.fault,
        )

    async def start(self) -> str | None:
        """Do ahead of time the checks and loading that the first request would do.

        Calling it is optional. It may return a line for the operator, such as who pays.
        """
        return None

    async def check(self) -> str:
        """For `cauce doctor`: try the login or the key at no cost. Raises what is wrong."""
        return await self.start() or "it starts"

    async def price(self, usage: Usage) -> Usage:
        """With its cost, or with its tokens marked as of unknown price."""
        if usage.cost_usd:
            return usage
        return msgspec.structs.replace(usage, unpriced=usage.input + usage.output)

    def open_session(self, spec: SessionSpec) -> Session | None:
        """A session, if this provider keeps conversations and runs tools by itself."""
        return None

    async def own_commands(self, folder: Path) -> list[OwnCommand]:
        """Those that its session in `folder` would run for a `Turn.typed` that names them."""
        return []

    async def terminal_sessions(self, project: Path, most: int) -> list[TerminalSession]:
        return []

    async def adopt(self, session: TerminalSession) -> Adopted:
        raise CauceError("This model has no sessions to go on from.")

    async def close(self) -> None:
        return None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


async def collect(events: AsyncGenerator[StreamEvent, None]) -> CompletionResult:
    """`complete`, for a provider whose native form is a stream."""
    calls: list[ToolCall] = []
    async with aclosing(events):
        async for event in events:
            if isinstance(event, ToolCall):
                calls.append(event)
            elif isinstance(event, Retract):
                del calls[len(calls) - event.calls :]
            elif isinstance(event, Final):
                return CompletionResult(
                    event.content,
                    event.usage,
                    event.finish_reason,
                    event.metadata,
                    event.error,
                    calls if event.finish_reason == "tool_calls" else [],
                    event.messages,
                    event.fault,
                )
    raise RuntimeError("the provider's stream ended without a Final")
