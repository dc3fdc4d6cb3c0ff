"""What the sandbox's parts refuse, as far as that shows without starting a sandbox."""

import asyncio

import pytest

from cauce.core.background import Background
from cauce.core.errors import ConfigError
from cauce.core.rules import Boundary
from cauce.sandbox.gate import HostGate, HostPolicy
from cauce.sandbox.guards import refuse_unsafe_folder
from cauce.sandbox.link import TurnLink
from cauce.sandbox.proxy import Proxy
from cauce.tasks import Tasks


def test_the_state_folder_is_no_place_to_work(work):
    with pytest.raises(ConfigError, match="is cauce's state folder"):
        refuse_unsafe_folder(work, Boundary(state_dir=work), {})


@pytest.mark.parametrize("on_path", [".", "not yet made"])
def test_a_folder_in_which_the_agent_could_put_a_command_is_refused(on_path, work):
    with pytest.raises(ConfigError, match="could supply cauce's commands"):
        refuse_unsafe_folder(work, Boundary(), {"PATH": str(work / on_path)})


async def answer_of_proxy(request, environ=None):
    """Only `pkg.test` is listed, and no turn is running."""

    async def expect_notes():
        pass

    gate = HostGate(HostPolicy(["pkg.test"], "main", ""), TurnLink(Background()))
    serve = Proxy(gate, environ or {}, tasks := Tasks(), expect_notes).http()
    async with await asyncio.get_running_loop().create_server(serve, "127.0.0.1") as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(f"{request}\r\n\r\n".encode())
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        await tasks.close()
    return answer.decode()


@pytest.fixture
def no_dns(monkeypatch):
    async def look_up(name):
        raise OSError("no such name")

    monkeypatch.setattr("cauce.sandbox.proxy.look_up", look_up)


async def test_a_request_that_names_no_host_goes_nowhere():
    assert "400 Bad Request" in await answer_of_proxy("GET /page HTTP/1.1")


async def test_a_name_that_leads_nowhere_is_answered(no_dns):
    answer = await answer_of_proxy("CONNECT pkg.test:443 HTTP/1.1")
    assert "502 Bad Gateway" in answer and "no such name" in answer


async def test_a_refusal_by_the_proxy_that_cauce_must_use_opens_no_tunnel(no_dns):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Who are you?\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as upstream:
        environ = {
            "HTTPS_PROXY": f"http://me:word@127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
        }
        answer = await answer_of_proxy("CONNECT pkg.test:443 HTTP/1.1", environ)
    assert "502 Bad Gateway" in answer and "refused it" in answer and "word" not in answer
