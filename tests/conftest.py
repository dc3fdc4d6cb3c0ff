import os

import pytest
from hypothesis import settings

FIXTURES = ["models", "model_server", "claude", "synapse", "agents", "gateway", "nats", "launches"]
FIXTURES += ["sandbox", "desk", "speech", "transcription", "scripted_mcp", "background", "triggers"]
FIXTURES += ["reloading", "agent_clis", "races", "slow_store", "web", "slow"]
pytest_plugins = [f"tests.support.{name}" for name in FIXTURES]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_ACCOUNT_PREFIXES = ("ANTHROPIC_", "CLAUDE_", "OPENAI_", "OLLAMA_", "AWS_", "HF_TOKEN")
REAL_ACCOUNT_PREFIXES += ("GEMINI_", "GOOGLE_", "OPENROUTER_", "OPENCODE_", "CODEX_")


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch, tmp_path_factory):
    """No test sees the keys, logins, config or state of whoever runs it."""
    for name in list(os.environ):
        if name.startswith((*REAL_ACCOUNT_PREFIXES, "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(autouse=True)
def outside_the_checkout(monkeypatch, tmp_path_factory):
    """An agent with no folder works in the current one, and Claude Code tells the model about it.

    In the checkout, a branch name or a commit message would be part of every request.
    """
    monkeypatch.chdir(tmp_path_factory.mktemp("current"))


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("cauce.providers.http.provider.FIRST_RETRY_SECS", 0.001)
