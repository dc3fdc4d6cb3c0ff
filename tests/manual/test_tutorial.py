"""The tutorial, read from its page and played to the merge: on Telegram, and with no account.

With SCREENSHOTS set to a folder, the README's picture is saved there as `day.png`.
"""

import base64
import io
import os
import re
import runpy
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import expect
from ruamel.yaml import YAML

from tests.manual.pages import PAGES, ROOT, TUTORIAL, shows
from tests.support.claude import CLAUDE
from tests.support.model_server import KEY
from tests.support.platforms.telegram import PEOPLE, TOKEN, Telegram
from tests.support.script import Call, Hold
from tests.support.waiting import free_port, until
from tests.support.web import button, only_in_chromium, say

ASK, STEER = re.findall(r"(?m)^> \*\*You:\*\* (.*)", TUTORIAL.text.partition("\n## ")[2])
WORKING, STEERED, RECEIPT, MERGED = (TUTORIAL.block(step, "text").text for step in "5678")
SCRIPT = runpy.run_path(str(ROOT / "examples/no-account/scripted_model.py"))
SCREEN = {"width": 375, "height": 640}


async def check_that_the_bug_is_gone(terminal):
    [(line, shown)] = TUTORIAL.block("8.", "console").commands
    assert (await terminal.run(line)).split() == shown.split()
    assert "Decimal" in (terminal.home / "shop/cart.py").read_text()


async def write_the_config(terminal, telegram):
    (enter_the_shop, _), (init, shown) = TUTORIAL.block("3.", "console").commands
    await terminal.run(enter_the_shop)
    program = await terminal.start(f"{init} --api-url {telegram.url}")
    questions = [line for line in shown.splitlines() if line.endswith(":")]
    for question, typed in zip(questions, ["", "", KEY, TOKEN], strict=True):
        await program.answer(question, typed)
    await telegram.say((await until(lambda: re.search(r"chat: (\d{8})", program.output)))[1])
    await program.succeeds()
    await program.prints(shown)

    written = YAML(typ="safe").load(terminal.folder / "cauce.yaml")
    del written["channels"][0]["api_url"]
    config = TUTORIAL.block("3.", "yaml").text.replace("123456789", str(PEOPLE["me"]))
    assert written == YAML(typ="safe").load(config)


def will_fix_the_cart(model, pause):
    """As the example's script does, with Claude Code's tools."""
    test = Call("Write", {"file_path": "test_floor.py", "content": SCRIPT["TEST"]})
    model.will(Call("Read", {"file_path": "cart.py"}))
    model.will("A discount can be more than the prices. I will add a test first. ", pause, test)
    model.will(Call("Write", {"file_path": "cart.py", "content": SCRIPT["FIX_WITH_DECIMAL"]}))
    model.will("The total now stops at zero, and is a `Decimal`.")


async def test_on_a_phone_it_takes_what_the_readme_says(model, claude_env, terminal):
    async def sees(shown):
        async def is_there():
            return shows(shown, "\n".join(await telegram.reads()))

        try:
            await until(is_there)
        except TimeoutError:
            pytest.fail(f"{shown} is not in {await telegram.reads()}")

    terminal.env |= {
        "ANTHROPIC_BASE_URL": model.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "PATH": f"{terminal.env['PATH']}:{Path(CLAUDE).parent}",
    }
    async with Telegram().running() as telegram:
        await write_the_config(terminal, telegram)
        doctor, (serve, ready) = TUTORIAL.block("4.", "console").commands
        await terminal.run(*doctor)
        await (service := await terminal.start(serve)).prints(ready)
        telegram.notified.clear()

        will_fix_the_cart(model, pause := Hold())
        await telegram.say(ASK)
        await sees(WORKING)
        await telegram.say(STEER)
        await until(lambda: not telegram.updates)
        pause.go.set()
        await sees(STEERED + "…" + RECEIPT)
        assert STEER in model.seen[-1].history
        receipt = telegram.messages[await telegram.last_id()]
        await telegram.press(next(key for key in receipt.buttons if "merge" in key))
        await sees(MERGED)
        await service.stop()

    await check_that_the_bug_is_gone(terminal)
    assert not telegram.violations
    assert await terminal.run("cauce history approvals") == ""
    measured = f"no approval and {len(telegram.notified)} notifications"
    assert shows(measured, PAGES["README.md"].text), telegram.notified


async def start_the_script(terminal):
    """On a port of its own, since the tutorial's may be taken."""
    port = str(free_port())
    config = terminal.folder / "examples/no-account/cauce.yaml"
    config.write_text(config.read_text().replace("8764", port))
    (script, listens), _ = TUTORIAL.block("With no account", "console").commands
    model = await terminal.start(script.replace(" &", f" {port} &"))
    await model.prints(listens.replace("8764", port))
    return model


async def test_the_doctor_accepts_the_script_and_a_second_one_says_why_it_ends(terminal):
    model = await start_the_script(terminal)
    config = "--config examples/no-account/cauce.yaml"
    await terminal.run(f"cauce doctor {config}", f"ok   agent shop … Run `cauce serve {config}`.")
    second = await terminal.start(model.line)
    await second.prints("If this script is running already, go on.")
    assert "Traceback" not in second.output


def test_the_script_takes_up_a_wish_that_comes_too_late_to_steer():
    messages = [{"role": "user", "content": ASK}, *[{"role": "assistant"}] * 4]
    messages.append({"role": "user", "content": STEER})
    [write] = SCRIPT["answer"](messages)
    assert "import Decimal" in str(write)
    messages += [{"role": "assistant", **write}, {"role": "tool"}]
    [closing] = SCRIPT["answer"](messages)
    assert "is a `Decimal`" in closing["content"]
    messages += [{"role": "assistant", **closing}, {"role": "user", "content": STEER}]
    [end] = SCRIPT["answer"](messages)
    assert "My script ends here" in end["content"]


@only_in_chromium
async def test_with_no_account_it_goes_to_the_merge_in_a_browser(terminal, browser, page):
    async def sees(shown, caption):
        async def is_there():
            return shows(shown, await page.locator("#messages").inner_text())

        try:
            await until(is_there)
        except TimeoutError:
            pytest.fail(f"{shown} is not in {await page.locator('#messages').inner_text()}")
        if caption and folder:
            await expect(page.locator("button:disabled")).to_have_count(0)
            screens[caption] = await page.screenshot(caret="initial")

    folder, screens = os.environ.get("SCREENSHOTS"), {}
    await start_the_script(terminal)
    port = str(free_port())
    _, (web, link) = TUTORIAL.block("With no account", "console").commands
    service = await terminal.start(f"{web} --port {port}")
    await service.prints(link.replace("8765", port))

    await page.set_viewport_size(SCREEN)
    await page.goto((await until(lambda: re.search(r"Open (\S+)\s", service.output)))[1])
    await say(page, ASK)
    await sees(WORKING, None)
    await say(page, STEER)
    await sees(STEER, "Ask, and steer")
    await sees(STEERED + "…" + RECEIPT, "Read the receipt")
    await button(page, "Merge").click()
    await sees(MERGED, "Merge")
    await expect(page.locator(".prompt")).to_have_count(0)
    await check_that_the_bug_is_gone(terminal)
    if folder:
        await save_side_by_side(browser, screens, Path(folder, "day.png"))


async def save_side_by_side(browser, screens, path):
    figures = "".join(
        f"<div><p>{number}. {caption}</p>"
        f"<img src='data:image/png;base64,{base64.b64encode(png).decode()}'></div>"
        for number, (caption, png) in enumerate(screens.items(), 1)
    )
    style = """main {display: inline-flex; gap: 10px; padding: 10px; background: #e8edec}
        p {margin: 0 0 8px; font: bold 18px sans-serif; text-align: center}
        img {display: block; border-radius: 12px}"""
    sheet = await browser.new_page()
    await sheet.set_content(f"<style>{style}</style><main>{figures}</main>")
    picture = Image.open(io.BytesIO(await sheet.locator("main").screenshot()))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
