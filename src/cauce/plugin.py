"""What a channel or a provider from another package builds on. `__all__` is a promise here too."""

from cauce.core.channel import (
    Address,
    Attachment,
    Channel,
    Choice,
    Cleared,
    ClearedFile,
    Draft,
    EditedMessage,
    Inbox,
    Incoming,
    Post,
    Press,
)
from cauce.core.errors import ChannelError, MarkupRefused, MessageGone, RateLimited, Unreachable
from cauce.core.settings import ChannelSettings, DraftSettings, ModelSettings, ModeSettings

__all__ = [
    "Address",
    "Attachment",
    "Channel",
    "ChannelError",
    "ChannelSettings",
    "Choice",
    "Cleared",
    "ClearedFile",
    "Draft",
    "DraftSettings",
    "EditedMessage",
    "Inbox",
    "Incoming",
    "MarkupRefused",
    "MessageGone",
    "ModeSettings",
    "ModelSettings",
    "Post",
    "Press",
    "RateLimited",
    "Unreachable",
]
