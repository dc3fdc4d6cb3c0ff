import os

import pytest

from cauce import ConfigError
from cauce.app.setup import read_config
from cauce.core.settings import CheckSettings

EXAMPLE = """\
agents:
  - name: "dev-bot"
    model: "claude-code"
    model_config:
      binary: "claude"
      max_turns: 10
      timeout: "5m"
      allowed_tools: ["bash", "read_file", "write_file", "git"]
      working_dir: "{{worktree}}"
      system_prompt_file: "prompts/dev-bot-system.md"
  - name: "chat-bot"
    model: "sonnet"
    model_config:
      api_key_env: "ANTHROPIC_API_KEY"
channels:
  - type: matrix
    agent: dev-bot
    homeserver: https://matrix.example.org
    user_id: "@dev-bot:example.org"
    token_env: MATRIX_TOKEN
    allow_from: ["@me:example.org"]
    stream_mode: off
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def read(text):
        (tmp_path / "cauce.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(tmp_path / "cauce.yaml")

    return read


def test_the_example_loads(load, tmp_path):
    config = load(EXAMPLE)
    settings = config.agent("dev-bot").settings
    assert (settings.max_turns, settings.timeout, config.channels[0].mode) == (10, 300, "off")
    assert settings.system_prompt_file == str(tmp_path / "prompts/dev-bot-system.md")


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("agents:", "\ufeffAgents:"),
        ("max_turns: 10", 'max-turns: "10"'),
        ('"5m"', "300"),
        ('"5m"', "5 minutes"),
        ('"{{worktree}}"', "{{worktree}}"),
        ('["@me:example.org"]', '"@me:example.org"'),
        ("type: matrix", "type: Matrix"),
        ("agent: dev-bot", "agent: Dev-Bot"),
        ("stream_mode: off", "stream_mode: OFF"),
        ("matrix.example.org", "matrix.example.org/"),
        ("MATRIX_TOKEN", "${MATRIX_TOKEN}"),
    ],
)
def test_a_file_as_people_type_it_reads_as_a_clean_one(load, clean, typed):
    one, other = load(EXAMPLE), load(EXAMPLE.replace(clean, typed))
    assert (one.agent().model, one.channels) == (other.agent().model, other.channels)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("max_turns", "max_turn", r":6: .*max_turn: .*Did you mean `max_turns`"),
        ("10", "ten", r":6: .*whole number"),
        ('"5m"', "soon", r":7: .*90s"),
        ('"claude-code"', "gpt", r":3: .*known ones are: .*claude-code"),
        ("      binary", "\tbinary", r":5: .*tabs"),
        ('"@dev-bot:example.org"', "@dev-bot:example.org", r":19: .*quotes"),
        ("token_env: MATRIX_TOKEN", "token: hunter2", r":20: .*never written in this file"),
        ("agent: dev-bot", "agent: dev", r":17: .*Did you mean `dev-bot`"),
        ("max_turns: 10", "max_turns: 1\n      max_turns: 2", r":7: .*twice"),
        ("max_turns: 10", "pass_env: MATRIX_TOKEN", r":6: .*channel's token"),
        ("max_turns: 10", 'check: " "', r":6: .*check: .*empty"),
        ("max_turns: 10", "check: {timeout: 1m}", r":6: .*`command`"),
        ("max_turns: 10", "check: {command: make, retries: 11}", r":6: .*retries: .*10"),
        ("max_turns: 10", "check: [ruff check, pytest]", r":6: .*check: "),
        ("10", "[" * 500 + "]" * 500, "levels"),
    ],
)
def test_a_wrong_file_gets_line_key_and_remedy(load, good, bad, message):
    with pytest.raises(ConfigError, match=rf"cauce\.yaml.*{message}") as raised:
        load(EXAMPLE.replace(good, bad))
    assert "hunter2" not in str(raised.value)


def test_a_check_is_a_command_or_a_section(load):
    def check_of(typed):
        return load(EXAMPLE.replace("max_turns: 10", f"check: {typed}")).agent().settings.check

    assert check_of("make test") == "make test"
    section = check_of('{Command: make test, timeout: 2m, retries: "2"}')
    assert section == CheckSettings(command="make test", timeout=120, retries=2)


def test_another_providers_key_is_only_a_warning(load, caplog):
    config = load(EXAMPLE.replace('"claude-code"', "local"))
    assert config.agent().settings.max_turns == 10
    assert "cauce.yaml:5: agents[0].model_config.binary: belongs to another" in caplog.text


def test_the_env_file_is_literal_and_never_overrides(load, tmp_path):
    os.environ["ALREADY"] = "set"
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfFIRST='a${b}'\r\nexport ALREADY=no\r\n")
    config = load(EXAMPLE)
    assert "FIRST" not in os.environ
    assert (config.environ["FIRST"], config.environ["ALREADY"]) == ("a${b}", "set")
    (tmp_path / ".env").write_text("A=1\n\nB='open\n")
    with pytest.raises(ConfigError, match=r"\.env:3: "):
        load(EXAMPLE)
