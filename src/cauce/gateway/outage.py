"""Why a channel or an agent does not work, kept for the status view."""

import re
import time
from dataclasses import dataclass
from typing import Self

from cauce.core.errors import CauceError
from cauce.core.progress import BUG

# A refusal has no class of its own, so it is known by the words of the channels' errors.
_REFUSED_TOKEN = re.compile(r"refused (the|a) (access )?token|Put a valid token")


@dataclass(frozen=True)
class Outage:
    """The latest error that keeps it from working, and when that came."""

    cause: str
    """It has not been masked."""
    at: float
    """Seconds since 1970."""

    @classmethod
    def of(cls, error: Exception) -> Self:
        return cls(str(error) if isinstance(error, CauceError) else BUG, time.time())

    @property
    def is_refused_token(self) -> bool:
        return _REFUSED_TOKEN.search(self.cause) is not None
