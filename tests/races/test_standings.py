"""The pure parts: the names as they are typed, the recommendation and the table."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cauce.core import race_steps
from cauce.core.events import Usage
from cauce.core.race import MAX_ATTEMPTS, ORIGINAL, Attempt, Race
from cauce.core.race_steps import Measures, Site
from cauce.gateway.races import wording
from cauce.gateway.races.entry import Refused, check_entrant, known_to_all, read_entries
from cauce.gateway.races.ranking import recommend
from cauce.output.prompts import receipt_choices

AGENTS = ["shop", "shop-codex", "My Blog"]
_, NEW_FILES, LINES_ADDED, ALTERED = race_steps.TestChange
PASSES = {ORIGINAL: "passed"}


def attempt(size=5, check="passed", tests=0, cost=0.5, files=1, **more):
    measures = Measures("tree", files, size, 0, size, race_steps.TestChange(tests), check)
    fields = {"ending": "stop", "spent": Usage(1, 1, cost_usd=cost), "seconds": 9} | more
    return Attempt(0, "shop", "c", "before", "turn", measures=measures, **fields)


def numbered(*attempts):
    return [replace(each, number=number) for number, each in enumerate(attempts, 1)]


@pytest.mark.parametrize(
    ("typed", "names", "task"),
    [
        ("shop,shop-codex fix it, now", ["shop", "shop-codex"], "fix it, now"),
        (" SHOP , shop,,Shop\nfix\nit", ["shop"] * 3, "fix\nit"),
        ("my blog,shop: shop around", ["My Blog", "shop"], "shop around"),
        ("shop,shop-codex. Fix it.", ["shop", "shop-codex"], "Fix it."),
    ],
)
def test_names_are_read_as_people_type_them(typed, names, task):
    assert read_entries(typed, AGENTS) == (names, task)


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("shop fix it", "2 to 5 attempts"),
        ("shop shop-codex fix it", "2 to 5 attempts"),
        ("shop,shops fix it", "`shops` is not among"),
        ("shop,shop,blog fix it", "`blog` is not among"),
        ("shop, shop, blog fix it", "`blog` is not among"),
        ("shop," * 5 + "shop fix it", "at most 5"),
    ],
)
def test_other_names_are_refused(typed, why):
    with pytest.raises(Refused, match=why):
        read_entries(typed, AGENTS)


@given(
    st.lists(st.sampled_from([*AGENTS, ",", " ", ":", "\n", "x", "\u0130", "\u017fhop"])).map(
        "".join
    )
)
def test_any_text_gives_permitted_names_or_a_refusal(typed):
    try:
        names, task = read_entries(typed, AGENTS)
    except Refused:
        return
    assert 2 <= len(names) <= MAX_ATTEMPTS and set(names) <= set(AGENTS) and task in typed


def test_on_another_machine_the_same_repository_is_one_with_the_same_history():
    source, behind = Site(True, "/a", ["new", "old", "root"]), Site(True, "/b", ["old", "root"])
    check_entrant("shop", behind, source, is_on_same_machine=False)
    assert known_to_all(source, [source, behind]) == "old"
    with pytest.raises(Refused, match="another repository"):
        check_entrant("shop", Site(True, "/a", []), source, is_on_same_machine=False)


@pytest.mark.parametrize(
    ("worse", "better", "reason"),
    [
        (attempt(1, ending="cancelled"), attempt(), "did not finish"),
        (attempt(0, files=0), attempt(), "changed nothing"),
        (attempt(1, "failed"), attempt(check="none"), "failed its check"),
        (
            attempt(1, tests=ALTERED, against={ORIGINAL: "failed"}),
            attempt(),
            "without passing the original",
        ),
        (
            attempt(1, tests=LINES_ADDED, against={ORIGINAL: "not run"}),
            attempt(),
            "without passing the original",
        ),
        (attempt(1, "none"), attempt(), "not checked"),
        (attempt(1, against={1: "failed", 2: "failed"}), attempt(), "the others' tests"),
        (attempt(0, tests=NEW_FILES), attempt(), "not only the tests"),
        (attempt(1, tests=ALTERED, against=PASSES), attempt(tests=NEW_FILES), "does least"),
        (attempt(6, cost=0.1), attempt(tests=NEW_FILES), "smallest"),
        (attempt(seconds=1), attempt(cost=0.1), "cost least"),
        (attempt(spent=Usage(1, 1, unpriced=2)), attempt(seconds=1), "quickest"),
        (attempt(spent=Usage()), attempt(seconds=1), "quickest"),
    ],
)
def test_the_better_attempt_is_recommended_in_either_order(worse, better, reason):
    for number, attempts in enumerate([numbered(better, worse), numbered(worse, better)], 1):
        recommendation = recommend(attempts)
        assert recommendation.number == number and reason in recommendation.reason


def test_tests_that_their_author_fails_count_against_nobody():
    attempts = numbered(attempt(1, against={3: "failed"}), attempt(), attempt(check="failed"))
    assert recommend(attempts).number == 1


def test_the_largest_table_fits_one_message_and_each_button_has_an_emoji_of_its_own():
    against = dict.fromkeys(range(MAX_ATTEMPTS), "passed")
    full = attempt(1234, tests=ALTERED, against=against, cost=12.5, seconds=3000)
    race = Race("race-1", "c", "shop", "m", "x" * 60, numbered(*[full] * MAX_ATTEMPTS))
    table = wording.table(race, str)
    assert len(table.text) < 1600  # Discord takes 2,000.
    assert len({each.emoji for each in receipt_choices(table.commands)}) == 2 * MAX_ATTEMPTS


def test_an_error_is_masked_before_it_is_shortened_and_stays_text():
    failed = attempt(ending="error", error=f"**no** {'x ' * 90}open sesame please")
    race = Race("race-1", "c", "shop", "m", "task", numbered(failed))
    text = wording.table(race, lambda text: text.replace("open sesame please", "?")).text
    assert "open" not in text and "**no**" not in text
