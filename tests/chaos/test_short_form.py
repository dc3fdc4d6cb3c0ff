import sys

import pytest

from tests.chaos import tally as names
from tests.chaos.isolated import run_storm
from tests.chaos.plan import short
from tests.support.waiting import program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a storm needs namespaces")


@pytest.mark.timeout(900)
def test_nothing_is_lost_doubled_leaked_or_run_unasked(tmp_path):
    program("nats-server", "/usr/sbin")
    program("bwrap")
    plan = short()
    tally = run_storm(plan, tmp_path / "storm")
    print(names.report(tally))
    assert not names.failures_in(tally)
    assert sum(tally[f"{ending}: all"] for ending in names.ENDINGS) == len(plan.tasks)
    assert tally["whole: all"] > len(plan.tasks) // 3
    assert tally[names.KILLS] > 1 and tally[names.FULL_DISKS] and tally[names.MASKED_FRAMES]
    assert tally[names.DELIVERIES] == plan.deliveries and tally[names.TIMES_FIRED]
