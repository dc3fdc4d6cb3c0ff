import sys

import pytest

from tests.chaos.run import FAILURES, Chaos, storm
from tests.chaos.triggers import Triggers


@pytest.mark.timeout(400)
@pytest.mark.skipif(sys.platform != "linux", reason="orphans are found through /proc")
async def test_nothing_is_lost_or_doubled(synapse, tmp_path):
    tally = await storm(synapse, tmp_path, turns=24, seed=1, lives=(0.7, 2.5))
    assert not any(tally[name] for name in FAILURES), str(tally)
    assert tally["whole"] + tally["interrupted"] + tally["set aside"] == 24
    assert tally["kills"] > 1 and tally["ended in storm"] > 0 and tally["whole"] > 5, str(tally)
    assert tally["deliveries"] == 6 and tally["times fired"] > 1, str(tally)


def test_the_judge_sees_each_kind_of_failure():
    chaos = Chaos(1, 3)
    chaos.judge(["t0w0 t0w1", "t0w0 t0end"], [0, 1])
    chaos.judge(["t2end", "t2end"], [2])
    assert all(chaos.tally[name] for name in ("unanswered", "doubled", "incomplete", "frozen"))


TICK, LATE = "Schedule tick: tickend", "Schedule tick (late by 2 s): tickend"
HOOK = "Webhook ci: hook0end"


@pytest.mark.parametrize(
    ("texts", "times", "failure"),
    [
        ([HOOK, TICK, LATE, TICK], [0, 1, 4], None),
        ([TICK], [0], "firings lost"),
        ([HOOK, TICK], [0, 1], "firings lost"),
        ([HOOK, TICK, TICK], [0, 2], "firings lost"),
        ([HOOK, HOOK], [], "firings doubled"),
        ([HOOK, TICK, TICK], [0], "firings doubled"),
        ([HOOK, TICK, TICK], [0, 0.3], "firings doubled"),
    ],
)
def test_the_judge_sees_a_firing_that_is_lost_or_doubled(texts, times, failure, tmp_path):
    chaos = Chaos(1, 0)
    Triggers(tmp_path, chaos, deliveries=1).judge(texts, times)
    assert [name for name in FAILURES if chaos.tally[name]] == ([failure] if failure else [])
