"""A CLI that lacks what the config asks for is refused, and not used with less."""

import pytest

from cauce import CompletionRequest, Message, StartError, default_registry
from cauce.core.events import Final
from tests.support.claude import fake_claude


@pytest.mark.parametrize("key", ["background", "user_setup"])
async def test_a_key_that_needs_a_later_version(key, tmp_path):
    config = {"binary": fake_claude(tmp_path, "", version="2.1.357"), key: True}
    async with default_registry().build("claude-code", config) as provider:
        with pytest.raises(StartError, match=rf"`{key}` needs Claude Code 2\.1\.358"):
            await provider.start()


async def test_a_granted_tool_that_it_does_not_have(tmp_path):
    init = {"type": "system", "subtype": "init", "tools": ["Read"]}
    binary = fake_claude(tmp_path, f"input(); print(json.dumps({init}))")
    config = {"binary": binary, "allowed_tools": ["Read", "Bash"]}
    async with default_registry().build("claude-code", config) as provider:
        request = CompletionRequest(messages=[Message("user", "go")])
        *_, final = [event async for event in provider.stream(request)]
    assert isinstance(final, Final) and "has no tool Bash" in final.error
