"""Put an AI agent in a chat room. Whatever `__all__` holds keeps working in later releases."""

from typing import TYPE_CHECKING, Any

from cauce.core.errors import CauceError, ConfigError, StartError
from cauce.core.events import Final, Notice, Retract, StreamEvent, TextDelta, Usage
from cauce.core.hook import SendContext
from cauce.core.messages import (
    ImagePart,
    Message,
    PreExecutedToolCall,
    PreExecutedToolResult,
    TextPart,
    ToolCall,
    ToolResult,
)
from cauce.core.provider import (
    CompletionRequest,
    CompletionResult,
    Provider,
    ProviderSpec,
)
from cauce.core.tools import ToolSpec
from cauce.providers.claude_code.stream import stream_claude
from cauce.providers.claude_code.stream_events import ClaudeEvent
from cauce.providers.registry import Registry, default_registry

if TYPE_CHECKING:
    from cauce.app.change import ReloadReport
    from cauce.app.service import serve

__all__ = [
    "CauceError",
    "ClaudeEvent",
    "CompletionRequest",
    "CompletionResult",
    "ConfigError",
    "Final",
    "ImagePart",
    "Message",
    "Notice",
    "PreExecutedToolCall",
    "PreExecutedToolResult",
    "Provider",
    "ProviderSpec",
    "Registry",
    "ReloadReport",
    "Retract",
    "SendContext",
    "StartError",
    "StreamEvent",
    "TextDelta",
    "TextPart",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Usage",
    "default_registry",
    "serve",
    "stream_claude",
]


def __getattr__(name: str) -> Any:
    """The service is imported on first use, so that a program that only wants a model is quick."""
    if name == "serve":
        from cauce.app.service import serve

        return serve
    if name == "ReloadReport":
        from cauce.app.change import ReloadReport

        return ReloadReport
    raise AttributeError(f"module 'cauce' has no attribute {name!r}")
