"""What an agent may do unasked, what it must ask for, and what it never gets.

The same rules serve Claude Code's tools and cauce's own. Paths arrive with links resolved.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cauce.core.grants import Grant
from cauce.core.settings import ModelSettings

Verdict = Literal["allow", "ask", "deny"]

_PLAIN_ENV = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE"}
    | {"SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
    | {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"}
    | {"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"}
)


def is_within(path: Path, places: Iterable[Path]) -> bool:
    """Whether it is one of them, or lies below one. Some file systems ignore letter case."""
    folded = Path(str(path).casefold())
    return any(folded.is_relative_to(str(each).casefold()) for each in places)


class Ruling(NamedTuple):
    """A verdict, and what a prompt needs if the verdict is to ask."""

    verdict: Verdict
    grants: tuple[Grant, ...] = ()
    """What `always` would allow. With none, the call asks every time."""
    reason: str = ""
    """Why it asks although a rule or a grant may cover it."""


@dataclass(frozen=True)
class Boundary:
    """What belongs to cauce, or to another agent, and is kept from this one."""

    protected: tuple[Path, ...] = ()
    """Resolved files and folders that file tools refuse: the `.env` and the store."""
    withheld: frozenset[str] = frozenset()
    """Variables that no child process inherits: channel tokens and other agents' keys."""

    # What the agent may write only after asking, since cauce runs or trusts it.
    config_files: tuple[Path, ...] = ()
    """The config, and the prompts and programs that it names."""
    named_files: tuple[Path, ...] = ()
    """The same and the `.env`, by the names under which cauce looks for them: links and all."""
    env_file: Path | None = None
    installed_modules: tuple[str, ...] = ()
    """The top-level names of the owner's modules that do not lie beside the config."""
    modules: tuple[Path, ...] = ()
    """The owner's Python modules: `/bot/hooks` for the module `hooks` in the folder `/bot`."""
    server_commands: tuple[tuple[Path, str], ...] = ()
    """Each MCP server's folder and command line, from which its scripts are found."""
    state_dir: Path | None = None

    def judge_path(self, path: Path, workdir: Path, granted: Verdict) -> Verdict:
        """The verdict on a file tool that the config has `granted`, given where it reaches."""
        if granted == "deny" or self.protects(path):
            return "deny"
        return granted if path.is_relative_to(workdir) else "ask"

    def protects(self, path: Path) -> bool:
        return is_within(path, self.protected)

    def outside_env(self, environ: Mapping[str, str]) -> dict[str, str]:
        """For a sandboxed agent's programs that run outside. Its `env` may name its own files."""
        return self.command_env(ModelSettings(), environ)

    def command_env(self, settings: ModelSettings, environ: Mapping[str, str]) -> dict[str, str]:
        """The environment of a command run for the agent, built from an allow-list."""
        inherited = {
            name: value
            for name, value in environ.items()
            if name in settings.pass_env
            or ((name in _PLAIN_ENV or name.startswith("LC_")) and name not in self.withheld)
        }
        return inherited | settings.env
