"""One thing that is wrong, and the words for each sort of it. No I/O."""

import re
from dataclasses import asdict, dataclass
from typing import Literal

from cauce.core.wire import Json
from cauce.gateway.outage import Outage
from cauce.output.policy import OutputPolicy
from cauce.output.wording import abridged
from cauce.store.failures import FailedTurn

Kind = Literal["store", "cluster", "token", "agent", "channel", "budget", "schedule", "turn"]
"""The most pressing comes first."""

APPLY = "send `/reload` or restart cauce"

# A `Final` has no HTTP status, so a 401 or 403 is known by the remedy that each provider gives.
_KEY_REMEDY = re.compile(
    r"Check the (?:API )?key in \S+\.|Log in again\.|Run `claude auth login`[^.]*\."
)


@dataclass(frozen=True)
class Problem:
    """An entry of the status view's `problems`. Its texts are plain, and not yet masked."""

    kind: Kind
    title: str
    detail: str
    remedy: str
    at: float | None = None
    channel: str = ""
    room: str = ""

    def shown(self, policy: OutputPolicy) -> Json:
        """`channel` and `room` stay as they are, since the page finds a room by them."""
        return asdict(self) | {
            "title": policy.redact(self.title),
            "detail": abridged(policy.redact(self.detail)),
            "remedy": policy.redact(self.remedy),
        }


def of_failed_turn(channel: str, failed: FailedTurn) -> Problem:
    turn = f"A turn of {failed.origin}" if failed.origin else "A turn"
    again = "send `/retry` in that room"
    if failed.origin:
        again = "let it fire again"
    elif failed.ending == "not_begun":
        again = "send the message again"
    go_on = "Reply to it with “continue”" if failed.origin else "Say “continue” in that room"
    kind: Kind = "turn"
    if about_key := _KEY_REMEDY.search(failed.cause):
        kind, title = "token", "The model's key was refused"
        remedy = f"{about_key[0]} Then {APPLY}, and {again}."
    elif failed.ending == "timeout":
        title, remedy = f"{turn} ran out of time", f"{go_on}, or raise `timeout`."
    elif failed.ending == "interrupted":
        title, remedy = f"{turn} was interrupted", f"See what it has done so far. {go_on}."
    elif failed.ending == "not_begun":
        title, remedy = f"{turn} could not begin", f"Deal with the cause, then {again}."
    elif "“continue”" in failed.cause:  # It was cut short, and its work so far stands.
        title, remedy = f"{turn} was cut short", f"{go_on}."
    else:
        title, remedy = f"{turn} failed", f"Deal with the cause, then {again}."
    return Problem(kind, title, failed.cause, remedy, failed.at, channel, failed.place.room)


def of_more_failed_turns(count: int) -> Problem:
    return Problem(
        "turn",
        f"Earlier failed turns: {count} more",
        "Only the latest are listed.",
        "Deal with those above, and these are listed in their place.",
    )


def of_left_out_agent(name: str, outage: Outage) -> Problem:
    remedy = f"Deal with the cause, then {APPLY}."
    return Problem("agent", f"The agent {name} did not start", outage.cause, remedy, outage.at)


def of_missing_worker(agent: str, label: str) -> Problem:
    detail = f"It runs on a worker with the label {label}, and none is connected."
    return Problem(
        "agent", f"No worker runs {agent}", detail, f"Start `cauce worker --label {label}`."
    )


def of_channel(name: str, outage: Outage, has_ended: bool) -> Problem:
    """One that `has_ended`, or never started, does not try again by itself."""
    kind: Kind = "channel"
    if outage.is_refused_token:
        kind, title = "token", f"The token of {name} was refused"
        remedy = f"Put a valid token in the `.env` beside the config, then {APPLY}."
    elif has_ended:
        title, remedy = f"The channel {name} did not start", f"Deal with the cause, then {APPLY}."
    else:
        title, remedy = f"{name} is not connected", "cauce keeps trying. Deal with the cause."
    return Problem(kind, title, outage.cause, remedy, outage.at, name)
