"""The change beside the conversation: its lines, comments on them, and merge, undo and pick."""

import pytest
from playwright.async_api import expect

from tests.support.command import cauce
from tests.support.desk import commit
from tests.support.races import FIX, racer
from tests.support.script import Call
from tests.support.waiting import until
from tests.support.web import PHONE, button, say, shows


@pytest.fixture
def shop_page(web, shop):
    web.configure([racer("main"), racer("other")])
    return web


async def test_a_comment_reaches_the_agent_with_its_place_and_merge_lands(
    shop_page, page, shop, scripts
):
    commit(shop, "seq 1 30 >'a b.py'")
    scripts.will("main", f"{FIX}; sed -i 's/^20$/import os/' 'a b.py'", ["Changed."])
    scripts.will("main", "sed -i 's/import os/import re/' 'a b.py'")
    await shop_page.open(page)
    await say(page, "Fix the cart")
    await page.locator(".receipt li", has_text="a b.py").click()
    await expect(page.locator("#review-notes")).to_have_text("2 files, +2 −2")
    await expect(page.locator("#files .added .keyword")).to_have_text("import")
    await expect(page.locator(".receipt")).to_be_visible()
    await button(page, "Comment on line 19").focus()
    for key in ("ArrowDown", "Enter"):
        await page.keyboard.press(key)
    await page.keyboard.type("Why did it go?")
    await button(page, "Comment on line 20").click()
    await page.keyboard.type("Use re")
    await page.reload()
    await button(page, "Changes").click()
    await expect(page.get_by_label("Comment on a b.py, line 20")).to_have_value("Use re")
    await button(page, "Send 2 comments").click()
    await expect(page.locator(".comment-form")).to_have_count(0)
    await expect(button(page, "Refresh")).to_be_visible()
    await expect(page.locator("#review-actions button")).to_have_count(0)
    await expect(page.locator("#files .added").first).to_contain_text("import os")
    await button(page, "Refresh").click()
    await expect(page.locator("#files .added").first).to_contain_text("import re")
    await expect(page.locator("#findings")).to_contain_text("Check passed")
    told = scripts.seen_by("main")[2].history
    assert "a b.py, line 20:\\n> import os\\n\\nUse re" in told
    assert "a b.py, removed line 20:\\n> 20\\n\\nWhy did it go?" in told

    await expect(page.locator(".receipt")).to_have_count(2)
    await button(page.locator("#review"), "Undo").click()
    await button(page, "Refresh").click()
    await expect(page.locator("#files .added").first).to_contain_text("import os")
    await button(page.locator("#review"), "Merge").click()
    await expect(page.locator("#review-notes")).to_have_text("Nothing has changed.")
    assert "import os" in (shop / "a b.py").read_text()


async def test_each_receipt_opens_the_work_of_its_own_conversation(shop_page, page, scripts):
    for name in ("earlier", "own", "fired"):
        scripts.will("main", f"echo {name} >{name}", ["Written."])
    await shop_page.open(page, "builds")
    await shop_page.talk("builds", "First")
    await shop_page.talk("builds", "/new Second")
    await cauce(shop_page.folder, "send", "--channel", "web", "--room", "builds", "--ask", "Third")
    await expect(receipts := page.locator(".receipt")).to_have_count(3)
    lines, actions = page.locator("#files .added code"), page.locator("#review-actions button")
    await button(receipts.first, "Review").click()
    await expect(lines).to_have_text("earlier")
    await expect(page.locator("#review-actions button, #files button")).to_have_count(0)

    await button(receipts.last, "Review").click()
    await expect(lines).to_have_text("fired")
    await button(page, "Comment on line 1").click()
    await page.keyboard.type("Why?")
    await button(page, "Send to the agent").click()
    await until(lambda: "Why?" in scripts.seen_by("main")[-1].history)
    assert "Third" in scripts.seen_by("main")[-1].history

    await expect(button(page, "Stop")).to_be_hidden()
    await page.keyboard.press("Escape")
    await button(page, "Changes").click()
    await expect(lines).to_have_text("own")
    await actions.get_by_text("Undo").click()
    await expect(page.locator(".receipt").last).to_contain_text("Took back 1 file: own")


async def test_no_change_is_disguised_and_any_line_takes_a_comment(shop_page, page, shop, scripts):
    commit(shop, r"printf 'a\r\n' >dos")
    reversed_word = "echo 'x = \u202eevil' >turned"
    emoji_at_the_cut = f"echo {'a' * 299}😀 >wide"
    scripts.will("main", f"echo a >dos; ln -s cart link; {reversed_word}; {emoji_at_the_cut}")
    await shop_page.open(page)
    await say(page, "Go")
    await button(page, "Review").click()
    facts = ["line endings change", "new file, symbolic link", "new file", "new file"]
    await expect(page.locator(".file-diff summary .quiet")).to_have_text(facts)
    await expect(page.locator("#files")).to_contain_text(r"x = \u202eevil")
    await button(page, "Comment on line 1").last.click()
    await page.keyboard.type("Shorter")
    await page.keyboard.press("Control+Enter")
    await until(lambda: "Shorter" in scripts.seen_by("main")[-1].history)


async def test_an_open_review_follows_an_outage_and_the_end_of_its_conversation(
    shop_page, page, scripts
):
    scripts.will("main", "echo one >cart", ["Written."], "echo two >cart")
    await shop_page.open(page, "a")
    await say(page, "First")
    await button(page, "Review").click()
    await expect(actions := page.locator("#review-actions button")).to_have_count(2)
    failed = []
    await page.route("**/diff?*", lambda route: failed.append(route) or route.abort())
    await say(page, "Second")
    await until(lambda: failed)
    await expect(actions).to_have_count(0)
    await page.unroute("**/diff?*")
    await expect(button(page, "Refresh")).to_be_visible()
    await expect(page.locator("#files .added code")).to_have_text("one")
    await say(page, "/new")
    await expect(page.locator("#files button")).to_have_count(0)


async def test_on_a_phone_the_review_leads_to_a_request_elsewhere(web, page, model):
    model.will("Hello.").will(Call("bash", {"command": "touch a"}))
    await page.set_viewport_size(PHONE)
    await web.open(page, "here")
    await say(page, "First")
    await button(page, "Changes").click()
    await web.post("there", "Second")
    await button(page, "Show it").click()
    await expect(button(page, "Allow once")).to_be_visible()


async def test_ten_thousand_lines_are_drawn_only_near_the_view(shop_page, page, scripts):
    scripts.will("main", "seq -f 'x = %g' 10000 >big.py; head -c 9000 /dev/zero | tr '\\0' y >wide")
    await shop_page.open(page)
    await say(page, "Write it")
    await button(page, "Review").click()
    await expect(page.locator("#files .number").first).to_have_text("1")
    await page.locator("#files").evaluate("(files) => { files.scrollTop = files.scrollHeight }")
    last = page.locator(".diff-line", has=button(page, "Comment on line 10000"))
    await expect(last.locator(".number")).to_have_text("10000")
    assert await page.locator(".diff-line").count() < 600
    await button(page, "… and 7,000 more characters").click()
    await expect(page.locator("#files code").last).to_have_text("y" * 9000)


async def test_on_a_phone_an_attempt_is_reviewed_and_picked(shop_page, page, shop, scripts):
    scripts.will("main", "echo wrong >cart")
    scripts.will("other", FIX)
    await page.set_viewport_size(PHONE)
    await shop_page.open(page)
    await say(page, "/race main,other Fix the cart")
    await expect(page.locator(".attempt.recommended")).to_contain_text("2 · other")
    await expect(page.locator("#title")).to_have_text("Fix the cart")
    await button(page, "Review 1").click()
    await expect(page.locator("#files .added")).to_contain_text("wrong")
    await expect(page.locator("#findings")).to_contain_text("check failed")
    await page.evaluate("history.back()")
    await expect(button(page, "Review 1")).to_be_focused()
    await button(page, "Review 2").click()
    await button(page.locator("#review"), "Pick 2").click()
    await shows(page, "Picked attempt 2")
    await button(page, "Merge").click()
    await shows(page, "Merged")
    assert (shop / "cart").read_text() == "fixed\n"
