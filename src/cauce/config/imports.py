"""The user's own functions, named in the config as `module:function`."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from cauce.core.errors import ConfigError


def load_function(reference: str) -> Callable[..., Any]:
    """`conform` has put the config's folder before a module that lies there."""
    place, _, name = reference.rpartition(":")
    folder, _, module = place.rpartition("/")
    if folder and folder not in sys.path:
        sys.path.append(folder)  # Last, so that no file there replaces a library.
    try:
        loaded = importlib.import_module(module)
    except Exception as error:
        raise ConfigError(f"cannot import `{module}`: {type(error).__name__}: {error}") from None
    if folder and not Path(loaded.__file__ or "/").is_relative_to(folder):
        raise ConfigError(f"`{module}` is also the name of a library. Rename the file.")
    function = getattr(loaded, name, None)
    if not callable(function):
        raise ConfigError(f"`{module}` has no function `{name}`. Check the name.")
    return cast(Callable[..., Any], function)
