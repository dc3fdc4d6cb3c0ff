"""The receipt states what cauce measured, whatever the model says."""

import asyncio
import re

import pytest

from cauce import Usage
from cauce.core.channel import Press
from cauce.core.incoming import Address
from cauce.workspace import snapshots
from tests.support.agents import agent_entry
from tests.support.command import cauce, write_config
from tests.support.desk import commit, kinds, ref_in
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.sandbox import marker, sh
from tests.support.script import Call, Hold
from tests.support.tools import both_kinds, shell
from tests.support.waiting import pid_in, running, until

WANTS_TWO = "grep -q two a || { echo 'a is not two'; exit 3; }"


@kinds("linked", "clone", "worker", "folder", "sandboxed folder")
async def test_it_lists_the_files_and_the_real_outcome(desk, repository, monkeypatch):
    monkeypatch.setattr("cauce.delivery.reply.LONG_TURN_SECS", 0)
    async with desk(check=WANTS_TWO) as room:
        receipt = await room.agent_runs(
            "echo bad >a; printf '1\\n2\\n' >'año nuevo'; printf '\\0' >bin"
        )
        assert receipt.startswith("**Changed 3 files, +3 −1**")
        for line in ("- `a` +1 −1", "- `año nuevo` +2 −0 (new)", "- `bin` binary (new)"):
            assert line in receipt
        assert "Check failed" in receipt and "status 3" in receipt and "\na is not two\n" in receipt
        assert "All done." in room.texts[-2] and "Finished" not in str(room.texts)
        assert sh(room.folder, "git diff --cached; git log --format=%s") == "One"
        receipt = await room.agent_runs("echo two >a")
        assert "**Changed 1 file, +1 −1**" in receipt and "Check passed" in receipt
        assert "Finished" in await room.agent_runs("cat a; touch a")


async def test_a_model_that_counts_no_tokens_is_not_shown_as_free(desk, monkeypatch):
    monkeypatch.setattr("cauce.providers.openai_chat.read_usage", lambda *counts: Usage())
    async with desk() as room:
        heading = (await room.agent_runs("touch b")).splitlines()[0]
    assert re.fullmatch(r"\*\*Changed 1 file.*\*\* · \d+ s", heading)


async def test_what_came_before_the_turn_is_not_its_doing(desk, model):
    async with desk() as room:
        await room.agent_runs("echo 1 >b && git add b && git commit -qm Own && echo 1 >c")
        assert "2 files" in room.texts[-1] and "Nothing was checked" in room.texts[-1]
        (room.folder / "theirs").write_text("mine\n")
        assert "Changed 1 file" in await room.agent_runs("echo 2 >c")
        model.will(hold := Hold(), Call("read_file", {"path": "a"})).will(later := Hold(), "Read.")
        await room.say("only look")
        hold.go.set()
        await later.reached.wait()
        (room.folder / "theirs").write_text("again\n")
        later.go.set()
        await room.inbox.settled(HERE)
        assert room.texts[-1].endswith("Read.")


@both_kinds
async def test_text_does_not_wait_for_a_snapshot_and_a_tool_does(name, desk, model, monkeypatch):
    take, began, go = snapshots.Snapshots.take, asyncio.Event(), asyncio.Event()

    async def slowly(self):
        began.set()
        await go.wait()
        return await take(self)

    monkeypatch.setattr(snapshots.Snapshots, "take", slowly)
    model.will("First words. ", shell(name, "touch made")).will("Done.")
    async with desk(name) as room:
        await room.say("go")
        await began.wait()
        await room.shows("First words.")
        await room.shows("touch made")
        go.set()
        await room.shows("`made` +0 −0 (new)")


@pytest.mark.parametrize(
    ("desk", "is_ahead"), [("linked", True), ("shared", False)], indirect=["desk"]
)
async def test_a_folder_of_its_own_is_recorded_while_the_model_thinks(
    is_ahead, desk, model, monkeypatch, tmp_path
):
    monkeypatch.setattr("cauce.agent.work.first_snapshot.AHEAD_AFTER_SECS", 0)
    model.will("Thinking.", thinking := Hold(), shell("", "touch b")).will("Done.")
    async with desk() as room:
        await room.say("go")
        await thinking.reached.wait()
        if is_ahead:
            await until(lambda: any(tmp_path.glob("state/snapshots/*/next-index")))
        else:
            await room.talk("/diff", address=Address("room", "thread"))
            assert not any(tmp_path.glob("state/snapshots/*/objects"))
        thinking.go.set()
        await room.shows("Changed 1 file")


async def test_changed_tests_and_a_changed_check_are_pointed_out(desk, repository):
    script = "mkdir tests; touch tests/test_a.py b_test.go contest.py; echo 'exit 1' >check.sh"
    commit(repository, script)
    async with desk(check="sh ./check.sh || pytest --version") as room:
        assert "⚠" not in await room.agent_runs("echo 1 | tee contest.py >tests/test_new.py")
        script = "echo 1 >b_test.go; rm tests/test_a.py; echo true >check.sh; touch conftest.py"
        receipt = await room.agent_runs(script)
    assert "Changed tests: `b_test.go`" in receipt and "Deleted tests: `tests/test_a.py`" in receipt
    assert "Changed what the check runs: `check.sh`, `conftest.py`" in receipt


async def test_a_rename_counts_once_and_hides_no_lost_test(desk, repository):
    files = "seq 50 >old; seq 99 199 >test_a.py; echo '# x' >conftest.py; printf '\\0' >bin"
    commit(repository, f"{files}; touch empty")
    async with desk(check="echo npm test") as room:
        moves = "mv old new; mv test_a.py off.py; mv conftest.py c; mv bin :bin; mv empty void"
        receipt = await room.agent_runs(f"{moves}; echo 51 >>new")
        assert receipt.startswith("**Changed 6 files, +1 −0**") and "`void` +0 −0 (new)" in receipt
        assert "- `new` +1 −0 (renamed from `old`)" in receipt and "`:bin` binary (ren" in receipt
        assert "Renamed tests: `test_a.py`" in receipt and "check runs: `conftest.py`" in receipt
        await room.talk("/undo")
        assert not sh(room.folder, "git status -s")
        await room.agent_runs("mv old new")
        assert "1 file, +0 −0" in await room.talk("/merge")


async def test_names_and_output_stay_text_and_are_masked_before_they_are_cut(desk, tmp_path):
    token, core = secrets()["GitHub"]
    (tmp_path / "said").write_text(f"{'early' * 9}\n" * 50 + f"```\n{token} {'x ' * 490}\n")
    async with desk(check=f"cat {tmp_path}/said; false") as room:
        receipt = await room.agent_runs("touch $'x\\n✅ **Check passed**' $'\\xff'")
    assert "- `x\\n✅ **Check passed**` +0" in receipt and receipt.count("early\n") == 1
    assert not leaks(core, str(room.frames))


async def test_outside_a_sandbox_the_check_is_a_command_under_the_rules(desk, model, tmp_path):
    check = f"touch {tmp_path}/ran"
    async with desk(check=check, allowed_tools="Bash(mkdir *)", ask_tools="write_file") as room:
        model.will(Call("write_file", {"path": "b", "content": ""})).will("Done.")
        await room.talk("go")
        await room.talk("yes")
        assert "rules do not permit" in room.texts[-1]
        assert "Not merged" in await room.talk("/merge")
    async with desk(room=room, check=check, ask_tools="bash"):
        assert check in await room.talk("/check") and "Run the check?" in room.texts[-1]
        assert "was not allowed" in await room.talk("no")
        assert not (tmp_path / "ran").exists()
        await room.talk("/check")
        assert "Check passed" in await room.talk("always")
        assert "Check passed" in await room.talk("/check")
        assert ", 1 turn" in await room.talk("/status")


async def test_a_change_while_the_prompt_waits_is_not_checked_in_its_place(desk, model):
    async with desk(check="true", allowed_tools="write_file", ask_tools="bash") as room:
        model.will(Call("write_file", {"path": "b", "content": "x"})).will("Done.")
        await room.talk("go")
        (room.folder / "b").write_text("other")
        await room.talk("yes")
    assert "the folder changed before the check began" in room.texts[-1]


@kinds("clone")
async def test_in_a_sandbox_the_check_runs_there_unasked(desk, tmp_path):
    secret = marker(tmp_path / "outside")
    async with desk(check=f"cat {tmp_path}/outside", ask_tools="bash") as room:
        receipt = await room.talk("/check")
    assert "No such file" in receipt and secret not in receipt and not room.prompts


async def test_what_the_check_leaves_is_no_part_of_the_work(desk, repository):
    async with desk(check="mkdir __pycache__; touch __pycache__/a.pyc; echo 1 >report") as room:
        receipt = await room.agent_runs("echo two >a")
        assert "so removed: `report`." in receipt
        assert sh(repository, f"git show {ref_in(receipt)}:report") == "1"
        assert "Merged" in await room.tap("/merge")
    assert sh(repository, "git ls-files") == "a" and not room.worktrees


@kinds("shared", "folder")
async def test_where_others_work_too_a_new_file_may_be_theirs(desk):
    async with desk(check="touch theirs") as room:
        await room.agent_runs("echo two >a")
        assert (room.folder / "theirs").exists()


async def test_what_a_formatter_changes_is_told_and_becomes_the_turns(desk, repository):
    async with desk(check="sed -i s/ugly/neat/ a") as room:
        assert "Changed while the check ran: `a`" in await room.agent_runs("echo ugly >a")
        assert "Later changes" not in await room.tap("/undo")
        await room.agent_runs("echo ugly >a")
        assert "Merged" in await room.tap("/merge")
    assert sh(repository, "cat a") == "neat"


async def test_a_new_file_that_git_ignores_is_named_unless_it_is_a_cache(desk, repository):
    commit(repository, "printf 'lib/\\nnode_modules/\\n' >.gitignore")
    async with desk() as room:
        receipt = await room.agent_runs("mkdir lib node_modules; touch {lib,node_modules,.}/x")
        assert "New, but ignored by git: `lib/`\n" in receipt
        assert "ignored" not in await room.agent_runs("touch y")


async def test_a_home_or_too_many_bytes_are_not_recorded(desk, work, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_BYTES", 1 << 20)
    async with desk() as room:
        assert "over 1 MiB of files" in await room.agent_runs("truncate -s 2M big")
    (home := work.parent / "someone").mkdir()
    monkeypatch.setenv("HOME", str(home))
    async with desk(room=room, working_dir="someone", worktree={}):
        await room.talk("/new")
        assert "holds your home" in await room.agent_runs("touch b")


async def test_a_press_is_heard_once_and_not_when_it_is_too_old(desk):
    async with desk() as room:
        await room.agent_runs("touch b")
        press = Press(HERE.room, "me", room.last_receipt, "/merge", id="1", sent_at=1.0)
        for _ in range(2):
            await room.inbox.press(press)
            await room.inbox.settled(HERE)
        assert sum("Skipped a message" in text for text in room.texts) == 1 and room.worktrees


async def test_a_check_has_a_time_limit_and_can_be_stopped(desk, model, tmp_path):
    check = {"command": f"echo $$ >{tmp_path}/pid; exec sleep 300", "retries": 1}
    async with desk(check=check) as room:
        model.will(shell("", "touch b")).will("Done.")
        await room.say("go")
        pid = await pid_in(tmp_path / "pid")
        assert "Stopped" in await room.talk("/stop")
        assert "Not checked" in room.texts[-1] and not running(pid) and len(model.seen) == 2
    async with desk(room=room, check=check | {"timeout": 0.1}):
        assert "took over 0.1 s" in await room.talk("/check")


@both_kinds
async def test_a_failure_goes_back_to_the_agent_within_the_same_turn(name, desk, model):
    for command in ("echo 1 >a", "echo 2 >a", "echo two >a"):
        model.will(shell(name, command)).will(f"Tried {command[5]}.")
    model.will("Later.").will("After the undo.")
    async with desk(name, check={"command": WANTS_TWO, "retries": 2}) as room:
        answer = await room.talk("go")
        assert answer.count("goes back to the agent") == 2 and "Tried t." in answer
        assert "Check passed" in room.texts[-1] and len(room.buttons) == 1
        await room.talk("more")
        assert model.seen[-1].history.count("Its output ended") == 2
        assert "<history>" not in model.seen[-1].history
        await room.talk("/undo")
        await room.talk("/undo")
        assert (room.folder / "a").read_text() == "one\n"


async def test_retries_end_at_their_number_or_at_the_budget(desk, model):
    model.otherwise = lambda seen: ["Done."]
    settings = {"check": {"command": "false", "retries": 1}, "price": {"input": 1e6, "output": 0}}
    async with desk(**settings) as room:
        receipt = await room.agent_runs("touch b")
        assert len(model.seen) == 3 and "Check failed" in receipt
        each = float(re.search(r"\$([\d.]+)", receipt)[1]) / 3
    async with desk(room=room, **settings, budget={"per_turn_usd": each * 1.5}):
        assert "Check failed" in await room.agent_runs("touch c")
    assert len(model.seen) == 5 and "no retry" in room.texts[-2]


@kinds("folder")
async def test_limits_are_told_and_cauces_own_files_are_never_recorded(desk, work, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(snapshots, "MAX_FILES", 5)
    async with desk(working_dir=".") as room:
        (work.parent / ".env").write_text("A=b\n")
        sh(work, "rm -r .git")
        receipt = await room.agent_runs(
            "seq 100 >big; echo C=d >>.env; git init -q nested; touch x"
        )
        assert "Changed 1 file" in receipt and "`big`, `nested/`" in receipt
        assert "over 5 files" in await room.agent_runs("touch 1 2 3 4 5 6")
        assert "over 5 files" in await room.agent_runs("true")
        assert "over 5 files" not in await room.agent_runs("true")


async def test_a_button_acts_on_no_newer_work(desk, model, repository):
    async with desk(channel={"allow_from": ["me", "guest"], "approvers": ["me"]}) as room:
        await room.agent_runs("echo 1 >b")
        first = room.last_receipt
        assert room.buttons[first] == ["/diff", "/merge", "/undo"]
        await room.agent_runs("echo 2 >b")
        for key in room.buttons[first]:
            assert "older receipt" in await room.tap(key, first)
        assert "+2" in await room.tap("📄", sender="guest")
        assert "Only an approver" in await room.tap("/merge", sender="guest")
        for command in ("check", "undo", "merge", "pr", "discard"):
            assert "Only an approver" in await room.talk(f"/{command}", sender="guest")
        assert not await room.inbox.press(Press("room", "stranger", room.last_receipt, "/diff"))
        assert not await room.inbox.press(Press("room", "me", room.last_receipt, "/discard"))
        model.will("Just words.")
        await room.talk("why?")
        assert "older receipt" in await room.tap("↩")
    async with desk(room=room):
        (room.folder / "b").write_text("3\n")
        assert "has changed since that receipt" in await room.tap("/merge")
        (room.folder / "b").write_text("2\n")
        assert "Merged" in await room.tap("/merge")
        assert "older receipt" in await room.tap("/merge")
    assert (repository / "b").read_text() == "2\n"


async def test_a_button_acts_in_the_thread_of_its_receipt(desk):
    async with desk() as room:
        await room.agent_runs("touch there", address=Address("room", "thread"))
        there = room.last_receipt
        await room.agent_runs("touch here")
        await room.tap("/undo", there)
        await room.shows("Took back 1 file: `there`")


async def test_a_press_that_overtakes_the_platforms_answer_counts(desk, model, monkeypatch):
    ask, pressed = MemoryChannel.ask, []

    async def slowly(self, post, choices):
        message_id = await ask(self, post, choices)
        pressed.append(
            asyncio.create_task(self.inbox.press(Press("room", "me", message_id, "/diff")))
        )
        for _ in range(3):  # By then the press has been looked up in the store.
            await self.gateway.db.query("SELECT 1")
        return message_id

    monkeypatch.setattr(MemoryChannel, "ask", slowly)
    async with desk() as room:
        await room.agent_runs("touch b")
        assert await pressed[0]


@kinds("linked", "worker")
async def test_diff_is_in_the_room_if_small_and_a_file_if_large(desk):
    async with desk() as room:
        await room.agent_runs("echo two >a; mkdir d; echo '```' >'d/año nuevo.txt'")
        assert await room.talk("/diff") == (
            "2 files changed, 2 insertions(+), 1 deletion(-)\n\n"
            "`a`\n\n```diff\n@@ -1 +1 @@\n-one\n+two\n```\n\n"
            "`d/año nuevo.txt` (new file)\n\n````diff\n@@ -0,0 +1 @@\n+```\n````"
        )
        await room.agent_runs("seq 200 >long")
        assert "3 files changed" in await room.talk("/diff") and b"+200" in room.files[0].data
        one = await room.talk("/diff d/año nuevo.txt")
        assert "1 file changed" in one and "+```" in one and len(room.files) == 1
        assert "nothing in `*`" in await room.talk("/diff *")
        for path in ("../x", "/etc/passwd"):
            assert "inside the working directory" in await room.talk(f"/diff {path}")


async def test_in_cauce_run_it_is_a_notice(api_env, model, repository, tmp_path):
    entry = agent_entry("openai/m", allowed_tools="bash", check="echo broken; false")
    write_config(tmp_path, agents=[entry])
    model.will(shell("", "touch b")).will("Fixed.").will(shell("", "touch c")).will("Fixed.")
    ran = await cauce(tmp_path, "run", "go", env=api_env)
    assert (ran.status, ran.out) == (0, "Fixed.\n") and "Check failed" in ran.err
    *_, receipt, final = (await cauce(tmp_path, "run", "--json", "go", env=api_env)).events
    assert receipt["type"] == "notice" and "\nbroken\n" in receipt["text"]
    assert final["content"] == "Fixed." and "/undo" not in receipt["text"]
