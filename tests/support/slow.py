"""Which tests `make test` leaves to `make test-slow`, so that it takes about five minutes.

They get the mark `slow`. A test with the mark `quick` is never left out.
"""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]

FIXTURES = {"browser", "cli", "nats", "smol_model", "synapse"}
"""Each starts a large program."""
VARIANTS = re.compile(r"\b(codex|gemini-cli|opencode|matrix|nats|worker)\b")
"""Of a test that runs in several. Its other variants stay."""
FILES = [
    "manual/test_commands.py",
    "manual/test_tutorial.py",
    "providers/agent_clis/test_promise.py",
    "providers/agent_clis/test_setting_up.py",
    "races/test_agent_clis.py",
    "races/test_cross_check.py",
    "test_leaks.py",
    "voice/test_local.py",
]


def is_slow(test):
    if test.get_closest_marker("quick"):
        return False
    if str(test.path.relative_to(TESTS)) in FILES or FIXTURES.intersection(test.fixturenames):
        return True
    return bool(VARIANTS.search(test.name.partition("[")[2]))


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    for test in filter(is_slow, items):
        test.add_marker(pytest.mark.slow)
