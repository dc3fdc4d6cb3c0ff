"""The token in a browser, a TLS proxy in front, and the home screen."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.support.script import Call, Hold
from tests.support.waiting import free_port, program, until
from tests.support.web import (
    PUBLIC_HOST,
    attach,
    button,
    is_installed,
    only_in_chromium,
    say,
    shows,
)

SOCKETS = """proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection $http_connection;"""


@asynccontextmanager
async def nginx(folder, upstream, more):
    """Yields its address. It ends TLS, and keeps the Host that the browser sent."""
    port = free_port()
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={PUBLIC_HOST} -keyout key -out cert"
    subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key;
                location / {{ proxy_pass {upstream}; proxy_set_header Host $http_host; {more} }}
            }}
        }}""")
    flags = ("-p", folder, "-c", "nginx.conf", "-e", "stderr")
    process = await asyncio.create_subprocess_exec(program("nginx", "/usr/sbin"), *flags)
    try:
        await until((folder / "nginx.pid").exists)
        yield f"https://{PUBLIC_HOST}:{port}"
    finally:
        process.kill()
        await process.wait()


@pytest.mark.parametrize("more", [SOCKETS, ""], ids=["with sockets", "without"])
async def test_through_a_tls_proxy(web, page, model, work, tmp_path, more):
    model.will("One ", hold := Hold(), Call("bash", {"command": "touch a"})).will("Done.")
    web.configure(channel={"public_hosts": [PUBLIC_HOST]})
    await web.start()
    await page.add_init_script("""
        const real = fetch;
        window.streams = 0;
        window.fetch = (url, options) => {
            streams += url.includes("/events");
            return real(url, options);
        };""")
    async with nginx(tmp_path, web.url, more) as address:
        await page.goto(f"{address}/?token={web.token}")
        await attach(page, "large.bin", bytes(2 << 20))
        await say(page, "Too much")
        await expect(page.locator(".pending.failed")).to_contain_text("too large for the proxy")
        await button(page, "Discard").click()
        await attach(page, "notes.txt")
        await say(page, "go")
        await shows(page, "One")
        hold.go.set()
        await button(page, "Allow once").click()
        await shows(page, "Done.")
        assert await page.evaluate("streams") == (0 if more else 1)
        await web.kill()
        await expect(page.get_by_role("alert")).to_have_text("Reconnecting…")
    assert (work / "a").exists() and list(work.glob("attachments/*notes.txt"))


async def test_an_old_link_does_not_take_the_place_of_a_good_token(web, page, model):
    model.will("Still here.")
    await web.open(page)
    other = await page.context.new_page()
    await other.goto(f"{web.url}/?token=an-old-one")
    await expect(other.locator("#agent")).to_be_visible()
    await page.bring_to_front()
    await say(page, "Hello")
    await shows(page, "Still here.")


async def test_a_missing_or_replaced_token_is_asked_for(web, page, model):
    model.will("Back again.")
    await web.start()
    await page.goto(web.url)
    field = page.get_by_label("Token", exact=True)
    for wrong in ("wrong", "ñ€"):
        await field.fill(wrong)
        await field.press("Enter")
        await expect(page.locator("#sign-in-problem")).to_have_text("That is not the token.")
    await field.fill(f" {web.token} ")
    await field.press("Enter")
    await expect(page.locator("#agent")).to_be_visible()
    status = await page.context.new_page()
    assert (await status.goto(f"{web.url}/#status")).status == 200

    await page.bring_to_front()
    await web.kill()
    await say(page, "Written meanwhile")
    (web.folder / "state/keys/web-token").unlink()
    await web.start()
    await expect(status.locator("#sign-in-problem")).to_contain_text("no longer accepted")
    await field.fill(web.link)
    await field.press("Enter")
    await shows(page, "Back again.")
    await expect(status.locator("#sign-in")).to_be_hidden()
    await expect(status.locator("#connection")).to_be_hidden()


@only_in_chromium
async def test_it_can_be_installed(web, browser, tmp_path):
    await web.start()
    own = await browser.browser_type.launch_persistent_context(
        tmp_path / "profile", executable_path=program("chromium")
    )  # No browser installs from a private window, which any other context is.
    page = await own.new_page()
    await page.goto(web.link)
    await is_installed(page)
    devtools = await own.new_cdp_session(page)
    assert await devtools.send("Page.getInstallabilityErrors") == {"installabilityErrors": []}
    await page.goto(f"{web.url}/static/icon.svg")
    assert (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
    await own.close()
