"""The keys of `model_config` that the agent CLIs share, and those that need a conversation."""

from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, field

from cauce.core.errors import ConfigError
from cauce.core.processes import Sandbox
from cauce.core.settings import WORKTREE, Count, Duration, ModelSettings, Settings, Url, doc
from cauce.providers.agent_cli.vendors import VENDORS, Vendor


class PoolSettings(Settings, frozen=True, kw_only=True):
    """The `pool` key: how many of the CLI's processes are kept, and for how long."""

    warm: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        doc("Blank processes kept ready. Default: 1 in `serve` and `chat`."),
    ] = None
    max: Annotated[Count, doc("Processes alive at once.")] = 16
    idle_timeout: Annotated[Duration, doc("How long an idle process is kept.")] = 900.0

    @property
    def spares_wanted(self) -> int:
        """How many blank processes are kept ready for new conversations."""
        return min(1 if self.warm is None else self.warm, self.max)


class CliSettings(ModelSettings, frozen=True, kw_only=True):
    """The `model_config` of Codex or of an ACP agent."""

    vendors: ClassVar[tuple[Vendor, ...]] = ()
    """Those whose API the CLI can use."""

    base_url: Annotated[Url | None, doc("The model's API, as the vendor's SDK takes it.")] = None
    pool: Annotated[PoolSettings, doc("The agent's live processes.")] = field(
        default_factory=PoolSettings
    )

    @property
    def key_variable(self) -> str | None:
        """None if it depends on which of several vendors is used."""
        variables = {self.key_variable_for(vendor) for vendor in self.vendors}
        if self.api_key_env in variables:
            return self.api_key_env
        return variables.pop() if len(variables) == 1 else None

    def key_variable_for(self, vendor: Vendor) -> str:
        """One vendor's key never goes to another, as it would if only `model` was changed."""
        is_a_usual_key = any(each.key_variable == self.api_key_env for each in VENDORS)
        if self.api_key_env and (self.base_url or not is_a_usual_key):
            return self.api_key_env
        return vendor.key_variable

    @property
    def credential_variables(self) -> set[str]:
        return super().credential_variables | {vendor.key_variable for vendor in self.vendors}


def folder_for_a_request(settings: ModelSettings) -> Path:
    """Where the CLI works for `complete` and `stream`, which have no conversation."""
    if settings.working_dir == WORKTREE:
        raise ConfigError("a worktree needs a conversation. Name a folder.", ("working_dir",))
    return Path(settings.working_dir or ".")


def require_sandbox(settings: ModelSettings, sandbox: Sandbox | None) -> None:
    """Raises if the settings ask for a sandbox and there is none."""
    if settings.sandbox and sandbox is None:
        raise ConfigError("a sandbox needs a conversation, as in `cauce.serve`.", ("sandbox",))
