"""Every screen of the page, at a desk and on a phone, in light and in dark.

With SCREENSHOTS set to a folder, each is saved there. `docs/web.png` is `review-desk-light`.
"""

import io
import os
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.support.agents import agent_entry
from tests.support.background import in_background
from tests.support.desk import commit
from tests.support.plans import will_present
from tests.support.races import RACER, racer
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import program
from tests.support.web import DESK, PHONE, TOOLS, attach, button, composer, listed, say, shows

TOOLS_FOLDER = Path(__file__).parents[2] / ".tools"
BROKEN = '''"""The price of a cart."""

from decimal import Decimal


def subtotal(items):
    return sum(item.price * item.count for item in items)


def total(items, discount=Decimal("0")):
    return subtotal(items) - discount
'''
MENDED = """    # A voucher may be worth more than the cart.
    return max(subtotal(items) - discount, Decimal("0"))"""
TEST = """from decimal import Decimal

from prices import total

assert total([], discount=Decimal("5")) == 0
"""
RICH = """# Release notes
## What changed
See https://example.org/notes, and `cart.py`.

| Part | Lines | Test |
|:--|--:|:-:|
| cart | 120 | `a|b` |

- [x] Write it
- [ ] Ship it

```python
def total(items):  # All of them
    return sum(items) + 1.5, "euros"
```"""


@pytest.fixture
def look_at(page, browser):
    """Fails if axe-core finds anything serious, or if the screen is wider than the device."""
    program("npm")
    axe = next(TOOLS_FOLDER.glob("axe-core-*/node_modules/axe-core/axe.min.js")).read_text()
    find = """async () => (await axe.run()).violations
        .filter((each) => ["serious", "critical"].includes(each.impact))
        .map((each) => [each.id, each.nodes.map((node) => node.html + node.failureSummary)])"""
    too_wide = """[...document.querySelectorAll("html, #scroll, #status, #files, #rooms")]
        .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.id)"""

    async def look_at(name, sizes=("phone", "desk")):
        await page.evaluate(f"() => {{ if (!window.axe) {{ {axe} }} }}")
        await expect(page.locator("button:disabled")).to_have_count(0)
        for size in sizes:
            await page.set_viewport_size({"desk": DESK, "phone": PHONE}[size])
            for scheme in ("dark", "light"):
                await page.evaluate(f"document.documentElement.style.colorScheme = '{scheme}'")
                if folder := os.environ.get("SCREENSHOTS"):
                    path = Path(folder, browser.browser_type.name, f"{name}-{size}-{scheme}.png")
                    await page.screenshot(path=path, caret="initial")
                assert await page.evaluate(find) == [], (name, size, scheme)
                assert await page.evaluate(too_wide) == [], (name, size)

    return look_at


def checklist(*statuses):
    steps = ["Find where the total is computed", "Keep it at zero or above", "Add a test"]
    todos = [
        {"content": text, "activeForm": text, "status": status}
        for text, status in zip(steps, statuses, strict=True)
    ]
    return Call("TodoWrite", {"todos": todos})


async def test_from_the_request_to_the_review(web, page, look_at, model, bwrap, repository):
    (repository / "prices.py").write_text(BROKEN)
    (repository / "Makefile").write_text("test:\n\tPYTHONPATH=. python3 tests/*.py\n")
    commit(repository, "echo __pycache__ >.gitignore")
    shop = repository.rename(repository.with_name("shop"))
    repository.mkdir()
    settings = RACER | {"check": "make test", "worktree": {"repo": str(shop)}}
    web.configure([agent_entry("claude-code", "shop", **settings), racer("blog", **settings)])
    await web.open(page)
    await look_at("welcome")

    edit = {"file_path": "prices.py", "old_string": BROKEN.splitlines()[-1], "new_string": MENDED}
    model.will(checklist("in_progress", "pending", "pending"))
    model.will(Call("Read", {"file_path": "prices.py"}))
    model.will(checklist("completed", "in_progress", "pending"))
    model.will(
        "A discount above the subtotal makes `total()` **negative**. ",
        hold := Hold(),
        Call("Edit", edit),
    )
    model.will(Call("Write", {"file_path": "tests/test_prices.py", "content": TEST}))
    model.will(checklist("completed", "completed", "completed")).will("It now stops at zero.")
    await say(page, "Some carts show a negative total. Fix it.")
    await expect(page.locator(".checklist strong")).to_have_text("1 of 3 done")
    await expect(page.get_by_role("img", name="current")).to_have_count(1)
    await look_at("working")
    hold.go.set()
    await expect(page.locator(".receipt")).to_contain_text("Check passed")
    await look_at("receipt")

    await button(page, "Review").click()
    await expect(page.locator("#files .keyword").first).to_be_visible()
    await button(page, "Comment on line 12").click()
    await page.keyboard.type("Log it when a voucher is cut short.")
    await look_at("review")


async def test_prompts_and_answers(web, page, look_at, model):
    web.configure([agent_entry("claude-code", **TOOLS)])
    await web.open(page)
    model.will(RICH)
    picture = io.BytesIO()
    Image.radial_gradient("L").save(picture, "PNG")
    await attach(page, "shot.png", picture.getvalue())
    await say(page, "Write the release notes")
    await expect(page.locator("#messages .keyword").first).to_be_visible()
    await look_at("answer")
    await button(page, "Enlarge shot.png").click()
    await expect(page.locator("#picture img")).to_be_visible()
    await look_at("picture")
    await page.keyboard.press("Escape")

    options = [{"label": each, "description": f"All in {each}"} for each in ("Red", "Blue", "Grey")]
    question = {"question": "Which?", "header": "Hue", "options": options, "multiSelect": True}
    model.will(Call("AskUserQuestion", {"questions": [question]}))
    model.will(Call("Bash", {"command": "rm -r build && make release"})).will("Understood.")
    await say(page, "Make the release")
    await page.get_by_label("Red").check()
    await page.get_by_label("Grey").check()
    await look_at("question")
    await button(page, "Send these").click()
    await button(page, "Deny with a reason…").click()
    assert "Red, Grey" in model.seen[-1].history
    await look_at("approval")
    await button(page, "Deny").click()
    await shows(page, "Understood.")

    await say(page, "/mode plan")
    will_present(model, "claude-code", "## Two steps\n\n1. Clamp `total()`.\n2. Add a test.")
    await say(page, "Plan the fix")
    await expect(page.locator(".prompt.plan")).to_be_visible()
    await look_at("plan")


async def test_a_race(web, page, look_at, shop, scripts):
    web.configure([racer("main"), racer("other")])
    scripts.will("main", "echo fixed >cart")
    scripts.will("other", [hold := Hold()])
    await web.open(page)
    await say(page, "/race main,other Fix the cart")
    await expect(page.locator(".attempt").first).to_contain_text("check passed")
    await look_at("racing")
    hold.go.set()
    await expect(button(page, "Pick 1")).to_be_visible()
    await look_at("race")
    await button(page, "Review 1").click()
    await expect(page.locator("#files .added")).to_contain_text("fixed")
    await look_at("attempt")


async def test_the_list_status_and_what_goes_wrong(web, page, look_at, model):
    agent = agent_entry("openai/m", allowed_tools="bash", ask_tools="write_file", background=True)
    lost = agent_entry("openai/m", "lost", working_dir="nowhere")
    to = {"channel": "web", "room": "reports"}
    morning = {"name": "morning", "cron": "0 8 * * 1-5", "prompt": "Sum up the commits.", "to": to}
    web.configure([agent, lost], triggers=[morning])
    await web.open(page)
    model.will("Here they are.").will(in_background("openai/m", "sleep 600")).will("It runs.")
    await web.talk("a", "Write release notes for 2.4")
    await web.talk("a", "/new Why is the nightly build slow?")
    model.will(Fail(401, "invalid x-api-key"))
    await web.talk("b", "Upgrade the linter")
    model.will(Call("write_file", {"path": "a", "content": "b"}))
    await web.talk("c", "Rename the orders table")
    model.will(Hold())
    await web.post("d", "Some carts show a negative total. Fix it.")
    await expect(listed(page, "Some carts")).to_contain_text("Working")
    await page.get_by_role("link", name="Status").click()
    await expect(page.locator(".problems li")).to_have_count(2)
    await expect(page.locator("#status")).to_contain_text("sleep 600")
    await look_at("status")
    await page.set_viewport_size(PHONE)
    await button(page, "Conversations").click()
    await look_at("drawer", ["phone"])
    await page.keyboard.press("Escape")
    await page.set_viewport_size(DESK)
    await button(page, "Rename or delete “Upgrade the linter”").click()
    await look_at("rename")
    await button(page, "Delete…").click()
    await look_at("delete")
    await button(page, "Cancel").click()

    await listed(page, "Upgrade").get_by_role("link").click()
    await page.route("**/messages", lambda route: route.fulfill(status=413, body="<html>"))
    await say(page, "Try again")
    await expect(button(page, "Retry")).to_be_visible()
    await page.unroute("**/messages")
    await web.kill()
    await attach(page, "build.log")
    await say(page, "Here is the log")
    await composer(page).fill("And one more thing")
    await expect(page.locator("#pending")).to_contain_text("Waiting for cauce")
    await look_at("away")
    (web.folder / "state/keys/web-token").unlink()
    await web.start()
    await expect(page.get_by_label("Token", exact=True)).to_be_visible()
    await look_at("sign-in")
