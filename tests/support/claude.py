"""The real Claude Code CLI, from the claude-agent-sdk wheel, and stand-ins for a broken one."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.model_server import KEY

CLAUDE = str(Path(find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude")


@pytest.fixture
def claude_env(model, monkeypatch):
    """Points the CLI at the scripted API."""
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
    for name, value in (env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}).items():
        monkeypatch.setenv(name, value)
    return env


def fake_claude(folder, body, version="2.1.358"):
    """A program that does what the real one cannot be made to do."""
    path = folder / "fake-claude"
    path.write_text(
        f"#!{sys.executable}\nimport json, os, signal, sys, time\n"
        f"if '--version' in sys.argv: sys.exit(print({version!r}))\n{body}\n"
    )
    path.chmod(0o755)
    return str(path)
