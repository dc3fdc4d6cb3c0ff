"""What the CLI is given of the `.claude` folders: who wins a name, and what each file becomes.

The person's files become the plugin `user`, and the repository's the plugin `project`. The CLI
puts that name before each command, so none can be taken for a built-in one.
"""

import re
from pathlib import PurePath
from typing import NamedTuple

from cauce import nofollow
from cauce.providers.claude_code import front_matter
from cauce.providers.claude_code.front_matter import Fields
from cauce.providers.claude_code.setup_files import SetupFile, SetupFiles

MAX_PROMPT_BYTES = 1024 * 1024
_DESCRIPTION_CHARS = 1000
_NAME = re.compile(r"\w[\w.:-]{0,199}")
_TRUE = ("true", "yes", "on", "1")


class Command(NamedTuple):
    """A skill or a command that a person may run."""

    name: str
    """As in Claude Code itself, with no slash: `review`, `frontend:lint`."""
    description: str
    text: str
    """What the CLI must be sent, before any arguments: `/user:review`."""


class PluginFile(NamedTuple):
    """A file to write into a plugin."""

    name: PurePath
    """It begins with the plugin's name."""
    source: SetupFile
    content: bytes | None = None
    """None if the source is copied as it is."""


class Plugins:
    """The `files` of both plugins, and their `commands`. It reads, and writes nothing.

    As in Claude Code, a skill wins its name over any command. Among skills, and among commands,
    the person's wins, and then the nearest folder's. Among subagents the person's comes last.
    """

    def __init__(self, personal: SetupFiles, project: list[SetupFiles]) -> None:
        self.files: list[PluginFile] = []
        self.commands: list[Command] = []
        self._personal = personal
        self._command_names: set[str] = set()
        self._agent_names: set[str] = set()
        for kind in ("skills", "commands"):
            for source in [personal, *project]:
                self._take(kind, source)
        for source in [*project, personal]:
            self._take("agents", source)

    def _take(self, kind: str, source: SetupFiles) -> None:
        plugin = "user" if source is self._personal else "project"
        files = [file for file in source.found if file.name.parts[0] == kind]
        lost_skills: set[PurePath] = set()
        for file in filter(_is_prompt, files):
            try:
                self._take_prompt(plugin, file)
            except (OSError, ValueError) as error:
                source.leave_out(file.name, getattr(error, "strerror", None) or str(error))
                if kind == "skills" and len(file.name.parts) == 3:
                    lost_skills.add(file.name.parent)
        for file in files:
            if not _is_prompt(file) and lost_skills.isdisjoint(file.name.parents):
                self.files.append(PluginFile(plugin / file.name, file))

    def _take_prompt(self, plugin: str, file: SetupFile) -> None:
        """Raises `ValueError` with the reason why it is left out."""
        data = nofollow.read_file(file.path, MAX_PROMPT_BYTES)
        if data is None:
            raise ValueError("it is over 1 MiB")
        fields, body = front_matter.split(data)
        fields["description"] = fields.get("description") or _first_line(body)
        kind, *parts = file.name.with_suffix("").parts
        target = file.name.with_suffix(".md")
        if kind == "agents":
            _claim(self._agent_names, str(fields.get("name", parts[-1])))
        elif not _is_skill(file):
            fields.pop("name", None)  # Claude Code heeds it only in a plugin.
            _claim(self._command_names, name := ":".join(parts))
            self._offer(plugin, name, fields)
        elif kind == "commands" or len(parts) == 1:  # The CLI would skip everything beside it.
            raise ValueError("a skill needs a folder of its own in `skills`")
        elif len(parts) == 2:
            name = str(fields.get("name", ""))
            if not _NAME.fullmatch(name):
                name = parts[0]
            _claim(self._command_names, name, parts[0])
            fields["name"] = name  # By this the model can also call it with no prefix.
            target = file.name.with_name("SKILL.md")
            self._offer(plugin, name, fields)
        self.files.append(PluginFile(plugin / target, file, front_matter.join(fields, body)))

    def _offer(self, plugin: str, name: str, fields: Fields) -> None:
        if str(fields.pop("user-invocable", "true")).lower() not in _TRUE:
            fields["user-invocable"] = "false"
            return
        description = fields["description"]
        if isinstance(description, list):
            fields["description"] = description = ", ".join(description)
        self.commands.append(Command(name, description, f"/{plugin}:{name}"))


def _claim(taken: set[str], *names: str) -> None:
    if not all(_NAME.fullmatch(name) for name in names):
        raise ValueError("its name has a space or a symbol")
    if not taken.isdisjoint(names):
        raise ValueError("another of its name comes first")
    taken.update(names)


def _is_skill(file: SetupFile) -> bool:
    return file.name.name.casefold() == "skill.md"  # Some file systems ignore case.


def _is_prompt(file: SetupFile) -> bool:
    """Whether the CLI might read its front matter."""
    if file.name.parts[0] == "skills":
        return _is_skill(file)
    return file.name.name.casefold().endswith(".md")


def _first_line(body: str) -> str:
    line = body.lstrip().partition("\n")[0].lstrip("# ")
    return front_matter.one_line(line[:_DESCRIPTION_CHARS]) or "No description"
