"""A turn on the page: its steps, its text as it grows, and its prompts."""

import time
from contextlib import suppress

import pytest
from playwright.async_api import expect

from tests.support.agents import agent_entry
from tests.support.command import cauce
from tests.support.plans import will_present
from tests.support.samples import secrets
from tests.support.script import Call, Hold
from tests.support.tools import Gate
from tests.support.waiting import until
from tests.support.web import PHONE, attach, button, composer, listed, say, shows

TOKEN, _ = secrets()["GitHub"]
PARAGRAPHS = "".join(f"Paragraph {number}.\n\n" for number in range(80))


def touch(name):
    return Call("bash", {"command": f"touch {name}"})


def is_saved(folder, text):
    with suppress(FileNotFoundError):  # A browser renames the file once it is whole.
        return text in [each.read_text() for each in folder.iterdir()]


async def clipboard(page, browser):
    if browser.browser_type.name == "chromium":
        await page.context.grant_permissions(["clipboard-read"])
    return await page.evaluate("navigator.clipboard.readText()")


async def test_a_turn_with_a_file_an_approval_code_and_cost(web, page, model, work):
    hostile = (
        '<img src=x onerror="alert(1)"> [a](javascript:alert(1)) ![b](https://example.invalid/b)'
    )
    model.will("I will write it.", Call("write_file", {"path": "a.py", "content": "x = 1"}))
    model.will(Call("send_file", {"path": "a.py"}), Call("read_file", {"path": "missing.py"}))
    model.will(f"{hostile} {TOKEN}\n\n```python\ndef f():\n    return 1\n```")
    await web.open(page)
    await attach(page, "notes.txt", b"notes")
    await composer(page).fill("Write <b>it</b>")
    await page.keyboard.press("Enter")
    await expect(page.locator(".prompt .added")).to_have_text("+x = 1")
    await expect(button(page, "Allow once")).to_be_enabled()
    await button(page, "Allow once").press("Enter")
    await expect(page.locator(".usage")).to_have_text("33 tokens in, 21 out, $0.0540")
    await expect(composer(page)).to_be_focused()
    await expect(page.locator("#rooms .title")).to_have_text("Write <b>it</b>")
    await expect(page.get_by_text('<img src=x onerror="alert(1)">')).to_contain_text("[redacted]")
    assert not await page.locator("#messages :is(img, script, b, [href^=javascript])").count()
    await expect(page.get_by_text("Wrote 5 bytes")).to_be_hidden()
    await page.locator("summary").first.click()
    await expect(page.get_by_text("Wrote 5 bytes")).to_be_visible()
    failed = page.locator("summary:has(.trouble)")
    await expect(failed).to_have_text("❌ failed 🔧 read_file missing.py")
    await page.get_by_text("def f():").scroll_into_view_if_needed()
    await expect(page.locator(".keyword", has_text="def")).to_be_visible()
    await button(page, "↓ a.py").click()
    await until(lambda: is_saved(web.folder / "downloads", "x = 1"))
    await page.get_by_role("link", name="Status").click()
    await expect(page.locator("#status")).to_contain_text("$0.05 today")
    assert "token" not in page.url
    assert next(work.glob("attachments/*notes.txt")).read_text() == "notes"


async def test_markdown_keeps_its_shape_and_no_fence_passes_for_a_step(web, page, model):
    fences = "".join(f"```{label}\nkept\n```\n\n" for label in ("input.txt", "output.c", "usage"))
    table = "| a | b |\n|:-:|--:|\n| `x|y` | 2 |"
    model.will(
        f"# One\n## Two\n### Three\n\nAt https://example.org/a.\n\n{table}\n\n- [x] b\n\n{fences}"
    )
    await web.open(page)
    await say(page, "go")
    await expect(page.locator("figure code")).to_have_text(["kept"] * 3)
    await expect(page.locator("#messages details")).to_have_count(0)
    await expect(page.locator("#messages a")).to_have_attribute("href", "https://example.org/a")
    await expect(page.locator("#messages td")).to_have_text(["x|y", "2"])
    await expect(page.locator("#messages td").first).to_have_css("text-align", "center")
    await expect(page.locator("#messages td").last).to_have_css("text-align", "right")
    await expect(page.get_by_role("img", name="done")).to_be_visible()
    sizes = await page.locator("#messages :is(h2, h3, h4)").evaluate_all(
        "(all) => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    )
    assert sizes[0] > sizes[1] > sizes[2]


async def test_copy_works_in_a_block_that_grows_under_the_pointer(web, page, browser, model):
    model.will("1. Run:\n\n   ```sh\n   ls -l && ", more := Hold(), "pwd && ", Hold())
    await web.open(page)
    await say(page, "go")
    await shows(page, "ls -l")
    await button(page, "Copy").hover()
    await page.mouse.down()
    more.go.set()
    await shows(page, "pwd")
    await page.mouse.up()
    await expect(button(page, "Copied")).to_be_visible()
    assert (await clipboard(page, browser)).startswith("ls -l && pwd")


async def test_scrolling_up_holds_through_an_answer_a_prompt_and_a_restart(web, page, model):
    model.will(PARAGRAPHS, more := Hold(), PARAGRAPHS, touch("a"))
    top = "document.getElementById('scroll').scrollTop"
    await web.open(page)
    await say(page, "go")
    await expect(page.get_by_text("Paragraph 79.")).to_be_in_viewport()
    place = await page.evaluate(f"{top} -= 30")
    more.go.set()
    await expect(page.locator(".prompt")).not_to_be_in_viewport()
    await expect(button(page, "A request waits for you")).to_be_visible()
    assert await page.evaluate(top) == pytest.approx(place, abs=1)
    await web.kill()
    await web.start()
    await shows(page, "Interrupted")
    assert await page.evaluate(top) == pytest.approx(place, abs=1)
    await button(page, "↓ Latest").click()
    await expect(page.locator("article").last).to_be_in_viewport()


async def test_on_a_phone_a_reload_and_a_restart_lose_nothing(web, page, model):
    await page.set_viewport_size(PHONE)
    model.will("One two ", first := Hold(), "three ", Hold())
    model.will(f"One two three four.\n\n```\n{'wide ' * 60}\n```").will("Endless ", Hold())
    await web.open(page)
    await say(page, "count")
    await expect(page.locator(".agent")).to_have_text("One two")
    await page.reload()
    first.go.set()
    await expect(page.locator(".agent")).to_have_text("One two three")
    await expect(page.locator("#working")).to_be_visible()
    await web.kill()
    await expect(page.get_by_role("alert")).to_have_text("Reconnecting…")
    await expect(page.locator("#working")).to_be_hidden()
    await say(page, "sent while away")
    await web.start()
    await shows(page, "Endless")
    await button(page, "Stop").click()
    await shows(page, "⏹ Stopped.")
    await expect(page.get_by_text("One two")).to_have_text("One two three four.")
    await expect(page.locator(".person")).to_have_text(["count", "sent while away"])
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for link in ("count", "Status", "Status"):  # The first and the last are open already.
        await button(page, "Conversations").click()
        await page.get_by_role("link", name=link).click()
        await expect(page.locator("#side")).to_be_hidden()


async def test_stop_stays_through_an_approval_and_esc_is_not_an_input_methods(web, page, model):
    model.will(touch("a")).will("Going on ", more := Hold(), "and on ", Hold())
    await web.open(page)
    await say(page, "go")
    await expect(button(page, "Allow once")).to_be_visible()
    await expect(button(page, "Stop")).to_be_visible()
    await page.locator("#stop").evaluate(
        "(stop) => new MutationObserver(() => { window.wasHidden ||= stop.hidden })"
        ".observe(stop, { attributes: true })"
    )
    await button(page, "Allow once").click()
    await shows(page, "Going on")
    assert not await page.evaluate("window.wasHidden")
    await composer(page).dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    await page.get_by_label("Search").press("Escape")
    more.go.set()
    await shows(page, "and on")
    await composer(page).press("Escape")
    await shows(page, "⏹ Stopped.")


async def test_a_denial_and_a_plan_take_words_which_no_reload_loses(web, page, model, work):
    model.will(touch("a")).will(touch("b")).will("Very well.")
    await web.open(page)
    await say(page, "go")
    await button(page, "Deny with a reason…").click()
    await page.keyboard.type("use a copy")
    await page.reload()
    await button(page, "Deny and say why").click()
    await expect(page.locator(".prompt")).to_contain_text("touch b")
    assert "The user denied this. use a copy" in model.seen[1].history
    await button(page, "Deny with a reason…").click()
    await page.keyboard.type("half a thought")
    await web.post(page.url.partition("#")[2], "no")
    await expect(composer(page)).to_have_value("half a thought")
    await shows(page, "Very well.")

    await say(page, "/mode plan")
    for plan in ("First plan", "Second plan"):
        will_present(model, "openai/m", plan)
    model.will("Under way.")
    await say(page, "Plan it")
    await expect(page.locator("#facts")).to_contain_text("plan mode")
    await page.get_by_label("Your comments on the plan").fill("ok, smaller")
    await button(page, "Send back with comments").click()
    await expect(page.locator(".prompt.plan")).to_contain_text("Second plan")
    assert "Their comments: ok, smaller" in model.seen[-1].history
    await button(page, "Approve").click()
    await expect(page.locator("#facts")).to_contain_text("default mode")
    assert not list(work.iterdir())


async def test_a_double_click_allows_one_prompt(web, page, model, work):
    model.will(touch("a"), touch("b")).will("Done.")
    await page.clock.install()
    await web.open(page)
    await say(page, "go")
    await expect(allow := button(page, "Allow once")).to_be_enabled()
    await page.clock.pause_at(time.time() + 5)
    await allow.dispatch_event("click")
    await expect(page.locator(".prompt")).to_contain_text("touch b")
    await expect(allow).to_be_disabled()
    await composer(page).fill("yes")
    await composer(page).press("Enter")
    await page.clock.resume()
    await shows(page, "decided nothing")
    await expect(allow).to_be_enabled()
    await allow.dispatch_event("click", {"detail": 2})
    await button(page, "Deny").click()
    await shows(page, "Done.")
    assert [path.name for path in work.iterdir()] == ["a"]


@pytest.mark.parametrize("how", ["button", "reason", "typed"])
async def test_offline_the_last_choice_stands(web, page, model, work, how):
    model.will(touch("a")).will("Done.")
    await web.open(page)
    await say(page, "go")
    await expect(button(page, "Deny")).to_be_visible()
    # Allow fails until a denial has been tried. That then fails until Allow has had its chance.
    await page.evaluate("""() => {
        const real = fetch;
        let denials = 0;
        window.fetch = (url, options) => {
            if (!/presses|messages/.test(url)) return real(url, options);
            const isAllow = JSON.parse(options.body).key === "yes";
            if (!isAllow) denials += 1;
            return denials > (isAllow ? 0 : 2) ? real(url, options) : Promise.reject();
        };
    }""")
    await button(page, "Allow once").click()
    if how == "button":
        await button(page, "Deny").click()
    elif how == "reason":
        await button(page, "Deny with a reason…").click()
        await page.keyboard.type("wait\n")
    else:
        await say(page, "no")
    await shows(page, "Done.")
    assert not (work / "a").exists()


async def test_a_yes_typed_before_the_prompt_does_not_answer_it(web, page, model, work):
    model.will(hold := Hold(), touch("a")).will("Done.")
    await web.open(page)
    await say(page, "go")
    await hold.reached.wait()
    await page.route("**/messages", lambda route: route.abort())
    await say(page, "yes")
    hold.go.set()
    await expect(page.locator(".prompt")).to_be_visible()
    await page.unroute("**/messages")
    await shows(page, "decided nothing")
    assert not (work / "a").exists()
    await expect(button(page, "Allow once")).to_be_enabled()
    await say(page, "yes")
    await shows(page, "Done.")


async def test_words_answer_only_a_prompt_that_was_seen_and_a_tall_one_opens_at_its_start(
    web, page, model, work
):
    tall = Call("bash", {"command": "touch b\n" + "echo harmless\n" * 80})
    model.will(touch("a")).will(tall).will(PARAGRAPHS, hold := Hold(), touch("c")).will("Done.")
    await web.open(page, "here")
    await say(page, "go")
    await expect(button(page, "Allow once")).to_be_enabled()
    await composer(page).fill("yes")
    await web.post("here", "no")
    await expect(page.locator(".prompt")).to_contain_text("touch b")
    await expect(page.locator(".prompt").get_by_text("Run this command?")).to_be_in_viewport()
    await button(page, "Send").click()
    await expect(refusals := page.get_by_text("decided nothing")).to_have_count(1)
    await button(page, "Deny").click()
    await expect(page.get_by_text("Paragraph 79.")).to_be_in_viewport()
    await page.evaluate("document.getElementById('scroll').scrollTop = 0")
    hold.go.set()
    await expect(button(page, "A request waits for you")).to_be_visible()
    await say(page, "ok")
    await expect(refusals).to_have_count(2)
    assert not list(work.iterdir())


async def test_an_answer_typed_over_a_draft_counts_and_passes_an_upload(web, page, model, work):
    model.will(hold := Hold(), touch("a")).will("Done.")
    await web.open(page)
    await say(page, "go")
    await hold.reached.wait()
    await page.route("**/files/*", lambda route: route.abort())
    await attach(page, "log.txt")
    await say(page, "Stuck")
    await composer(page).fill("also")
    hold.go.set()
    await expect(button(page, "Allow once")).to_be_enabled()
    await composer(page).select_text()
    await page.keyboard.type("yes\n")
    await shows(page, "Done.")
    assert (work / "a").exists()


async def test_only_reply_goes_on_with_a_firing(web, page, model, tmp_path):
    model.will("The build is green.").will("Hello.").will("Since Monday.")
    await web.open(page, "builds")
    await until(lambda: "ready" in web.process.log())
    to = ["--channel", "web", "--room", "builds"]
    assert (await cauce(tmp_path, "send", *to, "--ask", "Look")).status == 0
    await shows(page, "The build is green.")
    await say(page, "hello")
    await shows(page, "Hello.")
    await button(page, "↩ Reply").click()
    await say(page, "since when?")
    await shows(page, "Since Monday.")
    await expect(page.locator("#replying")).to_be_hidden()
    await expect(listed(page, "builds")).to_have_count(1)
    assert "green" not in model.seen[1].history and "green" in model.seen[2].history


async def test_a_run_of_steps_folds_and_the_chosen_agent_is_named(web, page, model, tmp_path):
    agents = [agent_entry("openai/m", name, allowed_tools="bash") for name in ("shop", "blog")]
    web.configure(agents, {"on_busy": "steer"})
    gate = Gate(tmp_path)
    for command in ("echo 1", "false", "echo 3", gate.command, "echo 5"):
        model.will(Call("bash", {"command": command}))
    model.will("Done.")
    await web.open(page)
    await expect(page.locator("#agent")).to_have_text("shop")
    await say(page, "/agent blog")
    await expect(page.locator("#agent")).to_have_text("blog")
    await say(page, "go")
    await gate.reached()
    await say(page, "use Decimal")
    await shows(page, "This joins the running turn")
    gate.open()
    await expect(page.locator("p", has_text="Taken in")).to_have_text("↪ Taken in: “use Decimal”")
    await shows(page, "Done.")
    await expect(lines := page.locator("summary:visible")).to_have_count(3)
    await expect(lines).to_contain_text(["false", "touch begun", "echo 5"])
    await button(page, "🔧 4 steps").click()
    await expect(lines).to_have_count(5)
