"""The web page in real Chromium and Firefox, served by a real `cauce serve`."""

import json
import os
import re
import uuid
from contextlib import AsyncExitStack

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.waiting import free_port, program, until

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
TOOLS = {"allowed_tools": ["read_file", "send_file"], "ask_tools": ["write_file", "bash"]}
PUBLIC_HOST = "cauce.test"
"""Both browsers take this name for the loopback."""

expect.set_options(timeout=30_000)
only_in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


class Site:
    """A service with a web channel. It can be stopped and started again, on the same port."""

    def __init__(self, folder, env, stack):
        self.folder, self.env, self._stack = folder, env, stack
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.configure()

    def configure(self, agents=None, channel=None, more_channels=(), **config):
        price = {"input": 1000, "output": 1000}
        agents = agents or [agent_entry("openai/m", price=price, **TOOLS)]
        names = [each["name"] for each in agents]
        page = {"type": "web", "port": self.port, "agent": names[0], "agents": names}
        channels = [page | (channel or {}), *more_channels]
        write_config(self.folder, agents=agents, channels=channels, **config)

    async def start(self):
        running = service(self.folder, env=self.env, ready="Open http")
        self.process = await self._stack.enter_async_context(running)
        self.link = link_of(self.process)
        self.token = self.link.partition("?token=")[2]
        session = aiohttp.ClientSession(self.url, headers={"Authorization": f"Bearer {self.token}"})
        self.http = await self._stack.enter_async_context(session)

    async def open(self, page, room=""):
        await self.start()
        await page.goto(f"{self.link}#{room}")
        await expect(page.locator("#agent")).to_be_visible()

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def api(self, path, method="GET", **options):
        async with self.http.request(method, f"/api/{path}", **options) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def post(self, room, text, **more):
        """As from another device."""
        message = {"id": uuid.uuid4().hex, "text": text, **more}
        await self.api(f"rooms/{room}/messages", "POST", json=message)

    async def look(self, room):
        """What a page would be told first."""
        async with self.http.get(f"/api/rooms/{room}/events?list") as response:
            first = b""
            while not first.endswith(b"\n"):
                first += await response.content.readany()
        return json.loads(first.partition(b"\n")[0])

    async def talk(self, room, text, **more):
        """Returns the last message of the answer, as JSON."""
        before = len((await self.look(room))["messages"])
        await self.post(room, text, **more)

        async def answered():
            seen = await self.look(room)
            new = seen["messages"][before + 1 :]
            return new and room not in seen["working"] and json.dumps(new[-1], ensure_ascii=False)

        return await until(answered)


@pytest.fixture
async def web(api_env, tmp_path, work):
    async with AsyncExitStack() as stack:
        yield Site(tmp_path, api_env, stack)


def link_of(process):
    return re.search(r"Open (\S+)", process.log())[1]


@pytest.fixture(params=["chromium", "firefox"])
async def browser(request, tmp_path):
    """What it saves goes to the folder `downloads`."""
    async with async_playwright() as playwright:
        if request.param == "chromium":
            names = f"--host-resolver-rules=MAP {PUBLIC_HOST} 127.0.0.1"
            # The flag is for a service worker, which a context's own setting does not reach.
            launched = await playwright.chromium.launch(
                downloads_path=tmp_path / "downloads",
                executable_path=program("chromium"),
                args=[names, "--ignore-certificate-errors"],
            )
        else:
            launched = await playwright.firefox.launch(
                channel="moz-firefox",
                downloads_path=tmp_path / "downloads",
                executable_path=program("firefox-esr"),
                firefox_user_prefs={
                    "network.dns.localDomains": PUBLIC_HOST,
                    "alerts.useSystemBackend": False,
                    "dom.events.testing.asyncClipboard": True,
                },
            )
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser):
    """The test fails if any tab has an error, breaks the policy, or loads from elsewhere."""
    context = await browser.new_context(viewport=DESK, ignore_https_errors=True)
    errors, logged, requested = [], [], []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda line: logged.append(line.text))
    context.on("request", lambda request: requested.append(request.url))
    await context.add_init_script(
        "addEventListener('securitypolicyviolation',"
        " (event) => console.error('Policy', event.violatedDirective, event.blockedURI))"
    )
    yield await context.new_page()
    # Firefox reports a socket that fails as it does an error of a script.
    errors = [error for error in errors if "/events?list" not in error.message]
    violations = [line for line in logged if "Policy" in line]
    if os.environ.get("SCREENSHOTS"):  # For each one in Firefox, Playwright adds a style sheet.
        errors = [error for error in errors if "style-src-elem" not in error.message]
        violations = [line for line in violations if "style-src-elem" not in line]
    assert not errors and not violations
    assert not [url for url in requested if "127.0.0.1" not in url and PUBLIC_HOST not in url]


def composer(page):
    return page.get_by_label("Message", exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def listed(page, title):
    return page.locator("#rooms li", has=page.locator(".title", has_text=title))


async def say(page, text):
    await composer(page).fill(text)
    await button(page, "Send").click()


async def shows(page, text):
    await expect(page.locator("#messages").get_by_text(text).last).to_be_visible()


async def attach(page, name, data=b"data"):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    await page.locator("#picker").set_input_files(file)


async def is_installed(page):
    """Wait until the page could be opened without cauce."""
    await until(lambda: page.evaluate("caches.match('static/app.js').then(Boolean)"))
    await until(lambda: page.evaluate("Boolean(navigator.serviceWorker.controller)"))
