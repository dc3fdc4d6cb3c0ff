"""What the config refuses, each with its reason, and never with the secret that was written."""

import pytest

from cauce import ConfigError
from cauce.app.setup import read_config
from cauce.cluster.connection import options_of
from cauce.config import files, yaml_file
from cauce.config.imports import load_function
from cauce.config.secrets import configured_secrets

AGENT = "agents: [{name: a, model: openai/m}]\n"
TWO_AGENTS = "agents: [{name: a, model: openai/m}, {name: b, model: openai/m}]\n"


def agent_with(keys):
    return f"agents: [{{name: a, model: openai/m, {keys}}}]"


def model_with(keys):
    return agent_with(f"model_config: {{{keys}}}")


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "cauce.yaml").write_bytes(text.encode(errors="surrogateescape"))
        return read_config(tmp_path / "cauce.yaml")

    return read


REFUSED = {
    "not UTF-8": f"{AGENT}# \udce9",
    "control character": f"{AGENT}state_dir: \x01",
    "is a YAML tag": f"{AGENT}state_dir: !hunter2",
    "must be a plain word": f"{AGENT}aliases: {{[a]: b}}",
    "takes an alias": f"{AGENT}aliases: {{<<: a}}",
    "given twice": model_with("max_turns: 1, Max-Turns: 2"),
    "also in `model_config`": agent_with("tools: [], model_config: {tools: []}"),
    "expected `key: value`": f"{AGENT}output: loud",
    "expected a single value": f"{AGENT}state_dir: [a]",
    "value is missing": f"{AGENT}aliases: {{a: }}",
    "NUL": f'{AGENT}state_dir: "a\\0b"',
    "neither true nor false": f"{AGENT}output: {{redact: maybe}}",
    "not a choice": f"{AGENT}log_format: xml",
    "or more": model_with("max_turns: 0"),
    "more than": model_with("timeout: 0"),
    "only placeholder": f"{AGENT}state_dir: '{{{{home}}}}/x'",
    "no user's home": f"{AGENT}state_dir: ~no-such-user/x",
    "not closed": """agents: [{name: a, model: acp, model_config: {command: 'run "a'}}]""",
    "name of an environment variable": model_with("api_key_env: sk-hunter2"),
    "begins with https": model_with("base_url: 'ftp://me:hunter2@host'"),
    "names no function": f"{AGENT}output: {{on_message_sending: hook}}",
    "at least one agent": "agents: []",
    "name of its own": TWO_AGENTS.replace("name: b", "name: A"),
    "Say which agent": f"{TWO_AGENTS}channels: [{{type: telegram, token_env: T}}]",
    "add a `cluster`": agent_with("runs_on: build"),
    "a label is made": agent_with("runs_on: a.b") + "\ncluster: {url: host}",
    "use letters": f"{AGENT}cluster: {{url: host, name: a.b}}",
    "no password in it": f"{AGENT}cluster: {{url: 'nats://me:hunter2@host'}}",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_mistake_is_refused_with_its_line(reason, load):
    with pytest.raises(ConfigError, match=rf"cauce\.yaml:\d+: .*{reason}") as raised:
        load(REFUSED[reason])
    assert "hunter2" not in str(raised.value)


def test_a_file_that_is_too_large_is_not_read(load):
    with pytest.raises(ConfigError, match="over the limit"):
        load(AGENT + "#" * files.MAX_FILE_BYTES)


def test_aliases_cannot_multiply_without_bound(load, monkeypatch):
    monkeypatch.setattr(yaml_file, "MAX_VALUES", 50)
    with pytest.raises(ConfigError, match="50 values"):
        load("a: &a [x, x, x, x]\nb: &b [*a, *a, *a, *a]\nc: [*b, *b, *b, *b]")


def test_a_tls_file_that_cannot_be_loaded_is_not_passed_over(load):
    config = load(f"{AGENT}cluster: {{url: host, tls_ca: missing.pem}}")
    with pytest.raises(ConfigError, match="TLS files"):
        options_of(config.settings.cluster, {})


def test_a_library_is_not_taken_for_a_file_beside_the_config(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # So that `sys.path` is restored.
    (tmp_path / "json.py").write_text("def loads(text): ...")
    with pytest.raises(ConfigError, match="also the name of a library"):
        load_function(f"{tmp_path}/json:loads")


def test_what_is_no_function_is_refused():
    with pytest.raises(ConfigError, match="has no function"):
        load_function("json:decoder")


def test_a_long_passed_value_is_a_secret_whatever_its_name(load, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "q8Zr41vKp0sLx7Wd")
    monkeypatch.setenv("STAGE", "production")
    found = configured_secrets(load(model_with("pass_env: [SHOP_LOGIN, STAGE]")))
    assert "q8Zr41vKp0sLx7Wd" in found and "production" not in found
