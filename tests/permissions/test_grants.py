"""Rules and grants hold for one model, one agent and one folder, and for no more."""

import pytest

from cauce import ConfigError
from tests.support.agents import agent_entry
from tests.support.command import cauce, make_repository, write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Call, Fail
from tests.support.tools import both_kinds, own, read, shell, write


@both_kinds
async def test_a_grant_for_edits_does_not_silence_a_narrower_rule(name, serving_in, model, work):
    paths = ["a", "b", "deploy/a", "deploy/b"]
    model.will(*(write(name, work / path) for path in paths)).will("Done.")
    async with serving_in(
        room := MemoryChannel(), name, ask_tools=["write_file", "Edit(deploy/**)"]
    ):
        await room.talk("go")
        assert "`edits of deploy/a`" in await room.talk("always")
        assert "+++ deploy/b" in await room.talk("always")
    assert [(work / path).exists() for path in paths] == [True, True, True, False]


async def test_a_grant_for_reads_does_not_open_what_a_narrower_rule_guards(serving_in, model, work):
    (work / "private").mkdir()
    (work / "private/a").write_text("needle guarded")
    (work / "b").write_text("needle open")
    model.will(read("", "b"), Call("read_file", {"pattern": "needle"})).will(read("", "private/a"))
    async with serving_in(room := MemoryChannel(), ask_tools=["read_file", "Read(private/**)"]):
        await room.talk("go")
        assert "private/a" in await room.talk("always")
    assert "b:1: needle open" in model.seen[1].text and "guarded" not in model.seen[1].text


@both_kinds
async def test_a_grant_for_a_destructive_command_covers_only_that(name, serving_in, model, work):
    (work / "deploy").mkdir()
    commands = ["rm -f tmp.txt", "rm -f tmp.txt", "rm -rf deploy"]
    model.will(*(shell(name, command) for command in commands)).will("Done.")
    async with serving_in(room := MemoryChannel(), name):
        assert "exactly this command" in await room.talk("go")
        assert "rm -rf deploy" in await room.talk("always")
    assert len(room.prompts) == 2 and (work / "deploy").exists()


async def test_nor_does_it_follow_claude_codes_shell_to_another_folder(serving_in, model, work):
    (work / "deploy").mkdir()
    (work / "deploy/a").touch()
    for command in ("rm -f a", "c''d deploy", "rm -f a"):
        model.will(shell("claude-code", command))
    rules = {"allowed_tools": "Bash(cd:*)", "ask_tools": "bash"}
    async with serving_in(room := MemoryChannel(), "claude-code", **rules):
        await room.talk("go")
        assert "rm -f a" in await room.talk("always")
    assert (work / "deploy/a").exists()


@pytest.mark.parametrize("folder", ["work", "other"])
async def test_a_grant_is_not_a_delegates(folder, serving_in, model, tmp_path, work):
    (tmp_path / "other").mkdir()
    model.will(write("", "mine"), own("", "dev", task="Write")).will(write("", "theirs"))
    others = [agent_entry("sonnet", "dev", working_dir=folder)]
    async with serving_in(room := MemoryChannel(), others=others, delegates="dev"):
        await room.talk("go")
        assert "+++ theirs" in await room.talk("always")
    assert not (tmp_path / folder / "theirs").exists()


@pytest.mark.parametrize("other", ["ollama/m", "claude-code"])
@pytest.mark.parametrize("key", ["models", "fallback"])
@pytest.mark.parametrize("rules", [{"allowed_tools": ["read_file"]}, {"ask_tools": ["Bash"]}])
async def test_another_model_obeys_its_own_rules(other, key, rules, serving_in, model, work):
    entry = {"model": other, "model_config": agent_entry(other, **rules)["model_config"]}
    settings = {"allowed_tools": ["bash", "Bash(touch:*)"], "max_retries": 0, key: [entry]}
    async with serving_in(room := MemoryChannel(), **settings):
        if key == "models":
            await room.talk(f"/model {other}")
        else:
            model.will(Fail(500))
        model.will(shell(other, "touch marker")).will("Done.")
        await room.talk("go")
    assert not (work / "marker").exists() and len(room.prompts) == int("ask_tools" in rules)


async def test_another_model_has_its_own_functions_and_delegates(serving_in, model, tmp_path):
    (tmp_path / "own_tools.py").write_text("def shout(text: str):\n    return text.upper()")
    small = {"model": "ollama/m", "model_config": {"tools": [], "delegates": []}}
    settings = {"tools": "own_tools:shout", "allowed_tools": ["shout", "dev"], "delegates": "dev"}
    model.otherwise = lambda seen: ["ok"]
    others = [agent_entry("sonnet", "dev")]
    async with serving_in(room := MemoryChannel(), others=others, models=[small], **settings):
        for text in ("go", "/model ollama/m", "go"):
            await room.talk(text)
    assert [len(seen.body.get("tools", [])) for seen in model.seen] == [2, 0]


async def test_rules_for_another_folder_are_refused(start_agent):
    other = {"working_dir": "play", "allowed_tools": "write_file"}
    with pytest.raises(ConfigError, match="make this model an agent of its own"):
        await start_agent("sonnet", models=[{"model": "haiku", "model_config": other}])


async def test_a_model_chosen_on_the_command_line_keeps_its_rules(api_env, model, tmp_path, work):
    small = {"model": "ollama/m", "model_config": {"allowed_tools": ["read_file"]}}
    write_config(tmp_path, agents=[agent_entry("sonnet", allowed_tools="bash", models=[small])])
    model.will(shell("", "touch marker")).will("Done.")
    ran = await cauce(tmp_path, "run", "--model", "ollama/m", "go", env=api_env)
    assert ran.out == "Done.\n" and not (work / "marker").exists()


@pytest.mark.parametrize("then", ["other", "{{worktree}}"])
async def test_a_conversation_stays_with_its_folder(then, serving_in, model, tmp_path, work):
    (tmp_path / "other").mkdir()
    make_repository(tmp_path)
    model.otherwise = lambda seen: ["ok"]
    async with serving_in(room := MemoryChannel()):
        await room.talk("about work")
    async with serving_in(room, working_dir=then):
        for text in ("go on", "/diff"):
            assert f"began in {work}" in await room.talk(text)
        assert len(model.seen) == 1
        assert (await room.talk("/new about the other")).endswith("ok")
    async with serving_in(room):
        await room.talk("/resume 2")
        assert await room.talk("go on") == "ok" and "about work" in model.seen[-1].history


async def test_if_its_folder_is_gone_it_goes_on_and_its_grants_do_not(serving_in, model, work):
    model.will(shell("", "touch a")).will("Done.").will(shell("", "touch b"))
    async with serving_in(room := MemoryChannel()):
        await room.talk("go")
        await room.talk("always")
    work.rename(work.with_name("renamed"))
    async with serving_in(room, working_dir="renamed"):
        assert "Run this command?" in await room.talk("again")
    assert any("is gone, so this goes on in" in text for text in room.texts)
