"""What a person's `always` allows for the rest of a conversation, and `forever` beyond it."""

from typing import Literal

import msgspec

GrantKind = Literal["prefix", "command", "line", "edits", "file", "tool", "host"]


class Grant(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request lists the grants that would cover it, and passes if each of them is held.

    Grants are stored as JSON, so the names of the fields and kinds are part of the store's format.

    | Kind      | Covers                                                    |
    |-----------|-----------------------------------------------------------|
    | `prefix`  | commands that begin with the words in `subject`           |
    | `command` | that one command                                          |
    | `line`    | that whole command line, which holds a destructive one    |
    | `edits`   | writes in the folder                                      |
    | `file`    | writes to that one file                                   |
    | `tool`    | calls of that tool; for a file tool, within the folder    |
    | `host`    | connections from the sandbox to that host                 |
    """

    kind: GrantKind
    subject: str = ""
    agent: str = ""
    """Set, with `folder`, by the session that made the request."""
    folder: str = ""

    @property
    def label(self) -> str:
        match self.kind:
            case "prefix":
                return f"{self.subject} …"
            case "edits":
                return "edits in the working directory"
            case "file":
                return f"edits of {self.subject}"
        return self.subject

    def bound_to(self, agent: str, folder: str) -> "Grant":
        """One that a delegate has bound stays the delegate's."""
        if self.agent:
            return self
        return Grant(self.kind, self.subject, agent.casefold(), folder)
