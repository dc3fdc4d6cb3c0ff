"""How a CLI reaches its model: with which key and address, or with its own login."""

from dataclasses import dataclass, field, replace

from cauce.core.environment import Environment, secret
from cauce.core.errors import ConfigError
from cauce.permissions.files import with_home
from cauce.providers.agent_cli.known import Cli
from cauce.providers.agent_cli.settings import CliSettings
from cauce.providers.agent_cli.vendors import Vendor


@dataclass(frozen=True)
class Access:
    """The API that one agent uses, and its key. A CLI that uses its own login has none."""

    vendor: Vendor
    url: str
    key: str = field(repr=False)
    """Empty for a server that asks for none."""


def find_access(
    cli: Cli, vendor: Vendor | None, settings: CliSettings, environ: Environment
) -> Access | None:
    """None if the CLI is to use its own login."""
    if vendor is None:
        return None
    vendor = replace(vendor, key_variable=settings.key_variable_for(vendor))
    url = settings.base_url or vendor.url_in({**environ, **settings.env})
    if settings.api_key_env == vendor.key_variable:
        return Access(vendor, url, secret(environ, vendor.key_variable, "api_key_env"))
    key = environ.get(vendor.key_variable, "").strip()
    if key or settings.base_url:
        return Access(vendor, url, key)
    require_login(cli, vendor.key_variable, settings, environ)
    return None


def require_login(
    cli: Cli, key_variables: str, settings: CliSettings, environ: Environment
) -> None:
    """For a CLI that has no key. Raises unless it has a login that it can use."""
    remedy = f"Put an API key in `.env` as {key_variables}, or name one in `api_key_env`."
    if settings.sandbox:
        problem = f"{cli.title}'s login cannot enter a sandbox, where every command could read it."
        raise ConfigError(f"{problem} {remedy}", ("sandbox",))
    if not with_home(f"~/{cli.login}", environ).is_file():
        raise ConfigError(f"{cli.title} has no key and no login. {remedy}")
