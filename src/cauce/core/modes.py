"""How freely an agent works in one room, as `/mode` has set it."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

Asking = Literal["default", "ask", "auto"]

PLAN_FIRST = (
    "Plan mode is on: nothing may be run or changed until the user has approved a plan. "
    "Read what you need, then present your plan with the tool that is there for it."
)


class Mode(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is stored as JSON. The default leaves the configured rules as they are."""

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

    def after_plan(self) -> "Mode":
        return Mode(self.asking)


@dataclass
class ModeSwitch:
    """The mode of a conversation's running turn. Its session owns it, and its tools read it."""

    mode: Mode = field(default_factory=Mode)

    def approve_plan(self) -> None:
        self.mode = self.mode.after_plan()
