import os
import sys

import pytest

from cauce.core.errors import StartError
from cauce.sandbox.setup import cure_for
from tests.support.agents import agent_entry
from tests.support.command import cauce, write_config
from tests.support.model_server import KEY

UBUNTU = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"


@pytest.fixture
def refusing(tmp_path):
    """An environment whose bubblewrap fails as an old one does."""
    (tmp_path / "bin").mkdir()
    (fake := tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho Unknown option >&2; exit 1\n")
    fake.chmod(0o755)
    return {"PATH": f"{fake.parent}:{os.defpath}"}


async def test_the_agent_does_not_start_and_doctor_names_the_cure(
    refusing, model, api_env, tmp_path, work
):
    write_config(tmp_path, agents=[agent_entry("sonnet", sandbox=True)])
    ran = await cauce(tmp_path, "run", "hi", env=api_env | refusing)
    assert ran.status and "bubblewrap 0.8 or later" in ran.err and not model.seen
    checked = await cauce(tmp_path, "doctor", env=api_env | refusing)
    assert checked.status == 1 and "bubblewrap 0.8 or later" in checked.out


async def test_it_needs_linux_and_bubblewrap(start_agent, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    with pytest.raises(StartError, match="apt install bubblewrap"):
        await start_agent("sonnet", sandbox=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(StartError, match="needs Linux"):
        await start_agent("sonnet", sandbox=True)


def test_each_refusal_has_its_cure(tmp_path):
    assert "bwrap-userns-restrict" in cure_for(UBUNTU, tmp_path)
    assert "user namespaces" in cure_for("bwrap: No permissions to create new namespace", tmp_path)
    (tmp_path / ".dockerenv").touch()
    assert "seccomp=unconfined" in cure_for("bwrap: No permissions", tmp_path)


@pytest.mark.parametrize(
    ("works", "token", "said"),
    [(True, KEY, "works here"), (True, "", "claude setup-token"), (False, KEY, "0.8 or later")],
)
async def test_init_writes_the_sandbox_only_where_it_works(
    works, token, said, bwrap, refusing, tmp_path, work
):
    env = {"CLAUDE_CODE_OAUTH_TOKEN": token} | ({} if works else refusing)
    ran = await cauce(tmp_path, "init", "--model", "claude-code", "--working-dir", "work", env=env)
    config, sandboxed = (tmp_path / "cauce.yaml").read_text(), works and bool(token)
    assert ran.status == 0 and said in ran.out
    written = [
        "sandbox: true" in config,
        "_tools" not in config,
        KEY in (tmp_path / ".env").read_text(),
    ]
    assert written == [sandboxed] * 3
