"""The `.env` in `os.environ`, where plugins and hooks read it. Only a command owns its process."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from cauce.app.change import Change
from cauce.app.setup import read_config
from cauce.config.load import Config


class _Variables(Mapping[str, str]):
    """A config's environment: `os.environ` until a later config is exported, and then a copy.

    So it has what a hook's module adds, as one that loads keys from a vault does, while an agent
    of an earlier config never meets a later one's tokens.
    """

    def __init__(self) -> None:
        self.source: Mapping[str, str] = os.environ

    def __getitem__(self, name: str) -> str:
        return self.source[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.source)

    def __len__(self) -> int:
        return len(self.source)


class Exports:
    """Reads configs, and knows which variables came from their `.env`. A command owns it."""

    def __init__(self, channels: bool = True) -> None:
        self._channels = channels
        self._exported: dict[str, str] = {}
        self._variables = _Variables()

    def read(self, path: Path) -> Config:
        """The process's own variables win over the `.env`. An earlier `.env` does not."""
        own = {k: v for k, v in os.environ.items() if self._exported.get(k) != v}
        config = read_config(path, self._channels, own)
        self._variables.source = dict(os.environ)
        self._exported = {k: v for k, v in config.environ.items() if k not in own}
        _set_environ(config.environ)
        config.environ = self._variables = _Variables()
        return config

    def reread(self, path: Path, change: Change) -> Config:
        before, exported, variables = dict(os.environ), self._exported, self._variables

        def take_back() -> None:
            _set_environ(before)
            self._exported, self._variables = exported, variables
            variables.source = os.environ

        change.undo.callback(take_back)
        change.after_going_back.append(take_back)
        return self.read(path)


def _set_environ(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
