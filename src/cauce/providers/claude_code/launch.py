"""The command line of an agent's `claude` process."""

import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from cauce.config.files import read_text
from cauce.core.errors import ConfigError, StartError
from cauce.core.processes import Launcher, Sandbox
from cauce.core.steering import Steering
from cauce.core.tools import Tools
from cauce.providers.claude_code.environment import config_folder, with_attachments
from cauce.providers.claude_code.history import Resume
from cauce.providers.claude_code.hosted import servers_of
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.settings import ClaudeCodeSettings
from cauce.providers.claude_code.upstream import Upstream

MAX_IMPORTS = 50
_IMPORT = re.compile(r"^@([\w./-]{1,200}\.md)\s*$", re.MULTILINE)
_PROJECT_FILES = ("CLAUDE.md", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json")


@dataclass(frozen=True)
class Launch:
    """All that a process is started from. It is a value: equal ones give the same process."""

    launcher: Launcher
    model: str
    settings: ClaudeCodeSettings
    permissions: Permissions
    env: dict[str, str]
    system_prompt: str | None
    tools: Tools | None = None
    persist: bool = True
    sandbox: Sandbox | None = None
    upstream: Upstream | None = None
    """With a sandbox, where its requests to the model go."""
    can_add_hooks: bool = False
    steering: Steering = field(default_factory=Steering, compare=False)

    @property
    def workdir(self) -> Path:
        return self.permissions.workdir

    @property
    def built_in_tools(self) -> list[str]:
        return self.permissions.built_in_tools

    @property
    def acts_unasked(self) -> bool:
        return self.settings.trust_project or self.permissions.allows_any_call

    def in_plan_mode(self) -> "Launch":
        """The CLI tells the model how to plan, and where to write the plan, in an attachment."""
        home = self.sandbox.home if self.sandbox else None
        plans = config_folder(self.env, home).resolve() / "plans"
        permissions = replace(self.permissions, plans=plans)
        return replace(self, permissions=permissions, env=with_attachments(self.env))

    def stamp(self) -> object:
        """Differs once a process started earlier would not be the same as one started now."""
        binary = shutil.which(self.settings.binary, path=self.env.get("PATH"))
        files = [Path(binary)] if binary else []
        if self.settings.trust_project:
            files += [self.workdir / name for name in _PROJECT_FILES]
        return [file.stat().st_mtime_ns for file in files if file.exists()], self._project_notes()

    def argv(self, session_id: str, resume: Resume | None, scratch: Path) -> list[str]:
        """Prompts go in files under `scratch`: an argument is limited to 128 KiB, and public."""
        settings = self.settings
        argv = [
            *(settings.binary, "-p", "--verbose", "--include-partial-messages"),
            *("--input-format", "stream-json", "--output-format", "stream-json"),
            *("--permission-prompt-tool", "stdio"),
            *("--permission-mode", "plan" if self.permissions.plans else "manual"),
            *("--settings", msgspec.json.encode(self.permissions.cli_settings()).decode()),
            # Without this, a resumed session ignores a changed system prompt.
            *("--system-prompt-snapshot", "off"),
            *_session_flags(session_id, resume),
            f"--tools={','.join(self.built_in_tools)}",
            *self._thinking(),
        ]
        if settings.trust_project:
            argv.append("--setting-sources=project,local")
        else:
            argv += ["--setting-sources=", "--strict-mcp-config"]
        if servers := {name: {"type": "sdk", "name": name} for name in servers_of(self.tools)}:
            argv.append(f"--mcp-config={msgspec.json.encode({'mcpServers': servers}).decode()}")
        if self.model:
            argv.append(f"--model={self.model}")
        if settings.max_turns:
            argv += ["--max-turns", str(settings.max_turns)]
        if not self.persist:
            argv.append("--no-session-persistence")
        if prompt := "\n\n".join(filter(None, [self.system_prompt, *self._project_notes()])):
            replaces = settings.system_prompt_mode == "replace" and self.system_prompt
            (file := scratch / "system-prompt.md").write_text(prompt, encoding="utf-8")
            argv += [
                "--system-prompt-file" if replaces else "--append-system-prompt-file",
                str(file),
            ]
        return argv

    def _thinking(self) -> list[str]:
        shown = ["--thinking-display", "summarized"]
        match self.settings.thinking:
            case None:
                return []
            case False:
                return ["--thinking", "disabled"]
            case True:
                return ["--thinking", "adaptive", *shown]
            case int(tokens):
                return ["--max-thinking-tokens", str(tokens), *shown]
            case effort:
                return ["--effort", effort, *shown]

    def _project_notes(self) -> list[str]:
        """The repository's CLAUDE.md, which the CLI loads only along with its hooks."""
        if self.settings.trust_project or not self.settings.working_dir:
            return []
        folders = [self.workdir, *self.workdir.parents]
        top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
        notes = []
        for folder in reversed(folders[: top + 1]):
            for name in ("CLAUDE.md", ".claude/CLAUDE.md"):
                notes += self._note(folder / name, folders[top], imports=True)
        return notes

    def _note(self, file: Path, repository: Path, imports: bool) -> list[str]:
        if not file.is_file():
            return []
        # A link or an import in an untrusted repository could point at any file.
        file = file.resolve()
        if not file.is_relative_to(repository) or self.permissions.protects(file):
            return []
        if self.sandbox and not self.sandbox.can_read(file):
            return []
        try:
            text = read_text(file, follow_links=False)
        except ConfigError as error:
            raise StartError(error.problem) from None
        notes = [f"# Instructions from {file}\n\n{text}"]
        if imports:
            for name in list(dict.fromkeys(_IMPORT.findall(text)))[:MAX_IMPORTS]:
                notes += self._note(file.parent / name, repository, imports=False)
        return notes


def _session_flags(session_id: str, resume: Resume | None) -> list[str]:
    if resume is None:
        return ["--session-id", session_id]
    if not resume.at:
        return ["--resume", session_id]
    fork = [f"--resume-session-at={resume.at}", "--fork-session", "--session-id", session_id]
    return ["--resume", resume.session, *fork]
