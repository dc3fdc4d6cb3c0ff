"""The `opencode` provider."""

import secrets
import shutil
from pathlib import Path
from typing import Annotated

import msgspec

from cauce.core.errors import ConfigError
from cauce.core.provider import ProviderSpec
from cauce.core.settings import Program, doc
from cauce.core.wire import Json
from cauce.providers.acp.provider import AcpProvider, AcpSettings
from cauce.providers.acp.quirks import Quirks
from cauce.providers.agent_cli.access import Access, require_login
from cauce.providers.agent_cli.known import OPENCODE
from cauce.providers.agent_cli.launch import BLANK, Launch, ProcessSpec
from cauce.providers.agent_cli.tool_server import CALL_SECS, SERVER
from cauce.providers.agent_cli.vendors import VENDORS, Vendor

_KEY_VARIABLE = "CAUCE_MODEL_KEY"
_DISABLED = (
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "SHARE"),
    *("PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS"),
)
_VERSION_IN_URL = {"anthropic": "/v1", "google": "/v1beta"}
"""What its libraries expect at the end of an address, and the vendors' own do not."""


class OpenCodeSettings(AcpSettings, frozen=True, kw_only=True):
    """The `model_config` of an `opencode` model."""

    vendor = "opencode"
    vendors = OPENCODE.vendors

    binary: Annotated[Program, doc("The CLI: a name on PATH, or a path.")] = OPENCODE.binary


class OpenCode(AcpProvider):
    """OpenCode, whose own name for a model is `PROVIDER/MODEL`."""

    settings_type = OpenCodeSettings
    cli = OPENCODE
    quirks = Quirks(
        has_instructions=True,
        joins_prompts=True,
        restarts_as_new_message=True,
        usage_is_of_last_request=True,
    )
    can_be_guarded = True
    runs_at_start = (".opencode",)
    notes = ("AGENTS.md",)

    def __init__(self, spec: ProviderSpec[OpenCodeSettings]) -> None:
        super().__init__(spec, [spec.settings.binary])
        if self.model and "/" not in self.model:
            if not self.settings.base_url:
                raise ConfigError(
                    f"name the model's provider too, as in `opencode/openai/{self.model}`, or "
                    "give the address of its API in `base_url`."
                )
            self.model = f"api/{self.model}"

    def vendor(self) -> Vendor | None:
        """By the model's name, or else by the key that is named, or else by one that is set."""
        settings, named = self.settings, self.model.partition("/")[0]
        if named:
            found = [each for each in VENDORS if each.name == named]
        elif settings.api_key_env:
            found = [each for each in VENDORS if each.key_variable == settings.api_key_env]
        else:
            found = [each for each in VENDORS if self.environ.get(each.key_variable, "").strip()]
        if found:
            return found[0]
        if named and settings.base_url:
            return Vendor(named, "", "", settings.base_url, ("chat",))
        if settings.api_key_env or settings.base_url or (named and settings.sandbox):
            known = ", ".join(each.name for each in VENDORS)
            raise ConfigError(
                f"name the model as `opencode/PROVIDER/MODEL`. The providers are {known}, and any "
                "other whose API is OpenAI's, with `base_url`."
            )
        variables = " or ".join(each.key_variable for each in VENDORS)
        require_login(self.cli, variables, settings, self.environ)
        return None

    def program(self, launch: Launch, scratch: Path) -> ProcessSpec:
        config = _config(launch)
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED}
        # It also serves its sessions on a port of the loopback, and that cannot be turned off.
        env["OPENCODE_SERVER_PASSWORD"] = secrets.token_urlsafe()
        if launch.instructions:
            (file := scratch / "instructions.md").write_text(launch.instructions, encoding="utf-8")
            config["instructions"] = [str(file)]
        if access := launch.access:
            config["enabled_providers"] = [access.vendor.name]
            config["provider"] = {access.vendor.name: _provider(launch, access)}
            env |= {_KEY_VARIABLE: launch.api_key, "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        (scratch / BLANK / ".gitignore").touch()  # It exits if it cannot make one.
        env["OPENCODE_CONFIG_CONTENT"] = msgspec.json.encode(config).decode()
        return ProcessSpec([*launch.command, "acp"], env, _plugin_folders(launch))


def _config(launch: Launch) -> Json:
    permission = _permission(launch)
    config: Json = {
        "share": "disabled",
        "autoupdate": False,
        "snapshot": False,
        "formatter": False,
        "lsp": False,
        "permission": permission,
        "default_agent": "build",
        "agent": {"title": {"disable": True}, "build": {"permission": permission}},
        "experimental": {"continue_loop_on_deny": True, "mcp_timeout": CALL_SECS * 1000},
    }
    return config | {"model": launch.model} if launch.model else config


def _permission(launch: Launch) -> dict[str, str]:
    """Of the rules that match a tool, the last one holds."""
    cauces = {f"{SERVER}_*": "allow"}
    if launch.is_guarded:
        # `doom_loop` is no tool: it decides whether the same call may be made a third time.
        return {"*": "deny", "doom_loop": "allow"} | cauces
    asks = dict.fromkeys(("bash", "edit", "external_directory"), "ask")
    # A subagent's question never reaches the client, and the turn hangs.
    off = ["task", "question", "webfetch", "websearch", "codesearch"]
    if not shutil.which("rg", path=launch.env.get("PATH")):
        off += ["grep", "glob", "skill"]  # It would download ripgrep for them.
    return {"*": "allow"} | asks | dict.fromkeys(off, "deny") | cauces


def _provider(launch: Launch, access: Access) -> Json:
    url = launch.api_url + _VERSION_IN_URL.get(access.vendor.name, "")
    provider: Json = {"options": {"baseURL": url, "apiKey": f"{{env:{_KEY_VARIABLE}}}"}}
    model: Json = {}
    if not any(access.vendor.name == each.name for each in VENDORS):
        provider["npm"] = "@ai-sdk/openai-compatible"
        model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    if launch.model:  # Its list of models is as old as its release.
        provider["models"] = {launch.model.partition("/")[2]: model}
    return provider


def _plugin_folders(launch: Launch) -> tuple[Path, ...]:
    """It runs the plugins there, and installs a package in each that it can write."""
    sandbox = launch.session.sandbox
    if sandbox is None or sandbox.home is None:
        return ()
    return sandbox.home / ".config/opencode", sandbox.home / ".opencode"
