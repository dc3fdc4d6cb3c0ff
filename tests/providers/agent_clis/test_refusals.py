"""What is refused a CLI that sends too much or says too little. No real one is started."""

import asyncio
import json

import pytest

from cauce.core.errors import ConfigError, StartError
from cauce.core.events import Usage
from cauce.core.rules import Boundary
from cauce.core.settings import WORKTREE, ModelSettings
from cauce.core.tools import Denied
from cauce.permissions.judge import Judge
from cauce.permissions.tool_rules import ToolRules
from cauce.prices import load_prices
from cauce.providers.agent_cli import reviews, rpc
from cauce.providers.agent_cli.api_requests import Refused, Route, check
from cauce.providers.agent_cli.homes import put_settings
from cauce.providers.agent_cli.meter import Meter
from cauce.providers.agent_cli.settings import folder_for_a_request
from cauce.providers.agent_cli.turn import STOPPED, Ending, LiveTurn
from cauce.providers.codex.client import CodexClient
from cauce.waiting import wait_for


class Peer:
    """Both the child and the handler of a `Connection`."""

    def __init__(self):
        self.sent, self.received = asyncio.Queue(), asyncio.Queue()
        self.line = self.sent.get
        self.connection = rpc.Connection(self, self)

    def write(self, line):
        self.received.put_nowait(json.loads(line))

    async def asked(self, method, params):
        if method == "breaks":
            raise ValueError("a private detail")
        await asyncio.Event().wait()

    async def error_for(self, *methods):
        for number, method in enumerate(methods):
            self.sent.put_nowait(json.dumps({"id": number, "method": method}).encode())
        return (await wait_for(self.received.get(), 5))["error"]["message"]


@pytest.fixture
async def peer():
    yield (peer := Peer())
    await peer.connection.close()


@pytest.fixture
def judge(tmp_path):
    return Judge(ToolRules(ModelSettings(allowed_tools=["read_file"])), Boundary(), tmp_path, {})


async def test_open_requests_are_bounded(peer):
    assert "Too many" in await peer.error_for(*["waits"] * (rpc.MAX_OPEN_REQUESTS + 1))


async def test_a_bug_in_answering_is_an_error_that_tells_nothing(peer):
    assert await peer.error_for("breaks") == "Internal error"


async def test_a_call_of_a_cli_that_has_ended_does_not_hang(peer):
    await peer.connection.close()
    with pytest.raises(rpc.Exited):
        await wait_for(peer.connection.call("anything", {}), 5)


@pytest.mark.parametrize("needs_a_person", [False, True])
async def test_a_turn_that_is_cut_short_allows_and_asks_nothing(needs_a_person, judge):
    request = reviews.review_unknown(judge, "tool", {"a": 1}) if needs_a_person else None
    turn = LiveTurn(Meter(None, None, None), 60)
    turn.cut_short(Ending("cancelled"))
    assert await wait_for(turn.refusal_of("call", lambda: request), 5) == STOPPED


def test_nobody_is_asked_about_a_call_that_says_nothing(judge):
    with pytest.raises(Denied, match="does not say"):
        reviews.review_unknown(judge, "tool", {})


def test_a_path_that_cannot_be_resolved_is_denied(judge):
    with pytest.raises(Denied, match="leads nowhere"):
        reviews.review_reads(judge, ["a\0b"])


def test_the_proxy_refuses_what_is_no_json_object():
    with pytest.raises(Refused, match="not a JSON object"):
        check(b"[]", Route("chat"))


def test_settings_are_not_written_through_a_link(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "home").symlink_to("private")
    with pytest.raises(StartError, match="link"):
        put_settings(tmp_path / "home/settings.json", b"{}")
    assert not list((tmp_path / "private").iterdir())


async def test_codex_is_refused_what_no_turn_has_announced(tmp_path):
    client = CodexClient(None, tmp_path)
    answer = await client.asked("item/commandExecution/requestApproval", {"itemId": "unknown"})
    assert answer == {"decision": "decline"}
    with pytest.raises(rpc.RpcError, match="Not supported"):
        await client.asked("item/permissions/requestApproval", {})


async def test_a_model_with_no_known_price_still_spends_a_budget():
    await load_prices(None)
    meter = Meter(None, None, allowance=0.01)
    meter.count(Usage(100_000, 100_000), "no-such-model")
    assert meter.is_over_budget


def test_a_request_gets_no_worktree():
    with pytest.raises(ConfigError, match="needs a conversation"):
        folder_for_a_request(ModelSettings(working_dir=WORKTREE))
