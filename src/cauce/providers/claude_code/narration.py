"""The model's words, each given once. A pure state machine.

The CLI sends a block twice: as deltas, which are a draft that it may abandon, and then whole in an
`assistant` event, which is the record. A block may also come whole with no deltas before it.
"""

from dataclasses import dataclass, field

from cauce.core import wire
from cauce.core.events import Retract, TextDelta
from cauce.core.wire import Json
from cauce.providers.claude_code.blocks import is_synthetic

Change = TextDelta | Retract


@dataclass
class _Block:
    """One block of text or reasoning, as far as it has been streamed."""

    kind: str
    message: str
    index: int
    lead: str
    """The blank line that parts it from the block before."""
    pieces: list[str] = field(default_factory=list)
    recorded: bool = False

    @property
    def given(self) -> str:
        return self.lead + "".join(self.pieces)

    def delta(self, text: str) -> TextDelta:
        return TextDelta(text) if self.kind == "text" else TextDelta(reasoning=text)


class Narration:
    """The text and reasoning of one turn, each piece given once. Its reader owns it."""

    def __init__(self, between_blocks: str) -> None:
        self._between = between_blocks
        self._blocks: list[_Block] = []
        self._message = ""
        self._ran_out = ""
        """The message that `max_tokens` cut. The CLI has the model go on in the next one."""

    @property
    def text(self) -> str:
        return "".join(block.given for block in self._blocks if block.kind == "text")

    def take(self) -> str:
        """Close this stretch of narration, as a tool call does, and return its text."""
        text, self._blocks = self.text, []
        return text

    def feed(self, event: Json) -> list[Change]:
        if event.get("parent_tool_use_id"):
            return []  # A subagent talks to the agent, not to the reader.
        if event.get("type") == "stream_event":
            return self._streamed(event, wire.table(event, "event"))
        if event.get("type") != "assistant" or is_synthetic(event):
            return []
        message = wire.table(event, "message")
        changes: list[Change] = []
        for block in wire.tables(message, "content"):
            kind = wire.text(block, "type")
            if kind in ("text", "thinking") and (whole := wire.text(block, kind)):
                changes += self._record(kind, wire.text(message, "id"), whole)
        return changes

    def drop_drafts(self) -> list[Change]:
        return self._withdraw([block for block in self._blocks if not block.recorded])

    def _streamed(self, envelope: Json, event: Json) -> list[Change]:
        delta = wire.table(event, "delta")
        if event.get("type") == "content_block_delta":
            kind = "thinking" if delta.get("type") == "thinking_delta" else "text"
            piece = wire.text(delta, kind)
            return [self._extend(kind, wire.number(event, "index"), piece)] if piece else []
        if event.get("type") == "message_start":
            self._message = wire.text(wire.table(event, "message"), "id")
            return self.drop_drafts()
        if delta.get("stop_reason") == "max_tokens":
            self._ran_out = self._message
        if abandoned := wire.table(envelope, "abandoned_blocks"):
            first = wire.number(abandoned, "from_block_index")
            return self._withdraw(
                [b for b in self._blocks if b.message == self._message and b.index >= first]
            )
        return []

    def _extend(self, kind: str, index: int, piece: str) -> TextDelta:
        last = self._blocks[-1] if self._blocks else None
        if last and not last.recorded and (last.kind, last.index) == (kind, index):
            last.pieces.append(piece)
            return last.delta(piece)
        block = self._open(kind, self._message, index, piece)
        return block.delta(block.given)

    def _open(self, kind: str, message: str, index: int, piece: str) -> _Block:
        before = next((block for block in reversed(self._blocks) if block.kind == kind), None)
        goes_on = before is None or (bool(self._ran_out) and before.message == self._ran_out)
        self._blocks.append(_Block(kind, message, index, "" if goes_on else self._between, [piece]))
        return self._blocks[-1]

    def _record(self, kind: str, message: str, whole: str) -> list[Change]:
        draft = next((b for b in self._blocks if not b.recorded and b.kind == kind), None)
        if draft and whole.startswith(drafted := "".join(draft.pieces)):
            draft.pieces, draft.recorded = [whole], True
            return [draft.delta(whole[len(drafted) :])] if len(whole) > len(drafted) else []
        changes = self.drop_drafts() if draft else []
        block = self._open(kind, message, 0, whole)
        block.recorded = True
        return [*changes, block.delta(block.given)]

    def _withdraw(self, blocks: list[_Block]) -> list[Change]:
        """Only a tail can be withdrawn, so what follows the first of `blocks` goes with it."""
        if not blocks:
            return []
        first = next(at for at, block in enumerate(self._blocks) if block is blocks[0])
        self._blocks, gone = self._blocks[:first], self._blocks[first:]
        text = sum(len(block.given) for block in gone if block.kind == "text")
        return [Retract(text, sum(len(block.given) for block in gone) - text)]
