"""The secret values that a conversation's tools have shown, as they are kept in its state."""

from collections.abc import Mapping

import msgspec

from cauce.core.messages import PreExecutedToolResult, ToolResult
from cauce.core.session import LEARNT
from cauce.output.learnt import Learnt
from cauce.store.conversations import StoredTurn


def learnt_in(state: Mapping[str, str], turns: list[StoredTurn]) -> Learnt:
    """A conversation whose state has no list yet learns from the results that it has stored."""
    if state.get(LEARNT):
        return Learnt(msgspec.json.decode(state[LEARNT], type=list[str]))
    learnt = Learnt()
    messages = [message for turn in turns if turn.final for message in turn.final.record]
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolResult | PreExecutedToolResult):
            learnt.learn(part.content)
    return learnt


def learnt_state(learnt: Learnt) -> dict[str, str]:
    """The state that holds these values."""
    return {LEARNT: msgspec.json.encode(learnt.values).decode()}
