"""A short run of the fuzzer, with cost counted in calls."""

import random

import pytest

from tests.fuzz.run import TARGETS, Target, fuzz_once
from tests.support.work import calls_of

ROUNDS = 25
LONGEST = 4000
FLOOR = 100_000


@pytest.mark.parametrize("name", TARGETS)
def test_no_text_crashes_or_costs_more_than_its_length(name):
    rng = random.Random(name)
    findings = [fuzz_once(rng, TARGETS[name], LONGEST, calls_of, FLOOR) for _ in range(ROUNDS)]
    assert not any(findings)


def test_the_fuzzer_finds_a_crash_and_a_quadratic_cost():
    def quadratic(text):
        for _ in range(len(text) ** 2 // 50):
            text.isascii()

    def finding(check):
        target = Target(check, list("abcdefghijklmnopqrst"), LONGEST)
        return fuzz_once(random.Random(0), target, LONGEST, calls_of, FLOOR)

    assert "the cost grows" in finding(quadratic)
    assert "ValueError" in finding(int)
