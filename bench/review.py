"""How the web page opens and scrolls a change of 10,000 lines: `python -m bench.review`."""

import asyncio
import shutil
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from playwright.async_api import async_playwright, expect

from tests.support.agents import api_environment
from tests.support.command import make_repository
from tests.support.model_server import ModelServer, serving
from tests.support.web import DESK, Site, button

LINES = 10_000
RUNS = 3
# From the top to the end, at 7,200 pixels a second if every frame is on time.
SCROLL = """async () => {
    const files = document.getElementById("files");
    const frame = () => new Promise(requestAnimationFrame);
    const gaps = [];
    let last = await frame();
    while (files.scrollTop + files.clientHeight < files.scrollHeight - 1) {
        files.scrollTop += 120;
        const now = await frame();
        gaps.push(now - last);
        last = now;
    }
    return gaps;
}"""


def source_lines() -> list[str]:
    files = sorted(Path(__file__).parents[1].glob("src/cauce/gateway/**/*.py"))
    files += sorted(Path(__file__).parents[1].glob("src/cauce/agent/**/*.py"))
    return [line for file in files for line in file.read_text().splitlines()][:LINES]


async def measure(browser, site: Site) -> None:
    for _ in range(RUNS):
        page = await browser.new_page(viewport=DESK)
        await page.goto(f"{site.link}#room")
        await expect(button(page, "Changes")).to_be_visible()
        began = time.monotonic()
        await button(page, "Changes").click()
        await page.wait_for_selector(".diff-line")
        shown = time.monotonic() - began
        await page.wait_for_selector("#files .keyword")
        coloured = time.monotonic() - began
        gaps = await page.evaluate(SCROLL)
        print(
            f"{browser.browser_type.name}: lines after {shown:.1f} s, colours after "
            f"{coloured:.1f} s; {len(gaps)} frames, median {statistics.median(gaps):.0f} ms, "
            f"p99 {statistics.quantiles(gaps, n=100)[-1]:.0f} ms, longest {max(gaps):.0f} ms"
        )
        await page.close()


async def main() -> None:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "work").mkdir()
        make_repository(folder / "work")
        model = ModelServer().will("Hello.")
        site = Site(
            folder, api_environment(await stack.enter_async_context(serving(model.app))), stack
        )
        await site.start()
        await site.talk("room", "Hello")
        (folder / "work/large.py").write_text("\n".join(source_lines()))
        playwright = await stack.enter_async_context(async_playwright())
        chromium = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        await measure(chromium, site)
        await chromium.close()
        firefox = await playwright.firefox.launch(
            channel="moz-firefox", executable_path=shutil.which("firefox-esr")
        )
        await measure(firefox, site)


if __name__ == "__main__":
    asyncio.run(main())
