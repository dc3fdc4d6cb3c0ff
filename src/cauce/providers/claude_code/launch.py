"""The command line of an agent's `claude` process."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from cauce.core.background import Background
from cauce.core.processes import Launcher, Sandbox
from cauce.core.steering import Steering
from cauce.core.tools import Tools
from cauce.providers.agent_cli.notes import project_notes, readable_within
from cauce.providers.claude_code.environment import config_folder, with_attachments, with_background
from cauce.providers.claude_code.history import Resume
from cauce.providers.claude_code.hosted import servers_of
from cauce.providers.claude_code.permissions import Permissions
from cauce.providers.claude_code.settings import ClaudeCodeSettings
from cauce.providers.claude_code.upstream import ClaudeUpstream
from cauce.providers.claude_code.user_setup import CLI_SETTINGS, UserSetup

_NOTES = ("CLAUDE.md", ".claude/CLAUDE.md")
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
    upstream: ClaudeUpstream | None = None
    """With a sandbox, where its requests to the model go."""
    can_add_hooks: bool = False
    can_have_tasks: bool = False
    steering: Steering = field(default_factory=Steering, compare=False)
    setup: UserSetup | None = None
    setup_stamp: object = None
    """A process has copies of the set-up's files, and so no longer suits once they change."""
    background: Background | None = None
    """Set if it may have background tasks."""
    session: object = field(default=None, compare=False)
    """The one whose turns then serve its subagents."""

    @property
    def workdir(self) -> Path:
        return self.permissions.workdir

    @property
    def built_in_tools(self) -> list[str]:
        return self.permissions.built_in_tools

    @property
    def acts_unannounced(self) -> bool:
        """Something can run that does not wait for cauce, such as a hook of the project's."""
        return self.settings.trust_project or bool(self.permissions.left_to_cli)

    @property
    def cli_folder(self) -> Path:
        """Where this process keeps its sessions and plans."""
        if self.sandbox and self.sandbox.home:
            return self.sandbox.home / ".claude"  # The agent may have made it a link.
        return config_folder(self.env).resolve()

    def in_plan_mode(self) -> "Launch":
        """The CLI tells the model how to plan, and where to write the plan, in an attachment."""
        permissions = replace(self.permissions, plans=self.cli_folder / "plans")
        return replace(self, permissions=permissions, env=with_attachments(self.env))

    def with_tasks(self, background: Background, session: object) -> "Launch":
        permissions = replace(self.permissions, background=background)
        env = with_background(self.env)
        return replace(
            self, permissions=permissions, env=env, background=background, session=session
        )

    def stamp(self) -> object:
        """Differs once a process started earlier would not be the same as one started now."""
        binary = shutil.which(self.settings.binary, path=self.env.get("PATH"))
        files = [Path(binary)] if binary else []
        if self.settings.trust_project:
            files += [self.workdir / name for name in _PROJECT_FILES]
        return [file.stat().st_mtime_ns for file in files if file.exists()], self._notes()

    def argv(self, session_id: str, resume: Resume | None, scratch: Path) -> list[str]:
        """Prompts go in files under `scratch`: an argument is limited to 128 KiB, and public."""
        settings = self.settings
        cli_settings = self.permissions.cli_settings() | (CLI_SETTINGS if self.setup else {})
        argv = [
            *(settings.binary, "-p", "--verbose", "--include-partial-messages"),
            *("--input-format", "stream-json", "--output-format", "stream-json"),
            *("--permission-prompt-tool", "stdio"),
            *("--permission-mode", "plan" if self.permissions.plans else "manual"),
            *("--settings", msgspec.json.encode(cli_settings).decode()),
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
        if prompt := "\n\n".join(filter(None, [self.system_prompt, *self._notes()])):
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
                return shown
            case False:
                return ["--thinking", "disabled"]
            case True:
                return ["--thinking", "adaptive", *shown]
            case int(tokens):
                return ["--max-thinking-tokens", str(tokens), *shown]
            case effort:
                return ["--effort", effort, *shown]

    def _notes(self) -> list[str]:
        """The CLAUDE.md files, which the CLI loads only along with their hooks."""
        notes = self.setup.notes() if self.setup else []
        if self.settings.working_dir and not self.settings.trust_project:
            may_read = readable_within(self.sandbox, self.permissions.judge.boundary)
            notes += project_notes(self.workdir, _NOTES, may_read)
        return notes


def _session_flags(session_id: str, resume: Resume | None) -> list[str]:
    if resume is None:
        return ["--session-id", session_id]
    if not resume.is_fork:
        return ["--resume", session_id]
    at = [f"--resume-session-at={resume.at}"] if resume.at else []
    return ["--resume", resume.session, *at, "--fork-session", "--session-id", session_id]
