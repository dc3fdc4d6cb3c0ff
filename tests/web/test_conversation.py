"""The page in real Chromium, served by a real `cauce web`."""

import re
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.agents import agent_entry
from tests.support.command import cauce, service, write_config
from tests.support.samples import secrets
from tests.support.script import Call, Hold
from tests.support.tools import Gate
from tests.support.waiting import free_port, program, until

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
        page = await context.new_page()
        problems, logged, requested = [], [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: logged.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        yield page
        await browser.close()
    assert not problems
    assert not [line for line in logged if "Policy" in line]
    assert not [url for url in requested if "127.0.0.1" not in url]


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def test_only_reply_goes_on_with_a_firing(serve, page, model, tmp_path):
    model.will("The build is green.").will("Hello.").will("Since Monday.")
    async with serve() as process:
        to = ["--channel", "web", "--room", "builds"]
        assert (await cauce(tmp_path, "send", *to, "--ask", "Look")).status == 0
        await page.goto(f"{link(process)}#builds")
        await expect(page.get_by_text("The build is green.")).to_be_visible()
        await expect(page.locator("#rooms a")).to_have_text("builds")
        await say(page, "hello")
        await expect(page.get_by_text("Hello.")).to_be_visible()
        await page.get_by_role("button", name="Reply").click()
        await say(page, "since when?")
        await expect(page.get_by_text("Since Monday.")).to_be_visible()
        await expect(page.locator("#replying")).to_be_hidden()
    assert "green" not in model.seen[1].history and "green" in model.seen[2].history


async def test_a_turn_with_a_file_an_approval_code_and_cost(serve, page, model, work):
    hostile = (
        '<img src=x onerror="alert(1)"> [a](javascript:alert(1)) ![b](https://example.invalid/b)'
    )
    model.will("I will write it.", Call("write_file", {"path": "a.py", "content": "x = 1"}))
    model.will(Call("send_file", {"path": "a.py"}), Call("read_file", {"path": "missing.py"}))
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
        await expect(page.locator("summary:has(.trouble)")).to_have_text(
            "❌ failed 🔧 read_file missing.py"
        )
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


async def test_a_double_click_allows_one_prompt(serve, page, model, work):
    model.will(*(Call("bash", {"command": f"touch {name}"}) for name in "ab")).will("Done.")
    await page.clock.install()
    async with serve() as process:
        await page.goto(link(process))
        await say(page, "go")
        await expect(allow := page.get_by_role("button", name="Allow once")).to_be_visible()
        await page.clock.pause_at(time.time() + 5)
        await allow.dispatch_event("click")
        await expect(page.locator(".prompt")).to_contain_text("touch b")
        await expect(allow).to_be_disabled()
        await page.clock.resume()
        await expect(allow).to_be_enabled()
        await allow.dispatch_event("click", {"detail": 2})
        await page.get_by_role("button", name="Deny").click()
        await expect(page.get_by_text("Done.")).to_be_visible()
    assert [path.name for path in work.iterdir()] == ["a"]


async def test_offline_the_last_choice_stands(serve, page, model, work):
    model.will(Call("bash", {"command": "touch a"})).will("Done.")

    async def only_allow_gets_through(route):
        """Each choice fails once. From then on Deny is held up until Allow has had its chance."""
        tries.append(key := route.request.post_data_json["key"])
        if "no" not in tries or (key == "no" and tries.count("no") < 3):
            return await route.abort()
        return await route.continue_()

    tries = []
    async with serve() as process:
        await page.goto(link(process))
        await page.route("**/presses", only_allow_gets_through)
        await say(page, "go")
        await page.get_by_role("button", name="Allow once").click()
        await page.get_by_role("button", name="Deny").click()
        await expect(page.get_by_text("Done.")).to_be_visible()
    assert not (work / "a").exists()


async def test_a_yes_typed_before_the_prompt_does_not_answer_it(serve, page, model, work):
    model.will(hold := Hold(), Call("bash", {"command": "touch a"})).will("Done.")
    async with serve() as process:
        await page.goto(link(process))
        await say(page, "go")
        await hold.reached.wait()
        await page.route("**/messages", lambda route: route.abort())
        await say(page, "yes")
        hold.go.set()
        await expect(page.locator(".prompt")).to_be_visible()
        await page.unroute("**/messages")
        await expect(page.get_by_text("decided nothing")).to_be_visible()
        assert not (work / "a").exists()
        await say(page, "yes")
        await expect(page.get_by_text("Done.")).to_be_visible()


async def test_another_folders_conversations_are_left_for_that_folder(api_env, model, tmp_path):
    env = api_env | {"XDG_STATE_HOME": str(tmp_path / "state")}
    model.will(hold := Hold())
    model.otherwise = lambda seen: ["Here."]

    @asynccontextmanager
    async def web_in(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        async with service(folder, "web", "--port", "0", "--model", "openai/m", env=env) as process:
            url, _, token = link(process).partition("/?token=")
            headers = {"Authorization": f"Bearer {token}"}
            async with aiohttp.ClientSession(url, headers=headers) as http:
                await http.post(f"/api/rooms/{name}/messages", json={"id": "1", "text": name})
                yield process, (await (await http.get("/api/rooms")).json())["rooms"]

    async with web_in("apples") as (process, _):
        await hold.reached.wait()
        process.kill()
    async with web_in("pears") as (process, rooms):
        await until(lambda: "turn ended" in process.log())
    assert rooms == [["pears", "pears"]] and len(model.seen) == 2
    async with web_in("apples") as (process, rooms):
        await until(lambda: "turn ended: stop" in process.log())
    assert rooms == [["apples", "apples"]] and "apples" in model.seen[2].history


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


async def test_a_run_of_steps_folds_and_the_chosen_agent_is_named(
    page, model, api_env, work, tmp_path
):
    agents = [agent_entry("openai/m", name, allowed_tools="bash") for name in ("shop", "blog")]
    channel = {"type": "web", "port": free_port(), "agents": ["shop", "blog"], "on_busy": "steer"}
    write_config(tmp_path, agents=agents, channels=[channel])
    gate = Gate(tmp_path)
    for command in ("echo 1", "false", "echo 3", gate.command, "echo 5"):
        model.will(Call("bash", {"command": command}))
    model.will("Done.")
    async with service(tmp_path, env=api_env) as process:
        await page.goto(link(process))
        await expect(page.locator("#agent")).to_have_text("shop")
        await say(page, "/agent blog")
        await expect(page.locator("#agent")).to_have_text("blog")
        await say(page, "go")
        await gate.reached()
        await say(page, "use Decimal")
        await expect(page.get_by_text("This joins the running turn")).to_be_visible()
        gate.open()
        await expect(page.locator("p", has_text="Taken in")).to_have_text(
            "↪ Taken in: “use Decimal”"
        )
        await expect(page.get_by_text("Done.")).to_be_visible()
        await expect(lines := page.locator("summary:visible")).to_have_count(3)
        await expect(lines).to_contain_text(["false", "touch begun", "echo 5"])
        await page.get_by_role("button", name="4 steps").click()
        await expect(lines).to_have_count(5)
