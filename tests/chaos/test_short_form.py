import sys

import pytest

from tests.chaos.run import FAILURES, Chaos, storm


@pytest.mark.timeout(400)
@pytest.mark.skipif(sys.platform != "linux", reason="orphans are found through /proc")
async def test_nothing_is_lost_or_doubled(synapse, tmp_path):
    tally = await storm(synapse, tmp_path, turns=24, seed=1, lives=(0.7, 2.5))
    assert not any(tally[name] for name in FAILURES), str(tally)
    assert tally["whole"] + tally["interrupted"] + tally["set aside"] == 24
    assert tally["kills"] > 1 and tally["ended in storm"] > 0 and tally["whole"] > 5, str(tally)


def test_the_judge_sees_each_kind_of_failure():
    chaos = Chaos(1, 3)
    chaos.judge(["t0w0 t0w1", "t0w0 t0end"], [0, 1])
    chaos.judge(["t2end", "t2end"], [2])
    assert all(chaos.tally[name] for name in ("unanswered", "doubled", "incomplete", "frozen"))
