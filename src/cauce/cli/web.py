"""`cauce web`: one agent in the browser, with or without a config."""

from pathlib import Path

from msgspec.structs import replace

from cauce.app.change import Change
from cauce.channels.web.settings import WebSettings
from cauce.cli.exports import Exports
from cauce.cli.serve import run_service
from cauce.cli.setup import config_or_default, with_send_file
from cauce.config.load import Config


async def web(path: Path | None, agent: str | None, model: str | None, port: int | None) -> None:
    """It belongs to its terminal, so SIGHUP ends it. `/reload` keeps to the same options."""

    def with_one_page(config: Config) -> Config:
        pages = [each for each in config.channels if isinstance(each, WebSettings)]
        entry = config.agent(agent or next((each.agent for each in pages), None), model)
        config.agents[entry.index] = entry
        own = [each for each in pages if each.agent == entry.name]
        page = own[0] if own else WebSettings(type="web", agent=entry.name)
        config.serve_only(page if port is None else replace(page, port=port))
        return config

    def reread(file: Path, change: Change) -> Config:
        return with_one_page(exports.reread(file, change))

    exports = Exports()
    config = await config_or_default(path, model, exports)
    if config.path is None:
        config = with_send_file(config)
    await run_service(with_one_page(config), reread, agents_in=Path.cwd())
