"""`user_setup`: the person's and the repository's skills, commands, subagents and CLAUDE.md.

The CLI would load them only along with hooks, allow rules and `apiKeyHelper`. So it is given
copies, as plugins. Everything here looks at the disk, so it is called off the event loop.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from cauce import nofollow
from cauce.permissions.files import with_home
from cauce.providers.agent_cli.notes import MayRead, personal_notes, project_folders
from cauce.providers.claude_code.environment import config_folder
from cauce.providers.claude_code.plugins import Command, PluginFile, Plugins
from cauce.providers.claude_code.setup_files import SetupFiles

CLI_SETTINGS = {
    "disableSkillShellExecution": True,  # An inline !`command` is never put to cauce.
    "disableBundledSkills": True,  # The CLI's own skills keep all of their front matter.
    "enabledPlugins": {"plugin-authoring@builtin": False},  # Its skill turns on hooks.
}
"""For `--settings`."""
MAX_NOTICES = 10
PLUGINS = "plugins"
"""The folder, in a process's scratch folder, that holds the copies."""


class Copied(NamedTuple):
    """What one process was given."""

    flags: list[str]
    """The `--plugin-dir` arguments."""
    commands: list[Command]
    notices: list[str]
    """What was left out, and why."""


@dataclass(frozen=True)
class UserSetup:
    """Where the setup is. It is a value, and each method reads the files anew."""

    home: Path
    config_dir: Path
    workdir: Path | None
    """Resolved. With None, only the person's files load."""
    may_read: MayRead = field(compare=False, repr=False)
    """It is asked about the person's files too."""

    @classmethod
    def of(cls, environ: Mapping[str, str], workdir: Path | None, may_read: MayRead) -> Self:
        return cls(with_home("~", environ), config_folder(environ), workdir, may_read)

    def commands(self) -> list[Command]:
        """What `/NAME` may run."""
        personal, *project = self._search()
        return sorted(Plugins(personal, project).commands)

    def notes(self) -> list[str]:
        """The person's CLAUDE.md, and what it imports."""
        return personal_notes(self.config_dir, self.home, self.may_read)

    def stamp(self) -> object:
        """Differs once any of the files has changed."""
        return [source.found for source in self._search()], self.notes()

    def copy_to(self, scratch: Path) -> Copied:
        """`scratch` holds no earlier copy, and the agent cannot write to it."""
        personal, *project = sources = self._search()
        plugins = Plugins(personal, project)
        notices = [notice for source in sources for notice in source.notices]
        for file in plugins.files:
            try:
                _write(file, scratch / PLUGINS / file.name)
            except OSError as error:
                notices.append(f"Left out {str(file.source.path)!r}: {error.strerror or error}.")
        if len(notices) > MAX_NOTICES:
            notices[MAX_NOTICES:] = [f"Left out {len(notices) - MAX_NOTICES:,} more."]
        flags = [f"--plugin-dir={folder}" for folder in sorted(scratch.glob(f"{PLUGINS}/*"))]
        return Copied(flags, sorted(plugins.commands), notices)

    def _search(self) -> list[SetupFiles]:
        """The person's folder, then the repository's from the nearest up."""
        if self.workdir is None:
            return [SetupFiles(self.config_dir, None, self.may_read)]
        folders = project_folders(self.workdir)
        places = dict.fromkeys([self.config_dir, *(folder / ".claude" for folder in folders)])
        return [SetupFiles(place, folders[-1], self.may_read) for place in places]


def _write(file: PluginFile, target: Path) -> None:
    content = file.content
    if content is None:
        with nofollow.open_file(file.source.path) as source:
            content = source.read(file.source.size)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as copy:
        copy.write(content)
    if file.source.is_executable:
        target.chmod(0o755)
