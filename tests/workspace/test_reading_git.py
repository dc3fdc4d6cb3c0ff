"""What cauce reads from git's output agrees with git, for seeded random files of awkward names."""

import os
import random

import pytest

from cauce.output.patches import by_file
from cauce.output.scanner import Scanner
from cauce.output.wording import file_name
from cauce.process.launcher import PlainLauncher
from cauce.workspace.commit_scan import secret_in
from cauce.workspace.git import Git
from cauce.workspace.snapshots import Snapshots
from cauce.workspace.undo import put_back
from tests.support.desk import commit
from tests.support.samples import secrets
from tests.support.sandbox import sh

NAMES = ["b", "año nuevo", "# branch.oid x", "? q", "1 .M", "-r", "*", ":(top)", "x b", "t\tu"]
NAMES += ['ñ "€"', "two\nlines", "back\\slash", "end "]
LINES = ["plain", "", "++ b/x", "-- a/x", "@@ -1 +1 @@", "diff --git a/x b/x", "commit " + "a" * 40]
LINES += ["```", " + ", "rename to x", "carriage\rreturn"]


def random_text(rng):
    return "".join(f"{line}\n" for line in rng.choices(LINES, k=rng.randint(1, 5)))


def scramble(folder, rng):
    """Writes, deletes and links files, and turns a folder into a file and back."""
    for _ in range(8):
        path = folder.joinpath(*rng.choices(NAMES, k=rng.randint(1, 2)))
        if path.parent != folder and (path.parent.is_symlink() or not path.parent.is_dir()):
            path.parent.unlink(missing_ok=True)
            path.parent.mkdir()
        if path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                inner.unlink()
            path.rmdir()
        path.unlink(missing_ok=True)
        match rng.choice(["text", "text", "program", "link", "delete"]):
            case "text":
                path.write_text(random_text(rng))
            case "program":
                path.write_bytes(b"\0" + rng.randbytes(9))
                path.chmod(0o755)
            case "link":
                path.symlink_to("nowhere")


def tree_by_git(repository):
    """The copy keeps the time of the index, by which git tells what may have changed since."""
    script = "cp -p .git/index .git/probe; export GIT_INDEX_FILE=.git/probe; git add -A"
    return sh(repository, f"{script}; git write-tree")


@pytest.fixture
async def git(repository):
    return await Git.find(repository, {"PATH": os.defpath}, PlainLauncher())


@pytest.mark.parametrize("seed", range(6))
async def test_a_snapshot_is_what_git_would_stage_and_can_be_put_back(seed, git, tmp_path):
    rng, repository = random.Random(seed), git.work_tree
    snapshots = Snapshots(git, tmp_path / "store", git)
    for then in ("git add -A; git commit -qm More", "git add -A", "git add -AN", "true"):
        before = await snapshots.take()
        scramble(repository, rng)
        after = await snapshots.take()
        assert after.tree == tree_by_git(repository)
        await put_back(snapshots, before, await snapshots.changes(before.tree, after.tree))
        assert tree_by_git(repository) == before.tree
        scramble(repository, rng)
        sh(repository, then)


@pytest.mark.parametrize("seed", range(6))
async def test_a_small_patch_names_each_file_and_keeps_each_line(seed, git, tmp_path):
    rng, snapshots = random.Random(seed), Snapshots(git, tmp_path / "store", git)
    before = await snapshots.take()
    texts = {name: rng.choice([random_text(rng), "", "\0"]) for name in rng.sample(NAMES, 7)}
    for name, text in texts.items():
        (git.work_tree / name).write_text(text)
    changes = await snapshots.patch(before.tree, (await snapshots.take()).tree)
    shown = by_file(changes.patch.decode(), changes.summary)
    assert shown.count("(new file") == len(texts)
    for name, text in texts.items():
        assert f"\n{file_name(name)} (new file" in shown
        if text != "\0":
            lines = text.replace("\r", "\\x0d").splitlines()
            assert "".join(f"\n+{line}" for line in lines) in shown


@pytest.mark.parametrize("seed", range(12))
async def test_a_secret_is_found_among_lines_that_look_like_gits_own(seed, git):
    rng, repository = random.Random(seed), git.work_tree
    file, (secret, _) = repository / rng.choice(NAMES), secrets(seed)["GitHub"]
    file.write_text(random_text(rng))
    clean = commit(repository, "true")
    file.write_text(f"{random_text(rng)}{rng.choice(LINES)} {secret}\n{random_text(rng)}")
    guilty = commit(repository, "true")
    file.write_text(random_text(rng))
    mended = commit(repository, "true")
    assert await secret_in(git, [mended], Scanner()) == (guilty, file.name)
    assert await secret_in(git, [clean], Scanner()) is None
    assert await secret_in(git, [mended, f"^{guilty}"], Scanner()) is None
