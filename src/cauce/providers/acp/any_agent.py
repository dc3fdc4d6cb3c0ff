"""The `acp` provider, for an agent of which cauce knows only the command."""

import re
import shutil
from pathlib import Path
from typing import Annotated

from msgspec import field

from cauce.core.errors import ConfigError, StartError
from cauce.core.provider import ProviderSpec
from cauce.core.settings import CommandLine, EnvName, doc
from cauce.permissions.tool_rules import RULE_KEYS
from cauce.providers.acp.provider import AcpProvider, AcpSettings
from cauce.providers.agent_cli.api_requests import APIS
from cauce.providers.agent_cli.known import Cli
from cauce.providers.agent_cli.launch import Launch, ProcessSpec
from cauce.providers.agent_cli.vendors import VENDORS, Vendor


class AnyAcpSettings(AcpSettings, frozen=True, kw_only=True):
    """The `model_config` of an `acp` model."""

    vendor = "acp"

    command: Annotated[CommandLine, doc("The program and its arguments.")] = field(
        default_factory=list
    )
    base_url_env: Annotated[
        EnvName | None,
        doc("The variable that gives it the API's address. Default: `X_BASE_URL` for `X_API_KEY`."),
    ] = None

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env


class AnyAcpAgent(AcpProvider):
    """Runs the `command` that the config gives."""

    settings_type = AnyAcpSettings
    settings: AnyAcpSettings
    cli = Cli("acp", "The ACP agent")

    def __init__(self, spec: ProviderSpec[AnyAcpSettings]) -> None:
        settings = spec.settings
        if not settings.command:
            raise ConfigError("the key `command` is missing. Add it, as in `command: agent --acp`.")
        super().__init__(spec, settings.command)
        # Without a sandbox, the default rules judge what it does ask about. That risk is accepted.
        listed = [key for key in RULE_KEYS if getattr(settings, key) is not None]
        if listed and not self.rules.allows_all_work:
            raise ConfigError(
                "these rules ask about or withhold commands, edits or reads. An ACP agent asks "
                "only when it chooses to, so cauce cannot enforce that. Remove the lists, or allow "
                "[read_file, write_file, bash]. Each agent that cauce knows by name can be held "
                "to such rules.",
                (listed[-1],),
            )

    def vendor(self) -> Vendor | None:
        settings = self.settings
        key_variable = settings.api_key_env or ""
        if not (key_variable or settings.base_url):
            return None
        known = next((each for each in VENDORS if each.key_variable == key_variable), None)
        url_variable = settings.base_url_env or (known and known.url_variable)
        url_variable = url_variable or _url_variable_for(key_variable)
        vendor = Vendor("", key_variable, url_variable, known.url if known else "", APIS)
        url = settings.base_url or vendor.url_in({**self.environ, **settings.env})
        if settings.sandbox and not url:
            raise ConfigError("the key `base_url` is missing. Give the address of the model's API.")
        if url and not url_variable:
            raise ConfigError(
                "the key `base_url_env` is missing. Name the variable from which this agent takes "
                "the address of its API."
            )
        return vendor

    def program(self, launch: Launch, scratch: Path) -> ProcessSpec:
        env = {}
        if access := launch.access:
            env = {access.vendor.key_variable: launch.api_key}
            if access.url:
                env[access.vendor.url_variable] = launch.api_url
        return ProcessSpec(launch.command, {name: value for name, value in env.items() if name})

    async def probe(self) -> str:
        """The protocol has no flag for a version, and a session may only start in its sandbox."""
        program = self.settings.command[0]
        if not shutil.which(program, path=self.environ.get("PATH")):
            raise StartError(f"cannot find {program}, or it is not executable. {self.cli.install}")
        return ""


def _url_variable_for(key_variable: str) -> str:
    found = re.fullmatch(r"(\w+)_API_KEY", key_variable)
    return f"{found[1]}_BASE_URL" if found else ""
