"""What a Claude session holds of a conversation, and what it must be told of the rest.

The CLI keeps its own copy of the conversation. That copy lacks the turns that another model took,
and the end of a turn in which the CLI was killed. Those are retold from cauce's record. After
`/undo`, or a crash whose turn is run again, it holds too much. It is then forked at the end of the
last turn that stays.
"""

from typing import NamedTuple

from cauce.core.session import PastTurn, Turn
from cauce.core.state import ABANDONED, UNDONE, ListKey, State, TextKey

SESSION = TextKey("claude_session")
SEEN = TextKey("claude_seen")
"""The last turn that the Claude session took. Later ones were another model's."""
IN_DOUBT = TextKey("claude_in_doubt")
"""The first turn that the Claude session may not hold whole. Empty once a turn has finished."""
LAST_MESSAGE = TextKey("claude_last_message")
"""The id of the last message that cauce has seen in the Claude session."""
_RID_OF = TextKey("claude_rid_of")
"""The last `ABANDONED` turn that the Claude session is known not to hold."""
_NO_TURN = "no turn"
"""As `SEEN`, it makes the next turn fork from the last `_Mark`."""
_KEPT_MARKS = 31


class Resume(NamedTuple):
    """A Claude session to go on with."""

    session: str
    at: str = ""
    """If set, a new session is forked from that message, and lacks all that came after it."""
    file: str = ""
    """Set for a session of the person's own, which is only ever forked."""

    @property
    def is_fork(self) -> bool:
        return bool(self.at or self.file)


class _Mark(NamedTuple):
    """Where a turn ended in a Claude session."""

    turn: str
    end: Resume


_MARKS = ListKey("claude_marks", list[_Mark])


class Attempt(NamedTuple):
    """One way to give the CLI a turn."""

    resume: Resume | None
    """None for a new session."""
    missed: list[PastTurn]
    """The turns to retell."""


def session_to_resume(state: State) -> Resume | None:
    if SEEN.read(state) in ("", _NO_TURN, *UNDONE.read(state)) or _may_hold_abandoned(state):
        return None
    return Resume(SESSION.read(state))


def _may_hold_abandoned(state: State) -> bool:
    """`SEEN` cannot tell, since the CLI is given a turn before that is stored."""
    return ABANDONED.read(state) != _RID_OF.read(state)


def attempts(turn: Turn) -> list[Attempt]:
    """The best comes first. A new session is the last resort, since an old one can be gone."""
    anew = Attempt(None, turn.history)
    ids = [past.id for past in turn.history]
    seen, in_doubt = SEEN.read(turn.state), IN_DOUBT.read(turn.state)
    if not seen:
        return [anew]
    if seen not in ids or _may_hold_abandoned(turn.state):
        for mark in reversed(_MARKS.read(turn.state)):
            if mark.turn in ids:
                return [Attempt(mark.end, turn.history[ids.index(mark.turn) + 1 :]), anew]
        return [anew]
    first_missed = ids.index(seen) + 1
    if in_doubt in ids:
        first_missed = min(first_missed, ids.index(in_doubt))
    return [Attempt(Resume(SESSION.read(turn.state)), turn.history[first_missed:]), anew]


def taken(turn: Turn, attempt: Attempt) -> dict[str, str]:
    """The entries to store when the CLI has taken the turn."""
    entries = SEEN.entry(turn.id) | _RID_OF.entry(ABANDONED.read(turn.state))
    if turn.compact:  # Nothing is retold with the command to compact.
        return {} if attempt.missed else entries
    first_told = attempt.missed[0].id if attempt.missed else turn.id
    return entries | IN_DOUBT.entry(first_told)


def finished(turn: Turn) -> dict[str, str]:
    """The entries to store when the CLI has finished the turn, and so holds all of it."""
    return {} if turn.compact else IN_DOUBT.entry("")


def marked(state: State, turn_id: str, end: Resume) -> dict[str, str]:
    """The entry by which the session can later go back to the end of this turn."""
    earlier = [mark for mark in _MARKS.read(state) if mark.turn != turn_id]
    return _MARKS.entry([*earlier, _Mark(turn_id, end)][-_KEPT_MARKS:])


def ran_ahead() -> dict[str, str]:
    """The entry for a session that holds more than the history does. It is forked, as for undo."""
    return SEEN.entry(_NO_TURN)


def adopted(turn_id: str, session: Resume) -> dict[str, str]:
    """The entries of a conversation whose first turn stands for a session from a terminal."""
    return SEEN.entry(_NO_TURN) | _MARKS.entry([_Mark(turn_id, session)])


def not_taken(turn: Turn, attempt: Attempt) -> dict[str, str]:
    """The entries that undo `taken`, since another model may take the turn."""
    before = turn.state if attempt.resume else {}
    return {key.name: key.read(before) for key in (SEEN, IN_DOUBT, _RID_OF)}
