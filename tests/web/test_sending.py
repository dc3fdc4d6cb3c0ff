"""Nothing that a person types or attaches is lost, doubled or misdirected."""

import asyncio
import io
import time
from contextlib import asynccontextmanager, suppress

from PIL import Image
from playwright.async_api import expect

from tests.support.agents import agent_entry
from tests.support.script import Call
from tests.support.web import attach, button, composer, is_installed, listed, say, shows


def attachments(work):
    return [path.read_bytes() for path in work.glob("attachments/*-*")]


@asynccontextmanager
async def relay(port, passes):
    """Yields its port. Each piece waits for `passes(piece, is_request)`. False cuts the line."""
    lines = set()

    async def copy(reader, writer, is_request):
        with suppress(ConnectionError):
            while (piece := await reader.read(1 << 16)) and await passes(piece, is_request):
                writer.write(piece)
                await writer.drain()
        writer.close()

    async def connect(from_browser, to_browser):
        from_cauce, to_cauce = await asyncio.open_connection("127.0.0.1", port)
        lines.add(asyncio.create_task(copy(from_browser, to_cauce, True)))
        lines.add(asyncio.create_task(copy(from_cauce, to_browser, False)))

    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for line in lines:
            line.cancel()


async def test_a_file_is_sent_as_it_was_when_it_was_attached(web, page, model, work, tmp_path):
    model.will("Got it.").will("And that.")
    (file := tmp_path / "notes.txt").write_text("first")
    await web.open(page)
    await page.locator("#picker").set_input_files(file)
    await expect(button(page, "Remove notes.txt")).to_be_visible()
    await page.evaluate(
        "import('./static/storage.js').then(async (storage) => {"
        "await storage.loadBytes(storage.load(`draft/${location.hash.slice(1)}`).files[0].id)})"
    )
    file.write_text("changed on disk")
    await say(page, "Read this")
    await shows(page, "Got it.")
    await say(page, "Next")
    await shows(page, "And that.")
    assert attachments(work) == [b"first"]


async def test_messages_written_while_cauce_is_away_outlast_a_reload(web, page, model, work):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    await web.open(page)
    await is_installed(page)
    await web.kill()
    await attach(page, "log.txt")
    for text in ("one", "two", "three"):
        await say(page, text)
    await composer(page).fill("a draft")
    await expect(page.locator("#pending")).to_contain_text("Waiting for cauce")
    await page.reload()
    await expect(page.locator("#pending p")).to_have_text(["one", "two", "three"])
    await expect(page.locator("#pending")).to_contain_text("Waiting for cauce")
    await expect(composer(page)).to_have_value("a draft")
    other = await page.context.new_page()
    await other.goto(page.url)
    await web.start()
    await shows(page, "Answer 3.")
    for tab in (page, other):
        await expect(tab.locator(".person p")).to_have_text(["one", "two", "three"])
    assert len(model.seen) == 3 and attachments(work) == [b"data"]


async def test_a_slow_upload_shows_its_progress_and_outlasts_a_reload(web, page, model, work):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    data, goes_on = b"x" * (19 << 20), asyncio.Event()
    carried = 0

    async def stalls_in_the_upload(piece, is_request):
        nonlocal carried
        if is_request and piece.startswith(b"xxxx"):
            carried += len(piece)
            await (goes_on.wait() if carried > 2 << 20 else asyncio.sleep(0.01))
        return True

    await web.start()
    (file := web.folder / "big.bin").write_bytes(data)
    async with relay(web.port, stalls_in_the_upload) as port:
        await page.goto(web.link.replace(str(web.port), str(port), 1))
        await page.locator("#picker").set_input_files(file)
        await say(page, "one")
        await say(page, "two")
        await expect(page.locator("#pending p")).to_have_text(["one", "two"])
        await expect(page.locator("#pending")).to_contain_text("big.bin · 19.0 MiB")
        await expect(bar := page.get_by_label("Upload")).not_to_have_js_property("value", 0)
        assert await bar.evaluate("(bar) => bar.position") < 1
        await page.reload()
        await expect(page.locator("#pending p")).to_have_text(["one", "two"])
        goes_on.set()
        await shows(page, "Answer 2.")
        await expect(page.locator(".person p")).to_have_text(["one", "two"])
    assert [len(each) for each in attachments(work)] == [len(data)]


async def test_a_message_whose_response_is_lost_is_answered_once(web, page, model):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    posts = 0

    async def loses_three_responses(piece, is_request):
        nonlocal posts
        posts += is_request and b'"text":"one"' in piece
        return not (0 < posts <= 3 and piece.startswith(b"HTTP/1.1 200"))

    await web.start()
    async with relay(web.port, loses_three_responses) as port:
        await page.goto(web.link.replace(str(web.port), str(port), 1))
        await say(page, "one")
        await say(page, "two")
        await shows(page, "Answer 2.")
        await expect(page.locator(".person p")).to_have_text(["one", "two"])
    assert posts == 4 and len(model.seen) == 2 and "two" in model.seen[1].history


async def test_a_refused_or_stale_message_is_marked_and_holds_up_no_other(web, page, model):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    await web.open(page)
    full = {"status": 507, "content_type": "text/plain", "body": "The disk is full."}
    await page.route("**/files/*", lambda route: route.fulfill(**full))
    await attach(page, "log.txt")
    await say(page, "one")
    await say(page, "two")
    await shows(page, "Answer 1.")
    await page.reload()
    await expect(page.locator(".pending.failed")).to_contain_text("Not sent. The disk is full.")
    await expect(listed(page, "two")).to_contain_text("Not sent")
    await page.unroute("**/files/*")
    await button(page, "Retry").click()
    await shows(page, "Answer 2.")

    await web.kill()
    await say(page, "/merge")
    await page.clock.set_fixed_time(time.time() + 3700)
    await expect(page.locator(".pending.failed")).to_contain_text("over an hour")
    await button(page, "Edit").click()
    await expect(composer(page)).to_have_value("/merge")
    await expect(page.locator(".person p")).to_have_text(["two", "one"])


async def test_edit_keeps_the_chosen_agent_and_delete_drops_what_is_unsent(web, page, scripts):
    web.configure([agent_entry(f"openai/{name}", name) for name in ("shop", "blog")])
    await web.open(page)
    await page.get_by_role("combobox").select_option("blog")
    await page.route("**/messages", lambda route: route.abort())
    await say(page, "Hello")
    await button(page, "Edit").click()
    await expect(page.locator("#problem")).to_contain_text("may have that message already")
    await page.unroute("**/messages")
    await page.keyboard.press("Enter")
    await shows(page, "Done, says blog.")

    await page.route("**/messages", lambda route: route.abort())
    await say(page, "Unsent")
    await button(page, "Rename or delete “Hello”").click()
    await button(page, "Delete…").click()
    await button(page, "Delete").click()
    await expect(page.locator("#rooms li")).to_have_count(0)


async def test_a_draft_and_its_files_stay_with_their_conversation(web, page, model, work):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    await web.open(page)
    await attach(page, "mine.txt")
    await composer(page).fill("For the first")
    await button(page, "+ New conversation").click()
    await expect(composer(page)).to_have_value("")
    await say(page, "For the second")
    await shows(page, "Answer 1.")
    assert not attachments(work)
    await page.reload()
    await listed(page, "For the first").get_by_text("Draft").click()
    await expect(button(page, "Remove mine.txt")).to_be_visible()
    await button(page, "Send").click()
    await shows(page, "Answer 2.")
    assert "mine.txt" in model.seen[1].history and "second" not in model.seen[1].history


async def test_ten_tabs_all_send_and_follow(web, page, model):
    model.otherwise = lambda seen: [f"Answer {len(model.seen)}."]
    await web.open(page, "shared")
    tabs = [page, *[await page.context.new_page() for _ in range(9)]]
    for tab in tabs[1:]:
        await tab.goto(page.url)
        await expect(tab.locator("#agent")).to_be_visible()
    for number, tab in enumerate((tabs[-1], tabs[0]), 1):
        await tab.bring_to_front()
        await say(tab, f"Message {number}")
        await shows(tab, f"Answer {number}.")
    for tab in tabs:
        await expect(tab.locator(".person")).to_have_text(["Message 1", "Message 2"])
    assert len(model.seen) == 2


async def test_pictures_show_in_both_directions_and_no_svg_does(web, page, model, work):
    picture = io.BytesIO()
    Image.new("RGB", (30, 20)).save(picture, "PNG")
    (work / "Chart.PNG").write_bytes(picture.getvalue())
    (work / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    (work / "broken.png").write_text("no picture")
    names = ("Chart.PNG", "logo.svg", "broken.png")
    model.will(*(Call("send_file", {"path": name}) for name in names)).will("Sent.")
    await page.set_viewport_size({"width": 1000, "height": 1600})
    await web.open(page)
    await attach(page, "shot.png", picture.getvalue())
    await say(page, "Look")
    await shows(page, "Sent.")
    for name in ("shot.png", "Chart.PNG"):
        await expect(page.get_by_alt_text(name)).to_have_js_property("naturalWidth", 30)
    await expect(page.locator(".preview")).to_have_count(2)
    await expect(button(page, "↓ logo.svg")).to_be_visible()
