"""What no grant and no name may widen."""

import pytest

from cauce.core.errors import ConfigError
from cauce.core.grants import Grant
from cauce.core.settings import ModelSettings
from cauce.permissions.tool_rules import ToolRules


@pytest.mark.parametrize("line", ["git -C sub status", "npm run build", "docker exec box ls"])
def test_first_words_that_could_go_on_to_run_anything_are_not_granted(line):
    rules = ToolRules(ModelSettings(ask_tools=["bash"]))
    assert rules.command_grants(line) == (Grant("command", line),)


def test_a_function_cannot_take_the_name_of_a_built_in_tool():
    with pytest.raises(ConfigError, match="name of a built-in tool"):
        ToolRules(ModelSettings(tools=["mine:bash"]))
