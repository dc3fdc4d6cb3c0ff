"""When a conversation's folder is removed, once the conversation is over.

A race stores these as JSON, so their class and field names are part of the store's format.
"""

import msgspec


class IfUnused(msgspec.Struct, frozen=True, tag=True):
    """Only if it is untouched, or all that it holds is merged."""

    is_unattended: bool = False
    """It is of a firing that no person has gone on with, so files that git ignores are no work."""


class IfCopied(msgspec.Struct, frozen=True, tag=True):
    """Only if it holds nothing but this commit, from which a race's attempts began."""

    commit: str


class Always(msgspec.Struct, frozen=True, tag=True):
    """Whatever it holds."""

    commit: str
    """The one from which the attempt began."""
    keep_at: str
    """The ref at which its work is kept, if it holds more than that commit."""


Removal = IfUnused | IfCopied | Always
IF_UNUSED = IfUnused()
