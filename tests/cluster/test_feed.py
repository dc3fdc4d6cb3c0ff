"""What a gateway passes on while it catches up with a turn."""

from cauce.cluster.feed import OpenRequests
from cauce.core.events import Question, RequestWithdrawn, TextDelta, Usage


def test_an_answered_request_is_dropped_and_an_open_one_keeps_its_place():
    old, new = Question("old", "Which?", []), Question("new", "And now?", [])
    text, usage = TextDelta("So."), Usage(1, 1)
    requests = OpenRequests()
    assert requests.without_answered([old, text], backlog=True) == []
    assert requests.without_answered([RequestWithdrawn("old"), new], backlog=True) == [text]
    assert requests.without_answered([usage], backlog=False) == [new, usage]
    late = RequestWithdrawn("new")
    assert requests.without_answered([late], backlog=False) == [late]
