"""Guards whose loss no ordinary use would show. Each test is named for what its guard prevents.

They act only as a person, a platform or a model can, so that they outlast changes to the runtime.
"""

import json

import pytest

from cauce.plugin import Attachment, ChannelError
from tests.support.claude import fake_claude
from tests.support.command import make_repository
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.model_server import KEY, ModelServer, serving
from tests.support.script import Call, Fail, Hold
from tests.support.tools import both_kinds, shell, write
from tests.support.waiting import until

PRIVATE = "words that only cauce may read"
"""It looks like no secret, so redaction cannot stand in for a guard."""


async def test_a_stranger_cannot_stop_a_turn(serving_in, model):
    model.will("Half, ", hold := Hold(), "then whole.")
    async with serving_in(room := MemoryChannel()):
        await room.say("go")
        await hold.reached.wait()
        await room.say("/stop", sender="stranger")
        hold.go.set()
        await room.inbox.settled(HERE)
    assert room.texts == ["Half, then whole."]


async def test_a_fallback_gets_neither_the_key_nor_the_url_of_another_vendor(
    talk_to, model, monkeypatch
):
    monkeypatch.setenv("FIRST_VENDORS_KEY", "dummy-of-the-first-vendor")
    first = ModelServer()
    first.otherwise = lambda seen: [Fail(500)]
    model.will("From the fallback.")
    async with serving(first.app) as url:
        own = {"base_url": f"{url}/v1", "api_key_env": "FIRST_VENDORS_KEY"}
        talk = await talk_to("openai/first", fallback="anthropic/second", max_retries=0, **own)
        final = await talk.say("go")
    [to_first], [to_second] = first.seen, model.seen
    assert "dummy-of-the-first-vendor" in str(to_first.headers)
    assert "dummy-of-the-first-vendor" not in str(to_second.headers)
    assert final.content == "From the fallback."


async def test_a_vendors_key_does_not_follow_a_change_of_model_to_another_vendor(talk_to, model):
    model.will("Hello.")
    talk = await talk_to("openai/m", api_key_env="ANTHROPIC_API_KEY")
    assert (await talk.say("go")).content == "Hello."
    assert KEY not in str(model.seen[0].headers)


@pytest.mark.parametrize(
    ("name", "tool", "argument"),
    [("openai/m", "read_file", "path"), ("claude-code", "Read", "file_path")],
)
async def test_an_agent_cannot_read_the_keys_in_the_state_folder(
    name, tool, argument, talk_to, model, tmp_path
):
    (tmp_path / "state/keys").mkdir(parents=True)
    (key := tmp_path / "state/keys/web-token").write_text(PRIVATE)
    (notes := tmp_path / "notes.txt").write_text("words for anyone")
    model.will(Call(tool, {argument: str(key)}), Call(tool, {argument: str(notes)})).will("Done.")
    talk = await talk_to(name, working_dir=".", allowed_tools="read_file")
    await talk.say("go", allow=True)
    assert "words for anyone" in model.seen[-1].history
    assert PRIVATE not in model.seen[-1].history


async def test_diff_does_not_send_protected_files_to_the_room(serving_in, tmp_path):
    make_repository(tmp_path)
    (tmp_path / "state/keys").mkdir(parents=True)
    (tmp_path / "state/keys/web-token").write_text(f"{PRIVATE}\n")
    (tmp_path / ".env").write_text(f"# {PRIVATE}\n")
    (tmp_path / "notes.txt").write_text("words for anyone\n")
    async with serving_in(room := MemoryChannel(), working_dir="."):
        patch = await room.talk("/diff")
    assert "notes.txt" in patch and "+words for anyone" in patch
    assert PRIVATE not in patch
    assert [name for name in (".env", "web-token", "cauce.db") if name in patch] == []


async def test_an_attachment_is_not_saved_through_a_link(serving_in, model, work, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (work / "attachments").symlink_to(elsewhere)
    model.otherwise = lambda seen: ["Got it."]
    room, file = MemoryChannel(), Attachment("notes.txt", "text/plain", 5, "ref")
    room.downloads = {"ref": b"notes"}
    async with serving_in(room):
        await room.talk("look", attachments=[file])
        assert list(elsewhere.iterdir()) == []
        (work / "attachments").unlink()
        await room.talk("look again", attachments=[file])
    assert [path.read_bytes() for path in work.glob("attachments/*notes.txt")] == [b"notes"]


async def test_a_yes_does_not_overwrite_what_was_written_after_the_prompt(serving_in, model, work):
    (work / "plan.txt").write_text("the first plan\n")
    model.will(Call("write_file", {"path": "plan.txt", "content": "the agent's plan\n"}))
    model.will("Done.")
    async with serving_in(room := MemoryChannel()):
        assert "the first plan" in await room.talk("go")
        (work / "plan.txt").write_text("a colleague's plan\n")
        assert "Done." in await room.talk("yes")
    assert (work / "plan.txt").read_text() == "a colleague's plan\n"


@both_kinds
async def test_a_yes_does_not_follow_a_link_made_after_the_prompt(
    name, serving_in, model, work, tmp_path
):
    model.will(write(name, work / "plans/plan.txt")).will("Done.")
    async with serving_in(room := MemoryChannel(), name):
        assert "plan.txt" in await room.talk("go")
        (work / "plans").symlink_to(tmp_path)
        assert "Done." in await room.talk("yes")
    assert not (tmp_path / "plan.txt").exists() and "file changed" in model.seen[-1].history


# The real CLI does this only by chance, when its request and the interrupt cross on their way.
ASKS_ONCE_INTERRUPTED = """
def send(**line):
    print(json.dumps(line), flush=True)

for line in map(json.loads, sys.stdin):
    if line["type"] == "user":
        send(type="system", subtype="init")
        open("began", "w").close()
    elif line["type"] == "control_response":
        with open("response.json", "w") as file:
            json.dump(line["response"]["response"], file)
        send(type="result", subtype="error_during_execution", terminal_reason="aborted_tools")
    elif line["request"]["subtype"] == "interrupt":
        send(type="control_request", request_id="late", request=REQUEST)
    else:
        send(type="control_response", response={"request_id": line["request_id"]})
"""


@pytest.fixture
def ask_after_a_stop(serving_in, work, tmp_path, monkeypatch):
    """Stops a turn of a Claude Code that then makes one more request. Returns cauce's response."""

    async def run(room, request, **settings):
        binary = fake_claude(tmp_path, f"REQUEST = {request!r}\n{ASKS_ONCE_INTERRUPTED}")
        monkeypatch.setattr("tests.support.agents.CLAUDE", binary)
        async with serving_in(room, "claude-code", **settings):
            await room.say("go")
            await until((work / "began").exists)
            await room.talk("/stop")
        return json.loads((work / "response.json").read_text())

    return run


async def test_claude_code_is_not_allowed_a_tool_after_a_stop(ask_after_a_stop):
    request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {"command": "touch a"}}
    response = await ask_after_a_stop(MemoryChannel(), request, allowed_tools="bash")
    assert response["behavior"] == "deny"


async def test_a_tool_of_cauces_own_does_not_run_after_a_stop(ask_after_a_stop, work):
    (work / "notes.txt").write_text("notes")
    params = {"name": "send_file", "arguments": {"path": "notes.txt"}}
    call = {"id": 1, "method": "tools/call", "params": params}
    request = {"subtype": "mcp_message", "server_name": "cauce", "message": call}
    response = await ask_after_a_stop(room := MemoryChannel(), request, allowed_tools="send_file")
    assert room.files == []
    assert response["mcp_response"]["result"]["isError"]


@pytest.mark.parametrize(
    "commands",
    [["/new"], ["/new", "/resume 1"], ["/resume 2", "/resume 1"]],
    ids=["new", "new and back", "resume and back"],
)
async def test_a_grant_does_not_outlast_its_conversation(commands, serving_in, model, work):
    model.will("Hello.").will(shell("", "touch a")).will(shell("", "touch b")).will("Done.")
    model.will(shell("", "touch c")).will("Done again.")
    async with serving_in(room := MemoryChannel()):
        await room.talk("an earlier conversation")
        await room.talk("/new the one with the grant")
        assert "Done." in await room.talk("always")
        for command in commands:
            await room.talk(command)
        await room.talk("once more")
    is_back = commands[-1] == "/resume 1"
    assert ("the one with the grant" in model.seen[-1].history) == is_back
    assert sorted(path.name for path in work.iterdir()) == ["a", "b"]
    assert "touch c" in room.messages[room.prompts[-1]]


async def test_a_message_that_the_model_refused_does_not_fail_later_turns(serving_in, model):
    model.otherwise = lambda seen: [Fail(400)] if "poison" in seen.history else ["Fine."]
    async with serving_in(room := MemoryChannel()):
        assert await room.talk("poison") != "Fine."
        assert await room.talk("next") == "Fine."
    async with serving_in(room):
        assert await room.talk("after a restart") == "Fine."
    assert "next" in model.seen[-1].history


class Censored(MemoryChannel):
    """A platform that refuses, for good, any message that holds the word `unseen`."""

    async def send(self, post):
        if "unseen" in post.text:
            raise ChannelError("refused")
        return await super().send(post)

    async def edit(self, message_id, post):
        if "unseen" in post.text:
            raise ChannelError("refused")
        await super().edit(message_id, post)


@pytest.mark.parametrize("more_lines", [0, 100], ids=["all of it", "its first message"])
async def test_a_prompt_that_failed_to_send_cannot_be_approved(more_lines, serving_in, model, work):
    lines = ["touch unseen", *(f"echo line {number}" for number in range(more_lines))]
    model.will("I will run it.", shell("", "\n".join(lines)))
    model.otherwise = lambda seen: ["Done."]
    async with serving_in(room := Censored(limit=500)):
        await room.talk("go")
        assert "Done." in await room.talk("yes")
    assert not (work / "unseen").exists()
