"""The page in real Chromium, served by a real `cauce web`."""

import re

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.samples import secrets
from tests.support.script import Call, Hold
from tests.support.waiting import free_port, program

TOKEN, _ = secrets()["GitHub"]
expect.set_options(timeout=30_000)


@pytest.fixture
def serve(api_env, tmp_path, work):
    tools = {"allowed_tools": ["read_file", "send_file"], "ask_tools": ["write_file", "bash"]}
    write_config(
        tmp_path, agents=[agent_entry("openai/m", price={"input": 1000, "output": 1000}, **tools)]
    )
    port = free_port()
    return lambda: service(tmp_path, "web", "--port", str(port), env=api_env)


def link(process):
    return re.search(r"Open (\S+)", process.log())[1]


@pytest.fixture
async def page():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"))
        context = await browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        page, problems = await context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: problems.extend([line.text] * ("Policy" in line.text)))
        page.on("request", lambda r: problems.extend([r.url] * ("127.0.0.1" not in r.url)))
        yield page
        await browser.close()
    assert not problems


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def test_a_turn_with_a_file_an_approval_code_and_cost(serve, page, model, work):
    hostile = (
        '<img src=x onerror="alert(1)"> [a](javascript:alert(1)) ![b](https://example.invalid/b)'
    )
    model.will("I will write it.", Call("write_file", {"path": "a.py", "content": "x = 1"}))
    model.will(Call("send_file", {"path": "a.py"}))
    model.will(f"{hostile} {TOKEN}\n\n```python\ndef f():\n    return 1\n```")
    async with serve() as process:
        await page.goto(link(process))
        upload = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"notes"}
        await page.locator("#picker").set_input_files(upload)
        await say(page, "Write <b>it</b>")
        await expect(page.locator(".prompt .added")).to_have_text("+x = 1")
        await page.get_by_role("button", name="Allow once").press("Enter")
        await expect(page.locator(".usage")).to_have_text("33 tokens in, 21 out, $0.0540")
        await expect(page.locator("#rooms a")).to_have_text("Write <b>it</b>")
        await expect(page.get_by_text('<img src=x onerror="alert(1)">')).to_contain_text(
            "[redacted]"
        )
        assert not await page.locator("#messages :is(img, script, b, [href^=javascript])").count()
        await expect(page.get_by_text("Wrote 5 bytes")).to_be_hidden()
        await page.locator("summary").first.click()
        await expect(page.get_by_text("Wrote 5 bytes")).to_be_visible()
        await expect(page.locator(".keyword").first).to_have_text("def")
        await page.get_by_role("button", name="Copy").last.click()
        assert await page.evaluate("navigator.clipboard.readText()") == "def f():\n    return 1"
        async with page.expect_download() as download:
            await page.get_by_role("button", name="↓ a.py").click()
        assert (await (await download.value).path()).read_text() == "x = 1"
        await page.get_by_role("link", name="Status").click()
        await expect(page.locator("#status")).to_contain_text("$0.05 today")
        assert "token" not in page.url
    assert next(work.glob("attachments/*notes.txt")).read_text() == "notes"


async def test_on_a_phone_a_reload_and_a_restart_lose_nothing(serve, page, model):
    await page.set_viewport_size({"width": 375, "height": 700})
    model.will("One two ", first := Hold(), "three ", Hold())
    model.will(f"One two three four.\n\n```\n{'wide ' * 60}\n```").will("Endless ", Hold())
    async with serve() as process:
        await page.goto(link(process))
        await say(page, "count")
        await expect(page.locator(".agent")).to_have_text("One two")
        await page.reload()
        first.go.set()
        await expect(page.locator(".agent")).to_have_text("One two three")
        process.kill()
    await expect(page.get_by_role("alert")).to_have_text("Reconnecting…")
    await say(page, "sent while away")
    async with serve():
        await expect(page.get_by_text("Endless")).to_be_visible()
        await page.get_by_role("button", name="Stop").click()
        await expect(page.get_by_text("⏹ Stopped.")).to_be_visible()
        await expect(page.get_by_text("One two")).to_have_text("One two three four.")
        await expect(page.locator(".person")).to_have_text(["count", "sent while away"])
        assert await page.evaluate("document.documentElement.scrollWidth") == 375
        await page.get_by_role("button", name="Conversations").click()
        await page.get_by_role("button", name="New conversation").click()
        await expect(page.get_by_text("What shall we work on?")).to_be_visible()


async def test_every_request_needs_the_token_our_host_and_our_origin(serve):
    async with serve() as process, aiohttp.ClientSession() as http:
        url, _, token = link(process).partition("/?token=")

        async def status(path, data=None, **headers):
            method = "POST" if data else "GET"
            async with http.request(method, url + path, data=data, headers=headers) as response:
                assert "default-src 'none'" in response.headers["Content-Security-Policy"]
                return response.status

        key = {"Authorization": f"Bearer {token}"}
        cookie = (await http.get(link(process))).headers["Set-Cookie"].partition(";")[0]
        assert [await status(path) for path in ("/", "/?token=é", "/api/rooms")] == [401] * 3
        assert [await status(path, Cookie=cookie) for path in ("/", "/api/rooms")] == [200, 401]
        assert await status("/api/rooms", **key) == 200
        assert await status("/api/rooms", Host="other.example", **key) == 403
        for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
            assert await status("/api/rooms/a/messages", "{}", Origin=origin, **key) == 403
        assert await status("/api/rooms/a/messages", "{", Origin=url, **key) == 400
