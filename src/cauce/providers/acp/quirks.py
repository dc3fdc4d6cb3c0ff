"""Where one ACP agent differs from what the protocol would have a client expect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quirks:
    """The defaults are for an agent of which nothing is known."""

    tool_name_in: str = "title"
    """The key of a call that begins with its tool's name."""
    command_is_title: bool = False
    """A command comes as the call's title, and not in its input."""
    has_tool_server: bool = False
    """Its settings name cauce's MCP server, so the session does not."""
    has_instructions: bool = False
    """Its settings hold the system prompt. Otherwise that goes with a process's first message."""
    joins_prompts: bool = False
    """A second prompt joins the running turn."""
    counts_each_answer: bool = False
    """A `usage_update` follows each whole answer of the model. Without one, it was broken off."""
    max_tokens_is_of_context: bool = False
    """It stops with `max_tokens` when its context is full, and not when an answer is cut."""
    restarts_as_new_message: bool = False
    """An answer that was cut comes again under a new `messageId`, and without end."""
    usage_is_of_last_request: bool = False
    cache_is_in_input: bool = False
