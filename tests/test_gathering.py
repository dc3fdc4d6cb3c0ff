from contextvars import copy_context

import pytest

from cauce.gathering import LEAD_SECS, Cadence, cadence, secs_to_gather

USUAL, INTERVAL = 0.04, 1.5


def wait(streams, now=0.0, due_at=None, reads=100):
    def decide():
        cadence.set(None if due_at is None else Cadence(due_at, INTERVAL))
        return secs_to_gather(USUAL, streams, reads, now)

    return copy_context().run(decide)


@pytest.mark.parametrize("streams", [1, 1000])
def test_the_first_words_are_never_held_up(streams):
    assert wait(streams, reads=5) == 0


def test_a_lone_stream_waits_about_its_usual_time_however_far_off_the_draft_is():
    assert wait(1, due_at=INTERVAL) == pytest.approx(USUAL, rel=0.1)


@pytest.mark.parametrize("due_at", [None, -10.0])
def test_with_no_draft_in_sight_a_crowd_waits_a_fifth_of_a_second(due_at):
    assert wait(1000, due_at=due_at) == pytest.approx(0.2)


@pytest.mark.parametrize("streams", [1, 100, 500, 1000])
def test_a_stream_is_read_just_before_every_draft(streams):
    now, reads = 0.0, []
    for due_at in (INTERVAL, 2 * INTERVAL, 3 * INTERVAL):
        while now < due_at:
            reads.append(now := now + wait(streams, now, due_at))
        assert any(due_at - 2.001 * LEAD_SECS <= read < due_at for read in reads)
    assert streams < 1000 or len(reads) <= 4
