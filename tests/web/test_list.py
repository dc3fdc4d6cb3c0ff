"""The list, the header and the tab's title say what needs the person."""

import time

from playwright.async_api import expect

from tests.support.agents import agent_entry
from tests.support.races import racer
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import until
from tests.support.web import TOOLS, button, is_installed, listed, say, shows

TOUCH = Call("bash", {"command": "touch a"})


async def test_each_mark_shows_in_the_list_and_the_title(web, page, model):
    model.will(hold := Hold(), TOUCH).will("Done.").will(Fail(401, "bad key")).will("Mended.")
    await web.open(page, "here")
    row = listed(page, "Elsewhere")

    async def is_marked(words):
        await expect(row.locator(".mark")).to_have_text(words.split(maxsplit=1)[1])
        await expect(page).to_have_title(f"{words} · New conversation · cauce")

    await web.post("there", "Elsewhere")
    await is_marked("⏳ Working")
    hold.go.set()
    await is_marked("✋ Waiting for you")
    await web.post("there", "yes")
    await is_marked("● Unread")
    await web.post("there", "Again")
    await is_marked("⚠ Failed")
    await web.kill()
    await web.start()
    await page.reload()
    await is_marked("⚠ Failed")
    await page.get_by_role("link", name="Status 1 problem").click()
    problems = page.locator("#status > :first-child")
    await expect(problems).to_contain_text("key was refused")
    await expect(problems).to_contain_text("What to do: Check the API key")
    await problems.get_by_role("link", name="Elsewhere").click()
    await say(page, "/retry")
    await shows(page, "Mended.")
    await expect(row.locator(".mark")).to_have_count(0)
    await expect(page).to_have_title("Elsewhere · cauce")
    await expect(row.locator("time")).to_contain_text(":")
    await expect(page.locator("#rooms .period")).to_have_text("Today")


async def test_a_prompt_and_long_work_notify_unless_they_are_watched(web, page, model):
    model.will(TOUCH).will("Quick.").will(TOUCH).will(hold := Hold(), "Slow.")
    await page.context.grant_permissions(["notifications"])
    await page.add_init_script("""
        const worker = window.ServiceWorkerRegistration?.prototype ?? {};
        const real = worker.showNotification;
        window.notified = [];
        worker.showNotification = async function (title, options) {
            await real.call(this, title, options);
            notified.push(`${title}: ${options.body}`);
        };""")
    await web.open(page, "here")
    await is_installed(page)
    await say(page, "Watched")
    await button(page, "Allow once").click()
    await shows(page, "Quick.")
    await web.post("there", "Unwatched")
    await until(lambda: page.evaluate("notified.length"))
    await web.post("there", "yes")
    await expect(listed(page, "Unwatched")).to_contain_text("Working")
    await page.clock.set_fixed_time(time.time() + 60)
    hold.go.set()
    await until(lambda: page.evaluate("notified.length > 1"))
    assert await page.evaluate("notified") == ["Waiting for you: Unwatched", "Finished: Unwatched"]
    standing = """navigator.serviceWorker.ready.then((worker) => worker.getNotifications())
        .then((all) => all.some((each) => each.title === "Waiting for you"))"""
    await until(lambda: page.evaluate(f"{standing}.then((stands) => !stands)"))
    await expect(page.locator("#announcer")).to_have_text("Finished: Unwatched")


async def test_the_list_and_sessions_agree(web, page, model):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    await web.open(page, "here")
    await web.talk("there", "Apples")
    await say(page, "Pears")
    await shows(page, "Answer 2.")
    await say(page, "/new Plums")
    await shows(page, "Answer 3.")
    await say(page, "/sessions")
    titles = ["Plums", "Pears", "Apples"]
    await expect(page.locator("#messages li")).to_contain_text(titles)
    await expect(page.locator("#rooms .title")).to_have_text(titles)
    await listed(page, "Pears").get_by_role("link").click()
    await button(page, "Go on with it").click()
    await expect(page.locator("#rooms .title")).to_have_text(["Pears", "Plums", "Apples"])
    await say(page, "More")
    await shows(page, "Answer 4.")
    assert "Pears" in model.seen[3].history and "Plums" not in model.seen[3].history


async def test_search_rename_and_delete(web, page, model):
    model.will("Es un ÁRBOL, 100% sure.").will("Nothing here.").will(Hold())
    await web.open(page, "a")
    await web.talk("a", "First")
    await web.talk("b", "Second")
    await (search := page.get_by_label("Search")).fill("árbol, 100%")
    await expect(page.locator("#rooms .excerpt")).to_contain_text("ÁRBOL")
    await expect(page.locator("#rooms .title")).to_have_text(["First"])
    await search.fill("_")
    await expect(page.locator("#rooms")).to_have_text("Nothing was found.")
    await search.fill("")

    await button(page, "Rename or delete “First”").click()
    await page.keyboard.type("<i>Trees</i>")
    await page.keyboard.press("Enter")
    await expect(page.locator("#title")).to_have_text("<i>Trees</i>")
    await expect(button(page, "Rename or delete “<i>Trees</i>”")).to_be_focused()

    async def delete(title):
        await button(page, f"Rename or delete “{title}”").click()
        await button(page, "Delete…").click()
        await button(page, "Delete").click()

    await web.post("b", "Work on")
    await expect(listed(page, "Second")).to_contain_text("Working")
    await delete("Second")
    await expect(page.locator("#problem")).to_contain_text("Stop it first")
    await delete("<i>Trees</i>")
    await expect(page.get_by_text("What shall we work on?")).to_be_visible()
    await expect(page.locator("#rooms .title")).to_have_text(["Second"])


async def test_a_new_conversation_goes_to_the_chosen_agent(web, page, shop, scripts):
    web.configure([agent_entry("openai/plain", "plain", **TOOLS), racer("boxed")])
    await web.open(page)
    facts = page.locator("#facts li")
    await expect(facts).to_contain_text(["plain", "work", "main", "default mode", "no sandbox"])
    await page.get_by_label("Message", exact=True).fill("Hello")
    await page.get_by_role("combobox").select_option("boxed")
    await expect(facts).to_contain_text(["boxed", "work", "default mode", "sandboxed"])
    await button(page, "Send").click()
    await shows(page, "Done, says boxed.")
    await expect(facts).to_contain_text(["boxed", "work", "cauce/boxed-", "default", "sandboxed"])
