"""The tools that `cauce web` gives its agent, with and without a config."""

import pytest
from msgspec.structs import replace

from cauce.cli import web
from cauce.permissions.tool_rules import ToolRules
from tests.support.command import write_config


@pytest.fixture
def settings_of(monkeypatch, tmp_path):
    """Those of the agent that `cauce web` would serve, in its folder."""
    served = []

    async def run_service(config, reread, agents_in):
        served.append(replace(config.agent().settings, working_dir=str(agents_in)))

    async def settings_of(model, path=None):
        await web.web(path, None, model, 0)
        return served.pop()

    monkeypatch.setattr(web, "run_service", run_service)
    return settings_of


@pytest.mark.parametrize("model", ["claude-code", "sonnet", "openai/m"])
async def test_with_no_config_send_file_is_all_that_is_added(model, settings_of, tmp_path):
    write_config(tmp_path, agents=[{"name": "main", "model": model}])
    configured = set(ToolRules(await settings_of(model, tmp_path / "cauce.yaml")))
    without_config = set(ToolRules(await settings_of(model)))
    assert without_config ^ configured == {("send_file", "", "allow", "send_file")}
    assert without_config > configured


async def test_a_model_with_no_tools_is_given_no_rules_to_warn_of(settings_of):
    settings = await settings_of("local")
    assert not (settings.allowed_tools or settings.ask_tools)
