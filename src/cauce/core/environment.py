"""The variables that a service runs with: those of the process, over those of its `.env`."""

from collections.abc import Mapping

from cauce.core.errors import ConfigError

Environment = Mapping[str, str]


def secret(environ: Environment, variable: str, key: str) -> str:
    """The value of the variable that the config's `key` names."""
    if value := environ.get(variable, "").strip():
        return value
    # What looks like no variable's name may be the secret itself, pasted in the wrong place.
    shown = variable if variable.isupper() or len(variable) < 20 else "that it names"
    raise ConfigError(
        f"the variable {shown} is not set. Export it, or add it to the `.env` beside the config.",
        (key,),
    )
