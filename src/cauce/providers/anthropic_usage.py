"""Anthropic's token counts, which its API and Claude Code report in the same form."""

from cauce.core import wire
from cauce.core.events import Usage
from cauce.core.wire import Json


def read_usage(counts: Json) -> Usage:
    """Its `input_tokens` leaves out what was read from the cache or written to it."""
    read = wire.number(counts, "cache_read_input_tokens")
    written = wire.number(counts, "cache_creation_input_tokens")
    fresh = wire.number(counts, "input_tokens")
    return Usage(fresh + read + written, wire.number(counts, "output_tokens"), read, written)
