"""An errand that cannot do what it says does nothing, and says why."""

from tests.support.desk import kinds, main_of
from tests.support.memory_channel import HERE
from tests.support.sandbox import sh
from tests.support.script import Call, Hold
from tests.support.tools import shell


async def test_a_base_that_keeps_moving_is_given_up(desk, repository, monkeypatch):
    monkeypatch.setattr("cauce.agent.work.merge.MAX_ROUNDS", 2)
    async with desk(check=f"git -C {repository} commit -q --allow-empty -m Theirs") as room:
        await room.agent_runs("touch b")
        assert "moved during each of 2 checks" in await room.talk("/merge")
    assert not (repository / "b").exists()
    assert sh(repository, "git log --format=%s").count("Theirs") == 1 + 2


async def test_a_base_that_was_deleted_is_not_made_again(desk, repository):
    async with desk() as room:
        await room.agent_runs("touch b")
        sh(repository, "git branch -m main trunk")
        assert "the branch `main` is gone" in await room.talk("/merge")


@kinds("shared")
async def test_a_shared_folder_is_not_discarded_without_a_base_to_go_back_to(desk, repository):
    async with desk() as room:
        await room.agent_runs("touch b")
        sh(repository, "git branch -m main trunk")
        assert "nothing to go back to" in await room.talk("/discard")
        assert (room.folder / "b").exists()


async def test_without_a_change_nothing_is_pushed(desk, repository):
    sh(repository, "git clone -q --bare . ../remote && git remote add origin ../remote")
    async with desk() as room:
        await room.agent_runs("true")
        assert "nothing to push" in await room.talk("/pr")
    assert "cauce" not in sh(repository, "git ls-remote origin")


async def test_a_folder_that_cannot_be_removed_does_not_hide_the_merge(desk, repository):
    before = main_of(repository)
    async with desk() as room:
        await room.agent_runs("touch b")
        sh(repository, f"git worktree lock {room.folder}")
        said = await room.talk("/merge")
    assert "Merged" in said and "could not be removed" in said and main_of(repository) != before


async def test_a_check_that_cannot_start_merges_nothing(desk, model, repository, tmp_path):
    sh(tmp_path, "mkdir only-git && ln -s $(command -v git) only-git")
    settings = {
        "env": {"PATH": str(tmp_path / "only-git")},
        "allowed_tools": ["write_file", "bash"],
    }
    before = main_of(repository)
    async with desk(check="true", **settings) as room:
        model.will(Call("write_file", {"path": "b", "content": "x"})).will("Done.")
        await room.talk("go")
        assert "bash did not start" in await room.talk("/merge") and main_of(repository) == before


async def test_in_plan_mode_the_check_does_not_run_on_what_someone_else_wrote(
    desk, model, tmp_path
):
    async with desk(check=f"touch {tmp_path}/ran") as room:
        await room.talk("/mode plan")
        model.will(shell("", "true")).will("Refused, so ", later := Hold(), "I plan.")
        await room.say("go")
        await later.reached.wait()
        (room.folder / "b").write_text("meanwhile")
        later.go.set()
        await room.inbox.settled(HERE)
    assert "does not run by itself" in room.texts[-1]
    assert not (tmp_path / "ran").exists()
