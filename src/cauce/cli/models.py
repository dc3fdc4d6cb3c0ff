"""The models that this machine can use with no config, and why each is there.

The providers are imported where they are asked, since a command that has a config needs none.
"""

import os

Found = tuple[str, str]
"""A model's name, and the reason why it is available."""

_MODELS_BY_KEY = {"sonnet": "ANTHROPIC_API_KEY", "openai-responses/gpt-5.5": "OPENAI_API_KEY"}
_LOCAL = ("local", "a small embedded model with no tools, which needs no account")


def is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


async def best_model() -> Found:
    """For a command with no config. It looks for neither Ollama nor the other agent CLIs."""
    found = await _with_an_account()
    return found[0] if found else _LOCAL


async def available_models() -> list[Found]:
    """The best first, and last the agent CLIs that still need a key."""
    from cauce.providers.agent_cli.installed import found_on_path
    from cauce.providers.ollama import installed_models

    found, without_key = await _with_an_account(), []
    for cli, version in await found_on_path(os.environ):
        why = f"{cli.binary} is on PATH, in {cli.about(version)}"
        if any(is_set(vendor.key_variable) for vendor in cli.vendors):
            found.append((cli.model, why))
        else:
            without_key.append((cli.model, f"{why}. It needs an API key"))
    found += [(f"ollama/{name}", "Ollama has it") for name in await installed_models(os.environ)]
    return [*found, _LOCAL, *without_key]


async def _with_an_account() -> list[Found]:
    from cauce.providers.claude_code.installed import logged_in

    found = []
    if await logged_in(os.environ):
        found.append(("claude-code", "a logged-in claude is on PATH"))
    for model, variable in _MODELS_BY_KEY.items():
        if is_set(variable):
            found.append((model, f"{variable} is set"))
    return found
