"""The real Codex, Gemini CLI and OpenCode, each in a network namespace with only loopback.

cauce's sandbox is such a namespace. Outside it, a wrapper makes one, in which `relay.py` serves the
scripted API's port.
"""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from aiohttp import web

from cauce.core.processes import PROXY_PORT
from cauce.providers.agent_cli.known import KNOWN
from tests.support.model_server import KEY
from tests.support.waiting import program

CODEX = "codex/gpt-5.5"
GEMINI = "gemini-cli/gemini-2.5-pro"
OPENCODE = "opencode/anthropic/claude-sonnet-4-6"
ACP = [GEMINI, OPENCODE]
CLIS = [CODEX, *ACP]

TOOLS = Path(__file__).parents[2] / ".tools"
_RELAY = Path(__file__).with_name("relay.py")


def short(name):
    return str(name).partition("/")[0]


every_cli = pytest.mark.parametrize("name", CLIS, ids=short)
every_acp_agent = pytest.mark.parametrize("name", ACP, ids=short)


def installed(name):
    """The folder of the CLI's program. `make agent-clis` installs it."""
    cli = next(each for each in KNOWN if each.model == short(name))
    prefix = TOOLS / f"{cli.model}-{cli.tested}"
    binary = prefix / "node_modules/.bin" / cli.binary
    if not binary.exists():
        reason = f"{cli.title} is not installed: run `make agent-clis`"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return binary.parent.resolve() / cli.binary


@pytest.fixture
async def isolated(model, api_env, tmp_path_factory, monkeypatch):
    """`isolated(name)` puts that CLI on PATH, with a dummy key for the scripted API."""
    folder = tmp_path_factory.mktemp("clis")
    runner = web.AppRunner(model.app, handler_cancellation=True, shutdown_timeout=0.05)
    await runner.setup()
    await web.UnixSite(runner, folder / "api").start()
    env = {"OPENAI_API_KEY": KEY, "GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model.url}
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)

    def put_on_path(name):
        real, wrapper = installed(name), folder / "bin" / installed(name).name
        namespace = [program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        relay = [sys.executable, "-IS", _RELAY, model.url.rpartition(":")[2], folder / "api"]
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(
            "#!/bin/sh\n"
            f'case "$http_proxy" in *:{PROXY_PORT}) exec {shlex.quote(str(real))} "$@";; esac\n'
            f'exec {shlex.join(map(str, [*namespace, *relay, real]))} "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{real.parent}:{os.environ['PATH']}")
        return api_env | env | {"PATH": os.environ["PATH"]}

    yield put_on_path
    await runner.cleanup()


@pytest.fixture
def cli(hands, isolated):
    """`await cli(name)` gives `Hands` for that CLI, in a sandbox unless it is told otherwise."""

    async def start(name, sandbox=True, **settings):
        isolated(name)
        if not sandbox and name != CODEX:
            settings["accept_no_sandbox"] = True
        return await hands(name, sandbox, **settings)

    start.again = hands.again
    return start


def processes_in(folder):
    """The ids of those that work in it or below it, in a sandbox or not."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.add(int(process.name))
    return found - {os.getpid()}
