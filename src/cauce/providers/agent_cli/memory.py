"""What a CLI's own session holds of a conversation, and what it must be told of the rest.

It lacks the turns that another model took, and perhaps the end of one that was cut off. Those are
retold from cauce's record. After `/undo` it holds too much, so a new session is told what stays.
"""

from typing import NamedTuple

from cauce.core.events import Final
from cauce.core.messages import ImagePart, flatten
from cauce.core.sequences import latest_that_fit
from cauce.core.session import PastTurn, Turn
from cauce.core.state import UNDONE, WORKDIR, State, TextKey

MAX_RETOLD_CHARS = 300_000
"""About half of the smallest context that these CLIs work with."""
MAX_RETOLD_IMAGE_BYTES = 8 << 20


def retold(missed: list[PastTurn]) -> str:
    """What goes before a message. Empty if nothing was missed."""
    earlier = flatten([each for past in missed for each in past.messages])
    if not earlier:
        return ""
    return (
        "Earlier turns of this conversation, which you have not seen, or only in part:\n\n"
        f"<history>\n{earlier}\n</history>\n\nThe new message follows."
    )


def latest_turns_that_fit(missed: list[PastTurn]) -> list[PastTurn]:
    return latest_that_fit(missed, lambda past: len(flatten(past.messages)), MAX_RETOLD_CHARS)


def latest_images_that_fit(images: list[ImagePart]) -> list[ImagePart]:
    return latest_that_fit(images, lambda image: len(image.data), MAX_RETOLD_IMAGE_BYTES)


def images_to_resend(missed: list[PastTurn], after_failure: bool) -> tuple[list[ImagePart], str]:
    """The images of the turns that are retold, and a notice if any is left out.

    An image may be why the last turn failed, and would then fail every later one.
    """
    images = [image for past in missed for message in past.messages for image in message.images]
    kept = [] if after_failure else latest_images_that_fit(images)
    if left_out := len(images) - len(kept):
        return kept, f"⚠ The model no longer sees {left_out} of the earlier images."
    return kept, ""


class Resumption(NamedTuple):
    """How a turn is given to the CLI."""

    session: str | None
    """None for a new one."""
    missed: list[PastTurn]


class Memory:
    """The entries of a conversation's state that belong to one CLI. It is a value."""

    def __init__(self, name: str) -> None:
        self._session = TextKey(f"{name}_session")
        self._folder = TextKey(f"{name}_folder")
        """A session is bound to its folder, which `/merge` removes."""
        self._seen = TextKey(f"{name}_seen")
        """The last turn that the session took."""
        self._in_doubt = TextKey(f"{name}_in_doubt")
        """The first turn that it may not hold whole. Empty once a turn has finished."""

    def session_in(self, state: State) -> str | None:
        is_elsewhere = self._folder.read(state) != WORKDIR.read(state)
        if is_elsewhere or self._seen.read(state) in ("", *UNDONE.read(state)):
            return None
        return self._session.read(state)

    def was_dropped(self, state: State) -> bool:
        """Its last session was given up, as after a failure."""
        return bool(self._session.read(state)) and not self._seen.read(state)

    def resumption(self, turn: Turn) -> Resumption:
        ids = [past.id for past in turn.history]
        seen, in_doubt = self._seen.read(turn.state), self._in_doubt.read(turn.state)
        if seen not in ids or not self.session_in(turn.state):
            return Resumption(None, turn.history)
        first_missed = ids.index(in_doubt) if in_doubt in ids else ids.index(seen) + 1
        return Resumption(self._session.read(turn.state), turn.history[first_missed:])

    def taken(self, turn: Turn, session: str, missed: list[PastTurn]) -> dict[str, str]:
        first_told = missed[0].id if missed else turn.id
        entries = self._session.entry(session) | self._seen.entry(turn.id)
        entries |= self._folder.entry(WORKDIR.read(turn.state))
        return entries | self._in_doubt.entry(first_told)

    def ended(self, turn: Turn, final: Final, holds_too_much: bool) -> dict[str, str]:
        """A session may itself be why a turn fails, as one with a call that has no result.

        So it is kept only through a passing failure, and not through a second one.
        """
        may_pass = final.fault == "down" and not self._in_doubt.read(turn.state)
        if holds_too_much or (final.finish_reason == "error" and not may_pass):
            return self._seen.entry("")
        return self._in_doubt.entry("") if final.finish_reason == "stop" else {}
