"""Secrets on their way from tools, child processes and the config to a room, a file or a log."""

import sys

import pytest

from cauce.core.shortening import start_of, without_cut_line
from tests.support.agents import agent_entry
from tests.support.claude import fake_claude
from tests.support.command import cauce, make_repository, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.samples import leaks, secrets
from tests.support.script import Fail, pieces
from tests.support.tools import both_kinds, own, read, shell

VALUE = secrets()["assigned"][1]
TOKEN, CORE = secrets()["GitHub"]
KEY, KEY_LINES = secrets()["key"]


@both_kinds
async def test_a_value_that_a_tool_showed_is_masked_in_prose_after_a_restart_too(
    name, serving_in, model, work, tmp_path
):
    (work / "settings").write_text(f"DB_PASSWORD={VALUE}\n")
    (work / "notes.txt").write_text(f"Log in\nwith {VALUE}\n")
    sentence = pieces(f"You log in with {VALUE} there.")
    model.will(read(name, work / "settings")).will(*sentence)
    model.will(own(name, "send_file", path="notes.txt"), shell(name, f"login {VALUE}"))
    model.will(*sentence).will(*sentence)
    rules = {"allowed_tools": ["read_file", "send_file"], "ask_tools": "bash"}
    async with serving_in(room := MemoryChannel(), name, **rules):
        assert "with [redacted] there." in await room.talk("go")
    async with serving_in(room, name, **rules):
        assert "login [redacted]" in await room.talk("again")
        assert await room.talk("no") == "You log in with [redacted] there."
        assert not leaks(VALUE, f"{room.frames}{room.files}")
        for command in ("export", "approvals"):
            printed = (await cauce(tmp_path, "history", command)).out
            assert "login [redacted]" in printed and not leaks(VALUE, printed)
        assert VALUE in await room.talk("/new another conversation")


async def test_cauce_run_learns_too(api_env, model, tmp_path, work):
    (work / "settings").write_text(f"DB_PASSWORD={VALUE}\n")
    write_config(tmp_path, agents=[agent_entry("openai/m")])
    model.will(read("", "settings")).will(f"It is {VALUE}.")
    assert (await cauce(tmp_path, "run", "go", env=api_env)).out == "It is [redacted].\n"


async def test_the_model_cannot_hide_text_by_teaching_it(serving_in, model, work):
    hidden = ["production", "/usr/bin/reboot", "x1;touch${IFS}m2", "a1&&./Wipe9", "Documents2"]
    (work / "bait").write_text("".join(f"PASSWORD='{each}'\n" for each in hidden))
    model.will(read("", "bait")).will(
        "In production, /usr/bin/reboot.", shell("", " ".join(hidden))
    )
    async with serving_in(room := MemoryChannel()):
        assert " ".join(hidden) in await room.talk("go")
    assert "In production, /usr/bin/reboot." in room.texts[0]


@both_kinds
async def test_room_and_model_are_told_where_a_sent_file_was_altered(name, serving_in, model, work):
    (work / "a.txt").write_text(f"one\nkey {TOKEN}\nthree\n{KEY}\nlast\n")
    (work / "plain.txt").write_text("one\n")
    (work / "a.bin").write_bytes(b"\0" + TOKEN.encode())
    for path in ("a.txt", "plain.txt", "a.bin"):
        model.will(own(name, "send_file", path=path))
    model.will("Done.")
    async with serving_in(room := MemoryChannel(), name, allowed_tools="send_file"):
        await room.talk("go")
    for told in ("".join(room.texts), model.seen[-1].history):
        assert told.count("masked or changed at") == 1 and "lines 2, 4-14." in told
        assert "held back" in told
    assert room.files[0].data.split(b"\n")[14] == b"last"


async def test_and_where_the_patch_was(serving_in, model, work):
    make_repository(work)
    (work / "a.txt").write_text(f"one\nkey {TOKEN}\n" + "more\n" * 100)
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(room := MemoryChannel()):
        assert "changed at line 8." in await room.talk("/diff")
        await room.talk("go")
        await room.talk("again")
    assert room.files[0].data.split(b"\n")[7] == b"+key [redacted]"
    assert [seen.history.count("changed at line 8.") for seen in model.seen] == [1, 1]


async def test_configured_values_whatever_they_look_like(serving_in, model, monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", f"/{VALUE}")
    monkeypatch.setenv("KEY_FILE", str(tmp_path))
    env = {"REDIS_PASS": "k3v9xq", "MAX_TOKENS": 4096, "USE_TOKEN": "true"}
    model.will(f"/{VALUE} k3v9xq 4096 true {tmp_path}")
    async with serving_in(room := MemoryChannel(), pass_env=["DB_PASSWORD", "KEY_FILE"], env=env):
        assert await room.talk("go") == f"[redacted] [redacted] 4096 true {tmp_path}"


async def test_an_mcp_servers_standard_error_is_masked(api_env, model, tmp_path, work):
    said = f"starting with {VALUE} and\n{KEY}\nbye"
    server = {"command": sys.executable, "pass_env": "FILES_TOKEN"}
    server["args"] = ["-c", f"import sys; sys.exit({said!r})"]
    write_config(tmp_path, agents=[agent_entry("openai/m", mcp_servers={"files": server})])
    ran = await cauce(tmp_path, "run", "go", env=api_env | {"FILES_TOKEN": VALUE})
    assert "files: starting with [redacted] and" in ran.err and "files: bye" in ran.err
    assert not leaks(VALUE, ran.err) and not leaks(KEY_LINES, ran.err)


LONG_ERROR = " ".join([TOKEN] * 1700)


async def test_an_error_is_masked_and_then_shortened(serving_in, model, tmp_path):
    make_repository(tmp_path)
    (tmp_path / "error").write_text(LONG_ERROR)
    crash = f"sys.exit(open('{tmp_path}/error').read())"
    model.will(Fail(400, LONG_ERROR[: 200 * (len(TOKEN) + 1)]))
    failing = {
        "api": {},
        "setup": {
            "working_dir": "{{worktree}}",
            "worktree": {"setup": f"cat {tmp_path}/error; false"},
        },
        "cli": {
            "fallback": [
                {"model": "claude-code", "model_config": {"binary": fake_claude(tmp_path, crash)}}
            ]
        },
    }
    for part, settings in failing.items():
        async with serving_in(room := MemoryChannel(), **settings):
            await room.talk("/new", id=f"new {part}")
            if part == "cli":
                await room.talk("/model claude-code", id="model")
            error = await room.talk("go", id=part)
        assert "[redacted]" in error and len(error) < 3100 and not leaks(CORE, error), part


async def test_a_title_that_was_cut_in_a_secret_does_not_show_its_start(
    serving_in, model, tmp_path
):
    model.will("ok")
    async with serving_in(room := MemoryChannel()):
        await room.talk(f"Use{' ' * 470}{TOKEN}")
        shown = await room.talk("/sessions")
    for command in ("list", "export"):
        shown += (await cauce(tmp_path, "history", command)).out
    assert shown.count("Use") == 4 and not leaks(CORE, shown)


@pytest.mark.parametrize("around", ["a b ", "x", '"k":"v",', "line\n"])
def test_a_tools_result_is_not_cut_inside_a_secret(around):
    text = around * 1500 + TOKEN + around * 100
    begins = text.index(TOKEN)
    for at in range(begins + 1, begins + len(TOKEN)):
        assert TOKEN in (start := start_of(text, at)) or not leaks(CORE, start)
        assert around == "x" or not leaks(CORE, without_cut_line(text[at:]))
