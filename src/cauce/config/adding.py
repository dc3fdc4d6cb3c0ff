"""Adding an agent to a config file that a person has written, and leaving the rest as it is."""

import codecs
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cauce.config.load import ChannelReader, Config, ModelReader
from cauce.config.yaml_editing import CannotEdit, YamlText
from cauce.config.yaml_file import YamlFile
from cauce.core.errors import ConfigError


class ConfigEdit:
    """One change to a config file. Nothing is written until `save`. Both raise `CannotEdit`."""

    def __init__(self, path: Path, models: ModelReader, channels: ChannelReader) -> None:
        self._path = path
        self._models = models
        self._channels = channels
        try:
            self._original = self._edited = path.read_bytes()
        except OSError as error:
            raise CannotEdit(f"it cannot be read: {error.strerror}") from None

    def add_agent(self, entry: dict[str, Any]) -> None:
        """Append it to `agents`, and to each channel's. Who answers at first stays the same."""
        before, name = self._load(self._edited), entry["name"]
        text = YamlText(self._edited.decode("utf-8-sig"))
        text.append(("agents",), entry)
        for index, channel in enumerate(before.channels):
            path = ("channels", index, "agents")
            written = text.words_at(path)
            if written is None:
                text.put(("channels", index), "agents", [*channel.agents, name])
            elif not written:
                text.append(path, channel.agent)
                text.append(path, name)
            elif name not in written:  # Channels may share one list, by an alias.
                text.append(path, name)
        bom = codecs.BOM_UTF8 if self._edited.startswith(codecs.BOM_UTF8) else b""
        edited = bom + text.text.encode()
        if not _differs_only_by_agent(before, self._load(edited), name):
            raise CannotEdit("the edit would have changed other settings too")
        self._edited = edited

    def save(self) -> None:
        """All at once. A link stays a link, and the file keeps its mode and its owner."""
        real = self._path.resolve()
        try:
            status = real.stat()
            if not (status.st_mode & 0o222 and os.access(real, os.W_OK)):
                raise CannotEdit("it is read-only")
            with tempfile.TemporaryDirectory(prefix=".cauce-", dir=real.parent) as folder:
                new = Path(folder, real.name)
                with new.open("wb") as file:
                    file.write(self._edited)
                    file.flush()
                    os.fsync(file.fileno())
                os.chown(new, status.st_uid, status.st_gid)
                shutil.copymode(real, new)
                if real.read_bytes() != self._original:
                    raise CannotEdit("another program has just changed it")
                new.replace(real)
        except OSError as error:
            raise CannotEdit(f"it cannot be written: {error.strerror}") from None

    def _load(self, content: bytes) -> Config:
        """The config as it would be with that content."""
        try:
            with tempfile.NamedTemporaryFile() as copy:
                copy.write(content)
                copy.flush()
                source = YamlFile(Path(copy.name))
            source.path = self._path  # Its relative paths are taken from there.
            return Config(source, self._models, self._channels, {})
        except (ConfigError, OSError) as error:
            raise CannotEdit(f"the result would not load ({error})") from None


def _differs_only_by_agent(before: Config, after: Config, name: str) -> bool:
    *others, last = after.settings.agents
    without_it = replace(after.settings, agents=others or [last], channels=before.settings.channels)
    channels = [replace(each, agents=[*each.agents, name]) for each in before.channels]
    return last.name == name and without_it == before.settings and after.channels == channels
