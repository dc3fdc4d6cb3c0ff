import asyncio
import base64
import sys
import zipfile
from ipaddress import ip_address

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cauce.core.errors import StartError
from cauce.core.events import RequestWithdrawn
from cauce.core.hosts import NetworkHost, read_host
from cauce.core.session import Answer
from cauce.sandbox.gate import MAX_QUESTIONS, HostPolicy
from cauce.sandbox.proxy import read_request
from tests.support.memory_channel import MemoryChannel
from tests.support.sandbox import CLONE, sh
from tests.support.script import Call
from tests.support.sessions import only
from tests.support.tools import both_kinds, shell
from tests.support.waiting import program, until


def get(site, name="pkg.test", more=""):
    return f"curl -sS {more} http://{name}:{site.port}/page"


async def test_a_listed_host_is_open_by_either_kind_of_request(hands, site):
    agent = await hands(sandbox={"hosts": [site.listed, f"*.PKG.test:{site.port}"]})
    plain = get(site, "a.pkg.test", "-H 'Host: other.test'")
    seen = await agent.run(f"{plain}; {get(site, 'b.pkg.test', '--proxytunnel')}")
    assert seen == site.text * 2 and not agent.asked
    assert site.hits[0].host == f"a.pkg.test:{site.port}"


async def test_a_listed_loopback_port_is_reached_directly_and_through_the_proxy(hands, site, model):
    agent = await hands(sandbox={"hosts": f"localhost:{site.port}"})
    through = "--noproxy ''"
    assert (
        await agent.run(f"{get(site, 'localhost')}; {get(site, '127.0.0.1', through)}")
        == site.text * 2
    )
    assert "not a public address" in await agent.run(f"curl -s {through} {model.url}/")
    assert not agent.asked


async def test_a_name_that_leads_to_loopback_is_refused_though_listed_or_allowed(hands, site):
    agent = await hands(sandbox={"hosts": f"pkg.test:{site.port}"})
    seen = await agent.run(f"{get(site)}; {get(site, 'asked.test')}", allow=True)
    assert f"list {site.listed} in" in seen and len(agent.asked) == 1 and not site.hits


@both_kinds
async def test_a_refusal_reaches_the_model_and_nothing_was_looked_up(name, hands, site, model):
    agent = await hands(name, {"hosts": site.listed})
    await agent.run(*[f"{get(site, more='--proxytunnel')} 2>/dev/null"] * 2)
    assert f"The sandbox refused pkg.test:{site.port}" in model.seen[1].history
    assert len(agent.asked) == 1 and not site.looked_up and not site.hits


@both_kinds
async def test_a_yes_serves_all_connections_of_one_command(name, hands, site):
    agent = await hands(name, {"hosts": site.listed})
    await agent.run(f"{get(site)} & {get(site)}; wait; {get(site)}", get(site), allow=True)
    assert (
        len(site.hits) == 4
        and [each.detail for each in agent.asked] == [f"pkg.test:{site.port}"] * 2
    )


async def test_no_clock_runs_while_a_person_is_asked(hands, site, model):
    agent = await hands(sandbox={"hosts": site.listed}, timeout=60)
    await agent.run("true")
    model.will(Call("bash", {"command": get(site), "timeout_secs": 30})).will("Done.")
    turn = asyncio.create_task(agent.say("go", allow=None))
    [request] = await until(lambda: agent.asked)
    loop = asyncio.get_running_loop()
    with pytest.MonkeyPatch.context() as patch:
        now = loop.time
        patch.setattr(loop, "time", lambda: now() + 100)
        await asyncio.sleep(0.01)
    await agent.session.answer(Answer(request.id, True))
    assert (await turn).finish_reason == "stop" and agent.results[0].content == site.text


@both_kinds
async def test_an_answer_outlives_a_command_that_gave_up(name, hands, site, model, work):
    agent = await hands(name, {"hosts": site.listed})
    wait = "until [ -e asked ]; do sleep 0.02; done"
    model.will(shell(name, f"{get(site)} & {wait}; kill $!; touch gave-up"))
    model.will(shell(name, get(site))).will("Done.")
    turn = asyncio.create_task(agent.say("go", allow=None))
    [request] = await until(lambda: agent.asked)
    (work / "asked").touch()
    await until((work / "gave-up").exists)
    await asyncio.sleep(0.5)  # Time for the model to be asked on, which must not happen.
    assert len(model.seen) == 1
    await agent.session.answer(Answer(request.id, True))
    await turn
    assert "has now allowed" in model.seen[1].history and len(agent.asked) == 1
    assert agent.results[1].content == site.text


async def test_a_stop_withdraws_the_question(hands, site, model):
    agent = await hands(sandbox={"hosts": site.listed})
    model.will(shell("", get(site)))
    turn = asyncio.create_task(agent.say("go", allow=None))
    [request] = await until(lambda: agent.asked)
    await agent.session.interrupt()
    assert (await turn).finish_reason == "cancelled" and not site.hits
    assert [each.id for each in only(RequestWithdrawn, agent.events)] == [request.id]


async def test_a_turn_asks_only_so_often(hands, site):
    agent = await hands()
    seen = await agent.run(get(site, f"host[0-{MAX_QUESTIONS}].test"))
    assert len(agent.asked) == MAX_QUESTIONS and "has asked about" in seen


async def test_one_host_counts_once_towards_that(hands, site, monkeypatch):
    monkeypatch.setattr("cauce.sandbox.gate.MAX_QUESTIONS", 1)
    agent = await hands(sandbox={"hosts": site.listed})
    assert await agent.run(get(site), get(site), allow=True) == site.text


async def test_always_lasts_for_the_conversation_and_forever_for_the_agent(
    bwrap, serving_in, site, model
):
    async def fetch(room, name):
        model.will(shell("", get(site, name))).will("Done.")
        return await room.talk("go")

    settings = {"sandbox": {"hosts": site.listed}}
    async with serving_in(room := MemoryChannel(), **settings):
        assert "**forever** (the same, for this agent" in await fetch(room, "a.test")
        await room.talk("always")
        assert (await fetch(room, "a.test")).endswith("Done.")
        await room.talk("/new")
        assert "a.test" in await fetch(room, "a.test")
        await room.talk("Forever")
        await room.talk("/new")
    async with serving_in(room := MemoryChannel(), **settings):
        model.will(shell("", get(site, "a.test"))).will("Done.")
        assert (await room.talk("go", id="go")).endswith("Done.") and len(site.hits) == 4
        assert "a.test" in await room.talk("/permissions", id="list")
        await room.talk(f"/permissions revoke A.test:{site.port}", id="revoke")
        model.will(shell("", get(site, "a.test")))
        assert "connect to this host" in await room.talk("go", id="again")


async def test_setup_asks_in_the_turn_and_is_not_passed_over_ahead_of_it(hands, site, repository):
    worktree = {"repo": "work", "setup": f"{get(site)} -f >fetched || true"}
    agent = await hands(sandbox={"hosts": site.listed}, **CLONE | {"worktree": worktree})
    with pytest.raises(StartError, match="ahead of a message"):
        await agent.session.prepare({})
    assert await agent.run("cat fetched", allow=True) == site.text


async def test_pip_npm_and_git_work_through_it(hands, site, repository):
    program("npm")
    with zipfile.ZipFile(site.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (site.folder / "package").mkdir()
    (site.folder / "package/package.json").write_text('{"name": "tiny", "version": "1.0.0"}')
    sh(site.folder, f"tar czf tiny.tgz package && git clone -q --bare {repository} r.git")
    sh(site.folder / "r.git", "git update-server-info")
    url = f"http://pkg.test:{site.port}"
    agent = await hands(sandbox={"hosts": [site.listed, url[7:]], "read": sys.prefix})
    seen = await agent.run(
        f"{sys.executable} -m pip install -q --no-index -t py {url}/tiny-1-py3-none-any.whl &&"
        f"npm install --no-audit --no-update-notifier --prefix js {url}/tiny.tgz &&"
        f"git clone -q {url}/r.git copy"
    )
    fetched = ("py/tiny.py", "js/node_modules/tiny", "copy/a")
    assert all((repository / name).exists() for name in fetched) and not agent.asked, seen


async def test_it_goes_through_the_proxy_that_cauce_must_use(hands, site, monkeypatch):
    async def no_dns(name):
        raise OSError

    async def upstream(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nfrom afar")
        writer.close()

    heads = []
    async with await asyncio.start_server(upstream, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        monkeypatch.setattr("cauce.sandbox.proxy.look_up", no_dns)
        monkeypatch.setenv("HTTP_PROXY", f"http://me:word@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        agent = await hands(sandbox={"hosts": "pkg.test"})
        seen = await agent.run("curl -s http://pkg.test/; env | grep -c word")
    assert seen.startswith("from afar0") and heads[0].startswith(b"CONNECT pkg.test:80 ")
    assert base64.b64encode(b"me:word") in heads[0]


@pytest.mark.parametrize(
    ("written", "host", "covered"),
    [
        ("Example.ORG.", "example.org:443", True),
        ("example.org", "example.org:22", False),
        ("example.org", "a.example.org:443", False),
        ("*.example.org", "a.b.example.org:80", True),
        ("*.example.org", "example.org:80", False),
        ("*.example.org", "badexample.org:80", False),
        ("localhost:5432", "[::1]:5432", True),
        ("127.0.0.1:5432", "127.0.0.1:5433", False),
    ],
)
def test_what_an_entry_covers(written, host, covered):
    assert read_host(written, pattern=True).covers(read_host(host)) == covered


@pytest.mark.parametrize(
    "text",
    ["2130706433", "0x7f.1", "127.1", "*", "*.a", "a:0", "a:65536", "a..b", "é.org", "[a]", ""],
)
def test_what_is_no_host(text):
    assert read_host(text) is None


def test_only_a_public_or_listed_address_is_dialled():
    """Nothing is dialled here: the addresses are only judged."""
    policy = HostPolicy(["10.0.0.7:8080"], "agent", "project")
    refused = "127.0.0.2 0.0.0.0 10.0.0.8 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1"
    for text in [*refused.split(), "::1", "::", "fe80::1", "fd00::1", "[::ffff:127.0.0.1]"]:
        [address] = NetworkHost(text.strip("[]")).addresses
        assert not policy.may_dial(address, 8080), text
    assert policy.may_dial(ip_address("10.0.0.7"), 8080)
    assert not policy.may_dial(ip_address("10.0.0.7"), 80)
    assert policy.may_dial(ip_address("93.184.215.14"), 443)


PIECES = [
    "GET ",
    "CONNECT ",
    "http://",
    "a.b",
    ":80",
    "@",
    "/",
    "?",
    "#",
    "[::1]",
    " HTTP/1.1",
    "\r\n",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12))
@example(["GET http://a.b/x HTTP/1.1\r\nHOST: c\r\nProxy-Authorization: d"])
def test_any_head_is_refused_or_names_the_one_host_that_it_goes_to(pieces):
    request = read_request("".join(pieces).encode() + b"\r\n\r\n")
    if request:
        assert request.host.port and read_host(str(request.host)) == request.host
        named = [line for line in request.head.lower().split(b"\r\n") if b"host:" in line[:5]]
        assert len(named) == bool(request.head) and b"\nproxy-" not in request.head.lower()


async def test_connections_past_the_limit_wait(hands, site, monkeypatch):
    monkeypatch.setattr("cauce.sandbox.supervisor.MAX_CONNECTIONS", 1)
    agent = await hands(sandbox={"hosts": site.listed})
    fetch = get(site, "127.0.0.1")
    seen = await agent.run(
        f"exec 3<>/dev/tcp/127.0.0.1/{site.port}; {fetch} -m 0.3; exec 3>&-; {fetch}"
    )
    assert "timed out" in seen and seen.count(site.text) == 1
