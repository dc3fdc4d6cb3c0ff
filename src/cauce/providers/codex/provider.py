"""The `codex` provider."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cauce.core.provider import ProviderSpec
from cauce.core.settings import Program, doc
from cauce.providers.agent_cli.client import Client
from cauce.providers.agent_cli.known import CODEX
from cauce.providers.agent_cli.launch import Launch
from cauce.providers.agent_cli.provider import CliProvider
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.codex.client import CodexClient


class CodexSettings(CliSettings, frozen=True, kw_only=True):
    """The `model_config` of a `codex` model."""

    vendor = "openai"
    vendors = CODEX.vendors

    binary: Annotated[Program, doc("The CLI: a name on PATH, or a path.")] = CODEX.binary


class Codex(CliProvider):
    """Codex asks about every command and patch, so it keeps its own tools under any rules."""

    settings_type = CodexSettings
    cli = CODEX
    notes = ("AGENTS.md",)

    def __init__(self, spec: ProviderSpec[CodexSettings]) -> None:
        super().__init__(spec, [spec.settings.binary])

    def client(self, launch: Launch, scratch: Path) -> Client:
        return CodexClient(launch, scratch)

    def fit_to_rules(self, launch: Launch) -> Launch:
        """It has no tool to read a file with but its shell, so it is given cauce's."""
        left_out = launch.session.native_tools - {"read_file"}
        return replace(launch, offered=[t for t in launch.offered if t.name not in left_out])

    async def probe(self) -> str:
        """Opening a thread shows whether this version still has the policy."""
        version = await super().probe()
        with tempfile.TemporaryDirectory(prefix="cauce-") as folder:
            await self.started_once(Path(folder))
        return version
