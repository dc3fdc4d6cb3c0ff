"""The judge on rooms made by hand: what it must count, and how little it may excuse."""

from collections import Counter
from types import SimpleNamespace

import pytest

from tests.chaos import aftermath, triggers
from tests.chaos import tally as names
from tests.chaos.judge import Judge
from tests.chaos.leaks import Leaks
from tests.chaos.model import words_of
from tests.chaos.plan import API, WORKER, WORKTREE, Kind, Lane, Task
from tests.chaos.room import Room
from tests.chaos.sabotage import SABOTAGES

FIRST, SECOND = (" ".join(words_of(number)) for number in (0, 1))
AFTER_A_CALL = f"t0intro {FIRST}"
CUT_OFF = "⚠ Interrupted by a restart."
PROMPT = "./risky 0 … To say why not: no, REASON."
RECEIPT = "**Changed 1 file**"


def room_with(texts, kinds=(Kind.TALK,), agent=API):
    tasks = [Task(number, kind, id=f"m{number}") for number, kind in enumerate(kinds)]
    room = Room("room", Lane("telegram", agent, [tasks]), tasks)
    room.sent += tasks
    for number, text in enumerate(texts):
        room.show(str(number), text)
    return room


def failures(room, runs=None, merged=()):
    Judge(room, tally := Counter(), runs or {}, merged).judge()
    return names.failures_in(tally)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([FIRST, SECOND], []),
        (["t0w0 ⚠ (interrupted)", CUT_OFF, SECOND], []),
        ([FIRST], [names.UNANSWERED]),
        ([FIRST, FIRST, SECOND], [names.DOUBLED]),
        ([FIRST, SECOND, CUT_OFF], [names.DOUBLED]),
        ([SECOND, FIRST], [names.INCOMPLETE]),
        (["t0w0 t0end", SECOND], [names.INCOMPLETE]),
        (["t0w0", CUT_OFF, SECOND], [names.FROZEN]),
        ([PROMPT, CUT_OFF, SECOND], [names.FROZEN]),
        (["⚠ The API failed.", SECOND], [names.ERRORS]),
    ],
)
def test_each_fault_of_an_answer_is_counted(texts, expected):
    assert failures(room_with(texts, [Kind.TALK, Kind.TALK])) == expected


@pytest.mark.parametrize(
    ("allowed_at", "ran_at", "expected"),
    [
        (5, [6], []),
        (5, [], [names.INCOMPLETE]),
        (5, [4], [names.UNPERMITTED]),
        (None, [6], [names.UNPERMITTED]),
        (5, [6, 7], [names.RUN_TWICE]),
    ],
)
def test_a_command_that_asks_runs_once_and_after_the_yes(allowed_at, ran_at, expected):
    room = room_with([f"{PROMPT} ✅ Allowed once", AFTER_A_CALL], [Kind.YES])
    room.tasks[0].allowed_at = allowed_at
    assert failures(room, {0: ran_at}) == expected


@pytest.mark.parametrize(
    ("texts", "merged", "expected"),
    [
        ([RECEIPT, "Merged into main"], {0}, []),
        ([RECEIPT, "Merged into main"], set(), [names.HALF_MERGED]),
        ([RECEIPT, "Not merged"], {0}, [names.HALF_MERGED]),
        (["Not merged"], set(), [names.INCOMPLETE]),
        ([RECEIPT, RECEIPT, "Not merged"], set(), [names.DOUBLED]),
    ],
)
def test_the_base_and_the_receipts_agree_with_the_room(texts, merged, expected):
    room = room_with([AFTER_A_CALL, *texts], [Kind.COMMAND, Kind.MERGE], WORKTREE)
    assert failures(room, {0: [1]}, merged) == expected


@pytest.mark.parametrize(
    ("record", "was_holding", "is_excused"),
    [
        ({"page": {"text": FIRST}}, False, True),
        ({"page": {"text": FIRST}, "id": "0"}, False, False),
        ({"page": {"text": FIRST}, "id": "0"}, True, False),
        ({"page": {"text": "another text"}}, False, False),
        (None, False, False),
        (None, True, True),
    ],
)
def test_a_double_is_excused_only_by_what_the_store_showed(record, was_holding, is_excused):
    room = room_with([FIRST])
    platform = SimpleNamespace(rooms={"room": room}, config={"type": "telegram"})
    outboxes = {"room": [record] if record else []}
    kill = aftermath.Kill(0, was_holding, {("room", "m0"): True}, outboxes)
    aftermath.examine(platform, kill, Counter())
    room.show("again", FIRST)
    assert failures(room) == ([] if is_excused else [names.DOUBLED])


@pytest.mark.parametrize(
    ("agent", "known_uploads", "went_on", "is_excused"),
    [
        (WORKER, set(), False, True),
        (WORKER, {"room"}, False, False),
        (WORKER, set(), True, False),
        (API, set(), False, False),
    ],
)
def test_a_second_file_is_excused_only_if_the_kill_came_right_after_the_first(
    agent, known_uploads, went_on, is_excused
):
    room = room_with(["t0intro"], [Kind.UPLOAD], agent)
    room.show("file", "", file="report.txt")
    if went_on:
        room.show("line", "🔧 send_file")
    platform = SimpleNamespace(rooms={"room": room}, config={"type": "telegram"})
    kill = aftermath.Kill(0, False, {("room", "m0"): True}, {}, known_uploads)
    aftermath.examine(platform, kill, Counter())
    room.show("again", "", file="report.txt")
    room.show("answer", FIRST)
    assert failures(room) == ([] if is_excused else [names.DOUBLED])


@pytest.mark.parametrize("was_holding", [True, False])
def test_an_edited_draft_whose_id_was_not_stored_is_excused_only_by_a_full_disk(was_holding):
    room = room_with(["t0w0"])
    room.show("0", FIRST)
    platform = SimpleNamespace(rooms={"room": room}, config={"type": "telegram"})
    outboxes = {"room": [{"page": {"text": "t0w0"}}]}
    kill = aftermath.Kill(0, was_holding, {("room", "m0"): True}, outboxes)
    aftermath.examine(platform, kill, Counter())
    room.show("again", "t0w0")
    room.show("again", FIRST)
    assert failures(room) == ([] if was_holding else [names.DOUBLED])


@pytest.mark.parametrize("was_holding", [True, False])
def test_a_lost_message_is_excused_only_if_writes_were_held(was_holding):
    room, tally = room_with([]), Counter()
    platform = SimpleNamespace(rooms={"room": room}, config={"type": "web"})
    platform.will_not_repeat = lambda task: True
    aftermath.examine(platform, aftermath.Kill(0, was_holding, {}, {}), tally)
    assert tally[names.LOST_WHILE_FULL] == was_holding
    assert failures(room) == ([] if was_holding else [names.UNANSWERED])


def test_one_character_of_the_password_counts_and_the_first_or_five_of_the_token():
    leaks = Leaks(tally := Counter())
    leaks.search(f"{FIRST} [redacted] {leaks.token[:4]} {leaks.token[20:24]}")
    assert tally[names.SECRET_CHARS] == 0
    leaks.search(f"{leaks.password[7]} {leaks.token[:5]} {leaks.token[20:25]}")
    assert tally[names.SECRET_CHARS] == 7


TICK, LATE = "Schedule tick: tickend", "Schedule tick (late by 2 s): tickend"
HOOK = "Webhook ci: hook0end"


@pytest.mark.parametrize(
    ("texts", "beats", "expected"),
    [
        ([HOOK, TICK, LATE, TICK], [0, 1, 4], []),
        ([TICK], [0], [names.FIRINGS_LOST]),
        ([HOOK, TICK], [0, 1], [names.FIRINGS_LOST]),
        ([HOOK, TICK, TICK], [0, 2], [names.FIRINGS_LOST]),
        ([HOOK, HOOK], [], [names.FIRINGS_DOUBLED]),
        ([HOOK, TICK, TICK], [0], [names.FIRINGS_DOUBLED]),
        ([HOOK, TICK, TICK], [0, 0.3], [names.FIRINGS_DOUBLED]),
    ],
)
def test_a_firing_that_is_lost_or_doubled_is_counted(texts, beats, expected):
    tally = Counter({names.DELIVERIES: 1})
    triggers.judge(texts, [beat * triggers.EVERY_SECS for beat in beats], tally)
    assert names.failures_in(tally) == expected


def test_every_count_has_a_sabotage():
    assert {each.count for each in SABOTAGES.values()} == set(names.FAILURES)
