from contextlib import AsyncExitStack

import pytest

from cauce.app.boundary import boundary_of
from cauce.app.setup import output_policy, read_config
from cauce.app.voice import check_voice, open_transcriber
from cauce.cli.risks import risks_in
from cauce.config.schema import VoiceSettings
from cauce.core.errors import ConfigError
from cauce.core.voice import TranscriptionError
from tests.support.agents import agent_entry
from tests.support.command import cauce, write_config
from tests.support.transcription import VOICE_KEY

ENDPOINT = "{base_url: 'http://127.0.0.1:1/v1', model: m, api_key_env: VOICE}"


@pytest.fixture
def config_with(tmp_path):
    def read(voice):
        file = tmp_path / "cauce.yaml"
        file.write_text(f"agents: [{{name: main, model: sonnet}}]\nvoice: {voice}\n")
        return read_config(file)

    return read


@pytest.mark.parametrize(("written", "settings"), [("On", VoiceSettings()), ("false", None)])
def test_voice_is_a_switch(config_with, written, settings):
    assert config_with(written).settings.voice_settings == settings


@pytest.mark.parametrize(
    ("written", "code"), [("ES", "es"), ("pt_BR", "pt"), ("no", "no"), ("Auto", None)]
)
def test_a_language_is_read_as_people_write_it(config_with, written, code):
    settings = config_with(f"{{language: {written}}}").settings.voice_settings
    assert settings.language_code == code


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("", "Write true or false"),
        ("small", "neither true nor false"),
        ("{language: Spanish}", r"voice.language: write the language's code"),
        ("{modle: base}", "Did you mean `model`"),
        ("{base_url: 'http://127.0.0.1:1'}", "`model` is missing"),
        ("{api_key_env: VOICE}", "add `base_url`"),
        ("{api_key: words}", "secrets are never written"),
    ],
)
def test_a_mistake_gives_its_line_and_a_remedy(config_with, written, problem):
    with pytest.raises(ConfigError, match=rf"cauce.yaml:2.*{problem}"):
        config_with(written)


def test_the_key_is_masked_and_kept_from_agents(config_with, monkeypatch):
    monkeypatch.setenv("VOICE", VOICE_KEY)
    assert VOICE_KEY in output_policy(config_with("true")).redact(f"It is {VOICE_KEY}")
    config = config_with(ENDPOINT)
    assert VOICE_KEY not in output_policy(config).redact(f"It is {VOICE_KEY}")
    assert "VOICE" in boundary_of(config, config.agent(), None).withheld


@pytest.mark.parametrize(
    ("written", "key", "problem"),
    [
        (ENDPOINT, "", "VOICE is not set"),
        (ENDPOINT, "two\nlines", "a character that no key has"),
        ("{model: ./absent}", "", "absent is not a folder"),
        ("{model: ~nobody-at-all/model}", "", "no user's home"),
        ("true", "", r"pip install '\.\[voice\]'"),
    ],
)
async def test_what_is_lacking_is_said_at_the_start_by_doctor_and_to_each_sender(
    config_with, monkeypatch, caplog, written, key, problem
):
    monkeypatch.setenv("VOICE", key)
    if written == "true":
        monkeypatch.setattr("cauce.voice.local.find_spec", lambda name: None)
    config = config_with(written)
    async with AsyncExitStack() as stack:
        transcriber = open_transcriber(config, stack)
        assert [record.levelname for record in caplog.records] == ["ERROR"]
        with pytest.raises(TranscriptionError, match=problem):
            await transcriber.transcribe(b"")
    with pytest.raises(ConfigError, match=f"cauce.yaml:2.*{problem}"):
        await check_voice(config.settings.voice_settings, config)


async def test_doctor_tries_the_key(tmp_path, work, api_env, endpoint):
    write_config(tmp_path, agents=[agent_entry("openai/m")], voice=endpoint.config)
    ran = await cauce(tmp_path, "doctor", env=api_env | {"VOICE": VOICE_KEY})
    assert "ok   voice: 127.0.0.1 transcribes" in ran.out
    ran = await cauce(tmp_path, "doctor", env=api_env | {"VOICE": "mistaken-words"})
    assert ran.status == 1 and "FAIL voice: 127.0.0.1 answered HTTP 401" in ran.out


async def test_doctor_warns_of_an_endpoint_in_clear_text(config_with):
    for url, warns in [
        ("http://127.0.0.1", False),
        ("https://a.test", False),
        ("http://a.test", True),
    ]:
        risks = dict(await risks_in(config_with(f"{{base_url: '{url}', model: m}}")))
        assert ("voice" in risks) == warns


async def test_a_models_folder_is_found_from_the_config(config_with, whisper_model, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "whisper").symlink_to(whisper_model)
    config = config_with("{model: models/whisper}")
    assert str(whisper_model) in await check_voice(config.settings.voice_settings, config)
