"""Put an AI agent in a chat room. Whatever `__all__` holds keeps working in later releases."""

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
    "stream_claude",
]
