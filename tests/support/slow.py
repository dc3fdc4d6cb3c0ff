"""Which tests `make test` leaves to `make test-slow`, so that it takes about five minutes.

They get the mark `slow`. A test with the mark `quick` is never left out.
"""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]

FIXTURES = {"browser", "cli", "nats", "smol_model", "synapse"}
"""Each starts a large program."""
VARIANTS = re.compile(r"\b(clone|codex|gemini-cli|opencode|matrix|nats|worker)\b")
"""Of a test that runs in several. Its other variants stay."""
FILES = [
    "app/test_reload_agents.py",
    "background/test_claude_code.py",
    "background/test_processes.py",
    "channels/test_races.py",
    "cli/test_init_and_doctor.py",
    "cli/test_keyboard.py",
    "cli/test_service.py",
    "cli/test_sighup.py",
    "delivery/test_long_answers.py",
    "gateway/test_desk.py",
    "manual/test_commands.py",
    "manual/test_tutorial.py",
    "providers/agent_clis/test_promise.py",
    "providers/agent_clis/test_setting_up.py",
    "providers/agent_clis/test_turns.py",
    "providers/claude_code/test_crashes.py",
    "providers/claude_code/test_own_setup_in_a_room.py",
    "providers/claude_code/test_pool.py",
    "races/test_agent_clis.py",
    "races/test_crash.py",
    "races/test_cross_check.py",
    "races/test_race.py",
    "races/test_rules.py",
    "races/test_waiting.py",
    "sandbox/test_as_an_ordinary_user.py",
    "sandbox/test_clones.py",
    "test_leaks.py",
    "tools/test_mcp_official.py",
    "tools/test_mcp_stdio.py",
    "triggers/test_send.py",
    "voice/test_local.py",
    "voice/test_service.py",
    "web/test_api.py",
    "work/test_kept_work.py",
    "work/test_killed_merge.py",
    "work/test_pull_request.py",
]
"""Each takes long, or has many tests that do."""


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
