"""`cauce web`: one agent in the browser, with or without a config."""

from pathlib import Path

from msgspec.structs import replace

from cauce.channels.web.settings import WebSettings
from cauce.cli.serve import serve
from cauce.cli.setup import config_or_default


async def web(path: Path | None, agent: str | None, model: str | None, port: int | None) -> None:
    config = await config_or_default(path, model)
    pages = [each for each in config.channels if isinstance(each, WebSettings)]
    entry = config.agent(agent or next((each.agent for each in pages), None), model)
    config.agents[entry.index] = entry
    page = next(
        (p for p in pages if p.agent == entry.name), WebSettings(type="web", agent=entry.name)
    )
    config.serve_only(page if port is None else replace(page, port=port))
    await serve(config, Path.cwd())
