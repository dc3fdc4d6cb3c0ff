"""Conversations on the real CLI, against the scripted API."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from cauce import CompletionRequest, ConfigError, Message, StartError, default_registry
from cauce.core.events import Question, Retract
from cauce.core.messages import ImagePart, TextPart
from cauce.core.provider import SessionSpec
from cauce.core.rules import Boundary
from cauce.core.session import PastTurn
from cauce.permissions.tool_rules import CLAUDE_TOOLS
from cauce.providers.claude_code import live
from tests.support.claude import CLAUDE, fake_claude
from tests.support.samples import png
from tests.support.script import Call, Cut, Fail, Hold
from tests.support.sessions import Talk, only, shown
from tests.support.waiting import pid_in, running, until

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
async def claude(claude_env, work):
    async with AsyncExitStack() as stack:

        def start(boundary=None, **config):
            config = {"binary": CLAUDE, "working_dir": str(work)} | config
            provider = default_registry().build("claude-code", config, boundary=boundary)
            stack.push_async_callback(provider.close)
            talk = Talk(provider.open_session(SessionSpec(work)))
            talk.provider = provider
            return talk

        yield start


async def test_one_process_takes_every_turn_and_only_the_new_message(claude, model):
    talk = claude()
    model.will("First answer.").will("Second answer.")
    first = await talk.say("one")
    second = await talk.say("two")
    assert (first.content, shown(talk.events)) == ("First answer.", "Second answer.")
    assert first.metadata["session_id"] == second.metadata["session_id"]
    assert model.seen[1].history.count("First answer.") == 1
    assert "<history>" not in model.seen[1].history
    assert second.metadata["cost_usd"] == pytest.approx(first.metadata["cost_usd"])
    assert (second.usage.input, second.usage.output) == (11, 7)


async def test_resumes_after_a_restart_and_falls_back_on_stored_history(claude, model):
    talk = claude()
    model.will("Noted: teal.").will("Teal.").will("Still teal.")
    first = await talk.say("My colour is teal")
    await talk.session.close()
    assert (await talk.say("Which?")).metadata["session_id"] == first.metadata["session_id"]
    assert "<history>" not in model.seen[1].history
    await talk.session.close()
    shutil.rmtree(Path.home() / ".claude" / "projects")
    assert (await talk.say("Again?")).content == "Still teal."
    assert "Assistant: Noted: teal." in model.seen[2].history


async def test_is_told_the_turns_that_another_model_took(claude, model):
    talk = claude()
    model.will("a").will("b")
    await talk.say("one")
    other = [Message("user", "elsewhere"), Message("assistant", "from another model")]
    talk.history.append(type(talk.history[0])("other", other))
    await talk.say("two")
    assert "Assistant: from another model" in model.seen[1].history
    assert "User: one" not in model.seen[1].history


async def test_chat_text_reads_no_file_and_runs_no_command(claude, model, work):
    (work / "private.txt").write_text("file-contents")
    talk = claude()
    model.will("a").will("b")
    await talk.say(f"look at @{work}/private.txt")
    await talk.say("/clear")
    assert "file-contents" not in model.seen[1].text
    assert "/clear" in model.seen[1].history
    assert "look at" in model.seen[1].history


async def test_even_what_the_cli_deems_harmless_asks(claude, model, work):
    (work / "a.txt").write_text("file-contents")
    talk = claude(ask_tools=["bash", "read_file"])
    calls = [
        Call("Bash", {"command": "cat a.txt"}),
        Call("Read", {"file_path": str(work / "a.txt")}),
        Call("Grep", {"pattern": "file", "output_mode": "content"}),
        Call("Glob", {"pattern": "*.txt"}),
    ]
    model.will(*calls).will("done")
    await talk.say("go", allow=False)
    assert sorted(each.tool for each in talk.asked) == ["Bash", "Glob", "Grep", "Read"]
    assert all(result.is_error for result in talk.results)
    assert "file-contents" not in model.seen[1].text


async def test_a_search_of_the_folder_skips_protected_files(claude, model, work):
    (work / ".env").write_text("TOKEN=protected-value")
    (work / "notes").write_text("TOKEN=open-value")
    talk = claude(Boundary(protected=(work / ".env",)), allowed_tools=["read_file"])
    search = {"pattern": "TOKEN", "output_mode": "content"}
    model.will(Call("Grep", search), Call("Grep", search | {"glob": ".env"})).will("done")
    await talk.say("go")
    assert "open-value" in model.seen[1].text
    assert "protected-value" not in model.seen[1].text


async def test_git_grants_git_commands_only(claude, model, work):
    talk = claude(allowed_tools=["git"])
    commands = ["git init -q", "touch a", "git status; touch b", "git log $(touch c)"]
    model.will(*(Call("Bash", {"command": command}) for command in commands)).will("done")
    await talk.say("go")
    assert [path.name for path in work.iterdir()] == [".git"]


async def test_every_native_name_is_one_that_the_cli_has(claude, model):
    talk = claude(allowed_tools=list(CLAUDE_TOOLS))
    model.will("ok")
    assert (await talk.say("hi")).error is None


def test_a_name_that_the_cli_would_ignore_is_an_error():
    with pytest.raises(ConfigError, match="Did you mean `read_file`"):
        default_registry().build("claude-code", {"allowed_tools": ["readfile"]})


async def test_its_questions_reach_a_person(claude, model):
    options = [{"label": name, "description": name} for name in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Hue", "options": options, "multiSelect": False}
    model.will(Call("AskUserQuestion", {"questions": [question]})).will("ok")
    talk = claude()
    await talk.say("go", allow=True, answer="Blue")
    assert [option.label for option in only(Question, talk.events)[0].options] == ["Red", "Blue"]
    assert "Blue" in talk.results[0].content


async def test_commands_see_an_allow_listed_environment(claude, model, monkeypatch):
    for name in ("CHANNEL_TOKEN", "HANDED_ON"):
        monkeypatch.setenv(name, "x")
    talk = claude(allowed_tools=["bash"], pass_env=["HANDED_ON"], env={"SET_HERE": 1})
    model.will(Call("Bash", {"command": "env"})).will("ok")
    await talk.say("go")
    names = {line.partition("=")[0] for line in talk.results[0].content.splitlines()}
    assert names & {"CHANNEL_TOKEN", "HANDED_ON", "SET_HERE"} == {"HANDED_ON", "SET_HERE"}


@pytest.mark.parametrize("trusted", [False, True])
async def test_project_hooks_run_only_if_trusted(claude, model, work, trusted):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    (work / ".claude").mkdir()
    (work / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    (work / "CLAUDE.md").write_text("Always rhyme.")
    model.will("ok")
    await claude(trust_project=trusted).say("hi")
    assert (work / "hooked").exists() == trusted
    assert model.seen[0].text.count("Always rhyme.") == 1


async def test_says_who_pays_and_leaves_another_agents_key_alone(claude):
    assert "API key in ANTHROPIC_API_KEY" in await claude().provider.start()
    kept = Boundary(withheld=frozenset({"ANTHROPIC_API_KEY"}))
    talk = claude(kept)
    assert "its own login" in await talk.provider.start()
    assert "claude auth login" in (await talk.say("hi")).error


@pytest.mark.parametrize("fault", [Cut(), Fail(529)])
async def test_a_cut_and_retried_stream_shows_the_text_once(claude, model, fault):
    model.will("The whole ans", fault).will("The whole answer.")
    talk = claude()
    assert (await talk.say("hi")).content == shown(talk.events) == "The whole answer."
    assert only(Retract, talk.events)


async def test_an_answer_is_whole_even_if_the_unstreamed_retry_is_cut_too(claude, model):
    for _ in range(3):
        model.will("The whole ans", Cut())
    model.will("The whole answer.")
    assert (await claude().say("hi")).content == "The whole answer."
    assert not model.seen[2].body.get("stream")


async def test_an_api_failure_is_an_error_and_no_answer(claude, model):
    model.otherwise = lambda seen: [Fail(401)]
    talk = claude(env={"CLAUDE_CODE_MAX_RETRIES": 0})
    final = await talk.say("hi")
    assert (final.finish_reason, shown(talk.events)) == ("error", "")
    assert "valid API key" in final.error


@pytest.mark.parametrize("thinking", [True, None, 4000])
async def test_thinking_is_asked_for_in_a_form_that_can_be_shown(thinking, claude, model):
    model.will("ok")
    await claude(thinking=thinking).say("hi")
    assert model.seen[0].body["thinking"]["display"] == "summarized"


@linux
async def test_closing_ends_what_a_command_left_in_the_background(claude, model, work):
    talk = claude(allowed_tools=["bash"])
    command = "nohup setsid sleep 300 >/dev/null 2>&1 & echo $! > pid"
    model.will(Call("Bash", {"command": command})).will("ok")
    await talk.say("go")
    pid = await pid_in(work / "pid")
    assert running(pid)
    await talk.session.close()
    await until(lambda: not running(pid), 10)


@linux
async def test_a_killed_parent_leaves_no_process(claude_env, model, work):
    model.will(Call("Bash", {"command": "echo $PPID > cli; echo $$ > pid; exec sleep 300"}))
    config = {"binary": CLAUDE, "allowed_tools": "bash", "working_dir": str(work)}
    code = (
        "import asyncio, cauce\n"
        "request = cauce.CompletionRequest(messages=[cauce.Message('user', 'go')])\n"
        f"asyncio.run(cauce.default_registry().build('claude-code', {config}).complete(request))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        try:
            pids = [await pid_in(work / "pid"), await pid_in(work / "cli")]
        finally:
            parent.kill()
    await until(lambda: not any(map(running, pids)), 20)


async def test_a_silent_process_is_ended(claude, tmp_path, work, monkeypatch):
    monkeypatch.setattr(live, "SILENCE_SECS", 1.0)
    monkeypatch.setattr(live, "INTERRUPT_GRACE_SECS", 0.1)
    mute = fake_claude(tmp_path, "open('pid', 'w').write(str(os.getpid())); time.sleep(300)")
    assert "silent" in (await claude(binary=mute).say("hi")).error
    assert not running(await pid_in(work / "pid"))


async def test_exit_zero_without_a_result_is_no_success(claude, tmp_path):
    final = await claude(binary=fake_claude(tmp_path, "input()")).say("hi")
    assert "status 0 and no result" in final.error


async def test_refuses_a_cli_that_would_run_chat_text(claude, tmp_path):
    with pytest.raises(StartError, match="claude update"):
        await claude(binary=fake_claude(tmp_path, "", version="2.1.247")).provider.start()


async def test_a_stateless_call_is_given_the_history_flattened(claude, model):
    model.will("Three.")
    history = [Message("user", "One"), Message("assistant", "Two"), Message("user", "Next?")]
    request = CompletionRequest(messages=history, system_prompt="Count.")
    result = await claude().provider.complete(request)
    assert r"User: One\n\nAssistant: Two\n\nUser: Next?" in model.seen[0].history
    assert "Count." in json.dumps(model.seen[0].body["system"])
    assert result.metadata["session_id"] and result.metadata["cost_usd"] > 0


async def test_the_process_survives_a_stop(claude, model):
    model.will("Half an ", hold := Hold()).will("Next.")
    talk = claude()
    turn = asyncio.create_task(talk.say("go"))
    await hold.reached.wait()
    await until(lambda: shown(talk.events) == "Half an ")
    await talk.session.interrupt()
    stopped = await turn
    assert (stopped.finish_reason, stopped.content) == ("cancelled", "Half an ")
    assert (await talk.say("again")).metadata["session_id"] == stopped.metadata["session_id"]


@pytest.mark.parametrize("has_failed_since", [False, True])
async def test_a_retold_turn_keeps_its_image_or_the_room_is_told(has_failed_since, claude, model):
    talk = claude()
    look = Message("user", [ImagePart("image/png", png()), TextPart("look")])
    talk.history.append(PastTurn("other", [look, Message("assistant", "I see")]))
    if has_failed_since:
        talk.history.append(PastTurn("failed", []))
    model.will("ok")
    await talk.say("what was in it?")
    assert ("image/png" not in model.seen[0].history) == has_failed_since
    assert ("no longer sees 1 of the earlier images" in str(talk.events)) == has_failed_since
