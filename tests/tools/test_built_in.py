import os
import sys

import pytest

from tests.support.script import Call
from tests.support.waiting import pid_in, running, until


@pytest.fixture
async def use(talk_to, model):
    talk = await talk_to("openai/m", allowed_tools=["read_file", "write_file", "bash", "git"])

    async def call(tool, allow=False, **arguments):
        model.will(Call(tool, arguments)).will("ok")
        await talk.say("go", allow=allow)
        call.asked = talk.asked
        return talk.results[0]

    return call


async def test_read_list_and_search(use, work):
    await use("write_file", path="src/a.py", content="one\ntwo\nthree\n")
    assert (await use("read_file", path="src/a.py")).content == "one\ntwo\nthree\n"
    window = await use("read_file", path="src/a.py", offset=2, limit="1")
    assert window.content == "two\n[More follows. Go on with offset 3.]"
    assert (await use("read_file", path=".")).content == "src/\n"
    assert (await use("read_file", path=".", glob="*.py")).content == "src/a.py\n"
    assert (await use("read_file", path=".", pattern="^tw")).content == "src/a.py:2: two\n"
    os.mkfifo(work / "pipe")
    for bad in ({"path": "pipe"}, {"path": "none"}, {"path": "a\0"}, {"pattern": "("}):
        assert (await use("read_file", **bad)).is_error


async def test_an_edit_is_exact_and_keeps_the_rest_of_the_file(use, work):
    (work / "f").write_bytes(b"a\r\nb\r\nb\r\n\xe9")
    assert "2 times" in (await use("write_file", path="f", old_text="b", new_text="c")).content
    await use("write_file", path="f", old_text="a\nb", new_text="x\ny")
    assert (work / "f").read_bytes() == b"x\r\ny\r\nb\r\n\xe9"


async def test_a_link_out_of_the_folder_asks_and_cauces_files_are_refused(use, work, tmp_path):
    (tmp_path / "outside").write_text("private")
    (tmp_path / ".env").write_text("A=private")
    (work / "link").symlink_to(tmp_path / "outside")
    (work / "env").symlink_to(tmp_path / ".env")
    assert (await use("read_file", path="link")).is_error
    assert "outside" in use.asked[0].detail and not use.asked[0].grants
    assert (await use("read_file", allow=True, path="link")).content == "private"
    assert (await use("read_file", path=".", pattern="private")).content == "[Nothing.]"
    assert ".env" not in (await use("read_file", allow=True, path="..", pattern="private")).content
    for tool, more in (("read_file", {}), ("write_file", {"content": ""})):
        assert (await use(tool, allow=True, path="env", **more)).is_error and not use.asked


async def test_commands_are_bounded_and_see_no_key(use, work):
    assert "API_KEY" not in (await use("bash", command="env")).content
    assert "left out" in (await use("bash", command="seq 100000")).content
    assert "Ended after" in (await use("bash", command="sleep 300", timeout_secs=0.1)).content
    detach = "setsid" * (sys.platform == "linux")
    await use("bash", command=f"{detach} sleep 300 >/dev/null 2>&1 & echo $! > pid")
    pid = await pid_in(work / "pid")
    await until(lambda: not running(pid), 10)


async def test_git_has_no_shell(use, work):
    await use("git", args=["init", "-q", "a; touch b"])
    assert [path.name for path in work.iterdir()] == ["a; touch b"]


@pytest.mark.parametrize(
    ("tool", "arguments", "refusal"),
    [
        ("bash", {"command": "touch a\0b"}, "cannot hold a NUL"),
        ("read_file", {"path": "binary"}, "not a text file"),
        ("read_file", {"pattern": "x"}, "files lie below"),
        ("write_file", {"path": "pipe", "content": "x"}, "not a regular file"),
        ("write_file", {"path": "text"}, "Give either"),
        ("write_file", {"path": "text", "old_text": "absent"}, "is not in the file"),
    ],
)
async def test_a_call_that_cannot_be_meant_is_refused(
    tool, arguments, refusal, use, work, monkeypatch
):
    monkeypatch.setattr("cauce.tools.read_file.MAX_WALKED", 2)
    (work / "text").write_text("kept")
    (work / "binary").write_bytes(b"\0")
    os.mkfifo(work / "pipe")
    result = await use(tool, **arguments)
    assert result.is_error and refusal in result.content and (work / "text").read_text() == "kept"


async def test_an_edit_outside_does_not_tell_the_model_what_the_file_holds(use, tmp_path):
    (tmp_path / "outside").write_text("private")
    right = await use("write_file", path="../outside", old_text="private")
    wrong = await use("write_file", path="../outside", old_text="a guess")
    assert use.asked and right.content == wrong.content


async def test_nobody_is_asked_to_allow_a_file_that_cannot_be_sent(
    talk_to, model, work, monkeypatch
):
    monkeypatch.setattr("cauce.tools.send_file.MAX_FILE_BYTES", 4)
    (work / "large").write_text("12345")
    talk = await talk_to("openai/m", ask_tools="send_file")
    model.will(Call("send_file", {"path": "large"})).will("ok")
    await talk.say("go", allow=True)
    assert talk.results[0].is_error and not talk.asked
