"""The agent CLIs that cauce knows by name, beside Claude Code."""

from dataclasses import dataclass

from cauce.providers.agent_cli.vendors import GOOGLE, OPENAI, VENDORS, Vendor


@dataclass(frozen=True)
class Cli:
    """What `init`, `doctor` and the messages say of a CLI."""

    model: str
    """Its name in the `model` key."""
    title: str
    binary: str = ""
    package: str = ""
    tested: str = ""
    vendors: tuple[Vendor, ...] = ()
    login: str = ""
    """The file below HOME in which it keeps its login."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Tools of cauce's that it must be offered under other names."""
    added_argument: str = ""
    """One that it adds to every tool for its own use, and passes on."""

    @property
    def install(self) -> str:
        if not self.package:
            return "Check `command`."
        return f"Run `npm install -g {self.package}@{self.tested}`, or give its path in `binary`."

    def about(self, version: str) -> str:
        if version == self.tested:
            return f"version {version}, which cauce was tested with"
        return f"version {version}; cauce was tested with {self.tested}"


CODEX = Cli("codex", "Codex", "codex", "@openai/codex", "0.172.0", (OPENAI,), ".codex/auth.json")
GEMINI_CLI = Cli(
    "gemini-cli",
    "Gemini CLI",
    "gemini",
    "@google/gemini-cli",
    "0.72.0",
    (GOOGLE,),
    ".gemini/oauth_creds.json",
    # Turning off its own tools turns off an MCP server's of the same names.
    renamed=(("read_file", "open_file"), ("write_file", "save_file")),
    added_argument="wait_for_previous",
)
OPENCODE = Cli(
    "opencode",
    "OpenCode",
    "opencode",
    "opencode-ai",
    "1.19.5",
    VENDORS,
    ".local/share/opencode/auth.json",
)
KNOWN = (CODEX, GEMINI_CLI, OPENCODE)
