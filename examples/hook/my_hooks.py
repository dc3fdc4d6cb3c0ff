"""A hook that hides internal host names, and drops what is marked confidential."""

import re

from cauce import SendContext


def check(text: str, context: SendContext) -> str | None:
    if context.kind != "approval" and "CONFIDENTIAL" in text:
        return None
    return re.sub(r"\b[\w-]+\.internal\b", "[internal host]", text)
