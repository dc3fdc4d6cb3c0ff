"""How freely an agent works in one room, as `/mode` has set it."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

Asking = Literal["default", "ask", "auto"]
_BY_STRICTNESS: list[Asking] = ["auto", "default", "ask"]

PLAN_FIRST = (
    "Plan mode is on: nothing may be run or changed until the user has approved a plan. "
    "Read what you need, then present your plan with the tool that is there for it."
)


class Mode(msgspec.Struct, frozen=True, omit_defaults=True):
    """A room's mode, stored as JSON. The default leaves the configured rules as they are."""

    asking: Asking = "default"
    planning: bool = False
    """Nothing changes until a plan is approved. From then on, `asking` holds."""

    @property
    def name(self) -> str:
        return "plan" if self.planning else self.asking

    @property
    def is_strict(self) -> bool:
        """It withholds something that the rules allow."""
        return self.planning or self.asking == "ask"

    def is_looser_than(self, other: "Mode") -> bool:
        if other.planning and not self.planning:
            return True
        return _BY_STRICTNESS.index(self.asking) < _BY_STRICTNESS.index(other.asking)

    def and_also(self, other: "Mode") -> "Mode":
        """The mode that withholds all that either does."""
        asking = max(self.asking, other.asking, key=_BY_STRICTNESS.index)
        return Mode(asking, self.planning or other.planning)

    def without_auto(self) -> "Mode":
        """What passes to another conversation. Like a grant, `auto` stays with its own."""
        return Mode(planning=self.planning) if self.asking == "auto" else self

    def after_plan(self) -> "Mode":
        return Mode(self.asking)


@dataclass
class ModeSwitch:
    """The mode of a conversation's running turn. Its session owns it, and its tools read it."""

    mode: Mode = field(default_factory=Mode)

    def approve_plan(self) -> None:
        self.mode = self.mode.after_plan()
