"""Reading and adopting Claude Code's session files."""

import asyncio
import json
import os
import re
import uuid

import pytest

from cauce.core.errors import StartError
from cauce.core.messages import Message
from cauce.providers.claude_code.transcripts import (
    SessionFiles,
    conversation,
    copy_session,
    terminal_sessions,
)
from tests.support.claude_process import desk_turn, running_claude
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import until

MODULE = "cauce.providers.claude_code"


def line(kind, content, name="a", parent=None, **more):
    return {
        "type": kind,
        "message": {"content": content},
        "uuid": name,
        "parentUuid": parent,
    } | more


@pytest.fixture
def write(tmp_path):
    """Writes a session of the folder `shop`, whose config dir is `tmp_path`."""

    def write(*lines, cwd="shop", name=None, modified=1, **more):
        cwd = str(tmp_path / cwd)
        path = tmp_path / "projects" / re.sub("[^a-zA-Z0-9]", "-", cwd)
        path /= f"{name or uuid.uuid4()}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        common = {"cwd": cwd, "entrypoint": "cli"} | more
        texts = [json.dumps(each | common, separators=(",", ":")) for each in lines]
        path.write_text("\n".join(['{"type":"mode"}', "damaged", "[]", *texts, '{"cut']))
        os.utime(path, (modified, modified))
        return path

    return write


@pytest.fixture
def listed(tmp_path):
    return lambda most=10: terminal_sessions(tmp_path, tmp_path / "shop", most)


async def test_a_terminal_session_is_listed_and_forked_elsewhere(model, tmp_path):
    home, other_home, shop, clone = folders = [tmp_path / name for name in "abcd"]
    for folder in folders:
        folder.mkdir()
    model.will("Looking.", Call("Bash", {"command": "ls"})).will("Found it.").will("Going on.")
    session_id = await desk_turn(model, home, shop, "find the bug")
    (session,) = terminal_sessions(home / ".claude", shop, 5)
    assert (session.id, session.title) == (session_id, "find the bug")
    assert conversation(session) == [
        Message("user", "find the bug"),
        Message("assistant", "Looking.\n\nFound it."),
    ]
    copy_session(session.path, other_home / ".claude")
    fork = ("--resume", session.id, "--fork-session", "--session-id", str(uuid.uuid4()))
    async with running_claude(model, other_home, clone, *fork) as claude:
        await claude.say("and now?")
    assert "Found it." in model.seen[-1].history
    assert not terminal_sessions(other_home / ".claude", clone, 5)


async def test_only_a_turn_from_elsewhere_counts_and_a_resume_sees_it(model, tmp_path):
    session, files = str(uuid.uuid4()), SessionFiles()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    model.otherwise = lambda seen: ["ok"]

    def was_added():
        return files.last_added(tmp_path / ".claude", session, claude.last_message)

    async def assert_none_added():
        def written():
            return "".join(each.read_text() for each in tmp_path.glob(".claude/projects/*/*.jsonl"))

        await until(lambda: claude.last_message in written())
        assert not was_added()

    async with running_claude(model, tmp_path, tmp_path, "--session-id", session) as claude:
        model.will("Hello.").will("A summary.")
        model.will("Let me see.", Call("Bash", {"command": "ls"}), Call("Bash", {"command": "pwd"}))
        for text in ("plain", "/compact", "with tools"):
            await claude.say(text)
            await assert_none_added()
        model.will(Fail(400)).will(Fail(400))
        await claude.say("fails")
        await assert_none_added()
        model.script.clear()
        model.will(hold := Hold())
        turn = asyncio.create_task(claude.say("stopped before any answer"))
        await hold.reached.wait()
        claude.send(
            {"type": "control_request", "request_id": "s", "request": {"subtype": "interrupt"}}
        )
        await turn
        await assert_none_added()
        await desk_turn(model, tmp_path, elsewhere, "AT-THE-DESK", resume=session)
        assert was_added()
    async with running_claude(model, tmp_path, tmp_path, "--resume", session) as claude:
        await claude.say("back in the room")
        await assert_none_added()
    assert "AT-THE-DESK" in model.seen[-1].history


def test_only_this_repositorys_terminal_sessions_are_listed_newest_first(write, listed):
    write(line("user", "old"), modified=1)
    write(line("user", "below"), cwd="shop/src", modified=3)
    write(line("user", [{"type": "image", "data": "x" * 300_000}]), modified=2)
    write(line("user", "another"), cwd="shop2")
    write(line("user", "cauce's"), entrypoint="sdk-cli")
    write(line("user", "a subagent's"), isSidechain=True)
    write(line("user", "no id"), name="--flag")
    write().with_name(f"{uuid.uuid4()}.jsonl").symlink_to("nowhere")
    os.mkfifo(write().with_name(f"{uuid.uuid4()}.jsonl"))
    assert [each.title for each in listed()] == ["below", "(no title)", "old"]
    assert [each.modified for each in listed(2)] == [3, 2]


def test_the_persons_latest_title_comes_first(write, listed):
    titles = [{"customTitle": "old"}, {"customTitle": "my\ntitle"}, {"aiTitle": "the CLI's"}]
    write(line("user", "first"), *titles, {"lastPrompt": "last"})
    assert listed()[0].title == "my title"


def test_the_conversation_is_what_was_said_on_the_last_branch(write, listed):
    command = "<command-name>/review</command-name>\n<command-args>now</command-args>"
    write(
        line("user", command, "a", parent="h"),
        line("user", "the command's text", "b", "a", isMeta=True),
        line("assistant", "taken back", "dead", "b"),
        line("assistant", "Fine.", "c", "b"),
        {"type": "system", "uuid": "d", "logicalParentUuid": "c"},
        line("user", "a summary", "e", "d", isCompactSummary=True),
        line("user", "<local-command-stdout>Compacted", "f", "e"),
        line("user", "more", "g", "f"),
        line("assistant", "", "h", "g", message={"model": "<synthetic>", "content": "API Error"}),
        line("assistant", "a subagent's", "i", "h", isSidechain=True),
    )
    assert [each.text for each in conversation(listed()[0])] == ["/review now", "Fine.", "more"]


def test_a_long_conversation_keeps_its_end(write, listed):
    kinds = ["user", "assistant"] * 5
    write(*(line(kind, f"{n} " * 30_000, str(n), str(n - 1)) for n, kind in enumerate(kinds)))
    assert [each.text[0] for each in conversation(listed()[0])] == list("6789")


def test_a_copy_is_written_through_no_link_and_has_a_limit(write, listed, tmp_path, monkeypatch):
    write(line("user", "hello"))
    (session,) = listed()
    (victim := tmp_path / "victim").write_text("mine")
    copy_session(session.path, tmp_path / "box")
    (copy,) = tmp_path.glob("box/projects/*/*")
    for plant in (copy.symlink_to, copy.hardlink_to):
        copy.unlink()
        plant(victim)
        copy_session(session.path, tmp_path / "box")
        assert victim.read_text() == "mine" and copy.read_text() == session.path.read_text()
    (tmp_path / "linked").symlink_to("box")
    with pytest.raises(StartError, match="cannot be copied"):
        copy_session(session.path, tmp_path / "linked")
    monkeypatch.setattr(f"{MODULE}.transcripts.MAX_COPY_MIB", 0)
    with pytest.raises(StartError, match="limit"):
        copy_session(session.path, tmp_path / "box")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([line("user", "typed, and not answered yet", "b")], True),
        ([line("assistant", "long " * 100_000, "b")], True),
        ([line("user", "<local-command-stdout>Bye", "b")], False),
        ([line("assistant", "a subagent's", "b", isSidechain=True)], False),
        ([line("assistant", "", "b", message={"model": "<synthetic>"})], False),
    ],
)
def test_what_counts_as_a_later_turn(later, expected, write, tmp_path):
    path = write(line("assistant", "seen", "a"), *later)
    files = SessionFiles()
    assert not files.still_ends_at(tmp_path, path.stem, "a")
    assert files.last_added(tmp_path, path.stem, "a") == ("b" if expected else "")
    assert files.still_ends_at(tmp_path, path.stem, "a") is not expected


def test_no_turn_is_found_through_a_link_or_after_an_unknown_message(write, tmp_path):
    path = write(line("assistant", "seen", "a"), line("assistant", "later", "b"))
    (tmp_path / "linked").symlink_to(tmp_path)
    assert not SessionFiles().last_added(tmp_path / "linked", path.stem, "a")
    assert not SessionFiles().last_added(tmp_path, path.stem, "not written yet")
    assert not SessionFiles().last_added(tmp_path, "*", "a")
