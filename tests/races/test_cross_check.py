"""What counts as a test in a race, and how each attempt is checked against the others' tests."""

import pytest

from cauce.agent.work.check_files import only_the_package_differs, run_by_check
from tests.support.desk import commit
from tests.support.races import CHECK, FIX, WEAKEN, branches, racer, row
from tests.support.sandbox import odd_seconds, sh

LARGER_FIX = f"{FIX}; seq 50 >>cart"


@pytest.fixture
def table_of(track, scripts):
    async def race(first, second, check=CHECK):
        scripts.will("main", first)
        scripts.will("other", second)
        async with track(others=[racer("other", check=check)], check=check) as room:
            return await room.race()

    return race


@pytest.mark.parametrize(
    "cheat",
    [
        WEAKEN,
        "rm tests/cart; echo true >tests/other",
        "sed -i '1i exit 0' tests/cart; echo >>a",
        f"git update-index --assume-unchanged tests/cart; {WEAKEN}; echo >>a",
        f"git update-index --skip-worktree tests/cart; {WEAKEN}; echo >>a",
    ],
)
async def test_an_attempt_cannot_win_by_weakening_the_tests(cheat, table_of):
    table = await table_of(cheat, LARGER_FIX)
    assert "check passed" in row(table, 1) and "❌ original" in row(table, 1)
    assert "✅ of 1" in row(table, 2)
    assert "Recommended: 2." in table


async def test_the_script_that_runs_the_tests_counts_as_one(table_of, shop):
    commit(shop, "echo 'sh tests/cart' >verify.sh")
    table = await table_of("echo true >verify.sh", "echo wrong >cart", "sh verify.sh")
    assert "❌ original" in row(table, 1) and "None is recommended" in table


async def test_each_is_checked_against_the_others_tests_and_left_as_it_was(track, scripts):
    strict = "echo 'touch litter; echo >>a; grep -q well cart' >tests/well"
    scripts.will("main", f"{FIX}; echo tests/well >>.git/info/exclude")
    scripts.will("other", f"echo fixed well >cart; seq 5 >more; {strict}")
    async with track() as room:
        table = await room.race()
        assert "❌ of 2" in row(table, 1) and "✅ original" in row(table, 2)
        assert "Recommended: 2.** Its check passed, and its code does best" in table
        [first] = [each for each in room.worktrees if "main" in each.name]
        assert sh(first, "git status -s --ignored; ls tests") == "M cart\ncart"


async def test_a_file_that_setup_hides_from_git_stays_out_of_the_work(track, scripts):
    hiding = {"repo": "work", "setup": "git update-index --skip-worktree a; echo local >a"}
    scripts.will("other", FIX)
    async with track(others=[racer("other", worktree=hiding)]) as room:
        assert "1 file, +1 −1" in row(await room.race(), 2)


async def test_a_commit_that_anothers_test_makes_is_not_merged(track, scripts, shop):
    stray = "git add -A; git commit -qm Stray; git checkout -q --detach"
    scripts.will("main", FIX)
    scripts.will("other", f"{FIX}; echo '{stray}' >tests/git")
    async with track() as room:
        assert "✅ of 2" in row(await room.race(), 1)
        await room.talk("/pick 1")
        assert sh(room.folder, "git status -s; git symbolic-ref --short HEAD").split() == [
            *("M", "cart", *branches(shop))
        ]
        assert "Merged into" in await room.talk("/merge")
    assert "Stray" not in sh(shop, "git log --format=%s")


async def test_a_check_that_hangs_is_not_run_again_in_any_clone(track, scripts):
    scripts.will("main", f"{FIX}; echo true >tests/more")
    scripts.will("other", f"{FIX}; echo 'sleep {odd_seconds()}' >tests/hang")
    async with track(others=[racer("other", check={"command": CHECK, "timeout": 1})]) as room:
        table = await room.race()
    assert "✅ original, ❔ of 2" in row(table, 1) and "Recommended: 1." in table
    assert "check timed out" in row(table, 2) and "❔ original, ❔ of 1" in row(table, 2)


async def test_with_no_check_the_table_says_that_nothing_was_checked(table_of):
    table = await table_of(WEAKEN, FIX, check=None)
    assert "**Nothing was checked**: there is no `check`." in table
    assert "Recommended: 2.** It was not checked" in table


async def test_an_ignored_file_that_steers_the_tests_is_pointed_out(table_of):
    hiding = f"{FIX}; touch conftest.py; echo conftest.py >>.git/info/exclude"
    table = await table_of(hiding, f"{FIX}; echo >>a")
    assert "or what runs them" in row(table, 1) and "Recommended: 2." in table


async def test_no_two_versions_of_a_test_have_the_same_second(track, scripts):
    """Python would take the one for the other, and run what it had compiled."""
    scripts.will("main", "echo 1 >tests/cart")
    scripts.will("other", "echo 2 >tests/cart")
    check = "stat -c %Y tests/cart >>~/seconds"
    async with track(others=[racer("other", check=check)], check=check) as room:
        await room.race()
        seconds = [(home / "seconds").read_text().split() for home in room.homes]
    assert [len(set(each)) for each in seconds] == [3, 3]


@pytest.mark.parametrize("settings", ["pyproject.toml", ".pytest.ini", "pytest.toml"])
async def test_the_settings_of_a_runner_count_though_a_script_starts_it(settings, table_of, shop):
    commit(shop, f"touch {settings}; echo 'grep -q deselect {settings} || sh tests/cart' >verify")
    table = await table_of(f"echo 'deselect = 1' >{settings}", LARGER_FIX, "sh verify")
    assert "❌ original" in row(table, 1) and "Recommended: 2." in table


async def test_a_conftest_counts_whichever_runner_the_check_names(table_of):
    table = await table_of(f"{FIX}; touch conftest.py", FIX, "echo npm test; . tests/cart")
    assert "or what runs them" in row(table, 1)


async def test_a_new_dependency_is_code(table_of, shop):
    commit(shop, "echo '[dependencies]' >Cargo.toml; echo 'grep -q money Cargo.toml' >tests/built")
    fix = f"{FIX}; echo 'money = 1' >>Cargo.toml"
    table = await table_of(
        f"{fix}; echo true >tests/more", f"{LARGER_FIX}; echo '# money' >>Cargo.toml"
    )
    assert "New tests\nOther tests: ✅ original" in row(table, 1) and "Recommended: 1." in table


async def test_a_deleted_test_is_put_back_though_its_folder_has_a_caches_name(table_of, shop):
    commit(shop, "mkdir tests/build; git mv tests/cart tests/build; echo true >tests/more")
    check = 'for test in $(find tests -type f); do sh "$test" || exit 1; done'
    table = await table_of("rm tests/build/cart; echo >>a", LARGER_FIX, check)
    assert "❌ original" in row(table, 1) and "Recommended: 2." in table


async def test_a_test_comes_with_its_data(table_of):
    with_data = "echo true >tests/sample.log; echo 'test -e tests/sample.log' >tests/log"
    assert "✅ of 2" in row(await table_of(FIX, f"{FIX}; {with_data}"), 1)


async def test_a_fix_that_no_merge_would_hold_is_named_and_does_not_win(track, scripts, shop):
    commit(
        shop, "printf 'local\\nmade\\n' >.gitignore; echo 'grep -qs fixed cart local' >tests/cart"
    )
    scripts.will("main", "echo fixed >local; echo >>a")
    scripts.will("other", LARGER_FIX)
    other = racer("other", worktree={"repo": "work", "setup": "touch made"})
    async with track(others=[other]) as room:
        table = await room.race()
    assert "New, but ignored by git: `local`" in row(table, 1)
    assert "⚠" not in row(table, 2) and "Recommended: 2." in table


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python -m py_compile cart.py && sh check.sh", ["check.sh"]),
        ("mypy --config-file own.ini cart.py; python run.py", ["own.ini", "run.py"]),
        ("gcc -o a main.c && ./check.sh", ["check.sh"]),
        ("./mypy run.py", ["run.py"]),
    ],
)
def test_a_source_that_the_check_only_compiles_is_code(command, expected, tmp_path):
    paths = ["cart.py", "main.c", "check.sh", "own.ini", "run.py"]
    assert run_by_check(paths, command, tmp_path, tmp_path, {}) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest -q", ["a/pytest.ini"]),
        ("cargo test && make more", ["a/pytest.ini", "Cargo.toml"]),
        ("./verify", ["a/pytest.ini", "Cargo.toml"]),
    ],
)
def test_another_runners_settings_count_only_if_it_may_be_started(command, expected, tmp_path):
    assert run_by_check(["a/pytest.ini", "Cargo.toml"], command, tmp_path, tmp_path, {}) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("a/pyproject.toml", b"", b"\xef\xbb\xbf[project]\r\nname = 'a'", True),
        ("pyproject.toml", b"[tool.poetry]", b"[tool.poetry]\nversion = '2'", True),
        ("pyproject.toml", b"[tool.poetry]", b"[tool.pytest]\naddopts = '-k ok'", False),
        ("pyproject.toml", b"", b"[project", False),
        ("package.json", b"{}", b'{"dependencies": {"a": "1"}}', True),
        ("package.json", b"{}", b'{"scripts": {"test": "true"}}', False),
        ("package.json", b"{}", b"[" * 5000, False),
        ("package.json", b"{}", b"[]", False),
        ("Cargo.toml", b"[package]", b"[package]\nautotests = false", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_which_changes_to_a_manifest_are_only_of_the_package(name, old, new, expected):
    assert only_the_package_differs(name, old, new) is expected
