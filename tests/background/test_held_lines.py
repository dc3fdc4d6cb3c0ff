"""What the real CLI does only after minutes of a stalled stream."""

from cauce.providers.claude_code.held_lines import HeldLines


def test_an_answer_that_replaces_a_stalled_stream_lets_its_subagent_work():
    held, subagents = HeldLines(), {"type": "assistant", "parent_tool_use_id": "call"}
    held.begin_turn()
    held.hold({"type": "stream_event", "event": {"type": "message_start", "message": {"id": "a"}}})
    assert held.hold(subagents) and held.release() is None
    for kind in ("tool_use", "text"):
        held.hold({"type": "assistant", "message": {"id": "b", "content": [{"type": kind}]}})
    assert held.release() == subagents
