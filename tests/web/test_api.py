"""The page's routes, without a browser."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.agents import agent_entry
from tests.support.background import in_background
from tests.support.command import cauce, service
from tests.support.desk import commit
from tests.support.races import FIX, racer
from tests.support.samples import secrets
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import until
from tests.support.web import link_of

TOKEN, _ = secrets()["GitHub"]


async def refusal(web, method, path, **options):
    async with web.http.request(method, f"/api/{path}", **options) as response:
        return response.status, await response.text()


async def titles(web):
    return [entry["title"] for entry in (await web.look("none"))["conversations"]]


async def test_another_folders_conversations_are_left_for_that_folder(api_env, model, tmp_path):
    env = api_env | {"XDG_STATE_HOME": str(tmp_path / "state")}
    model.will(hold := Hold())
    model.otherwise = lambda seen: ["Here."]

    @asynccontextmanager
    async def web_in(name):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        async with service(folder, "web", "--port", "0", "--model", "openai/m", env=env) as process:
            url, _, token = link_of(process).partition("/?token=")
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


async def test_without_a_config_the_agent_can_send_a_file(api_env, model, work):
    (work / "notes.txt").write_text("Buy plums.")
    model.will(Call("send_file", {"path": "notes.txt"})).will("Sent.")
    async with service(work, "web", "--port", "0", "--model", "openai/m", env=api_env) as process:
        url, _, token = link_of(process).partition("/?token=")
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as http:
            await http.post("/api/rooms/a/messages", json={"id": "1", "text": "Send it"})
            await until(lambda: "turn ended: stop" in process.log())
    assert "notes.txt was sent" in model.seen[1].history


async def test_every_request_needs_the_token_our_host_and_our_origin(web):
    await web.start()
    async with aiohttp.ClientSession(web.url) as http:

        async def status(path, data=None, **headers):
            method = "POST" if data else "GET"
            async with http.request(method, path, data=data, headers=headers) as response:
                policy = response.headers["Content-Security-Policy"]
                assert "default-src 'none'" in policy and "unsafe" not in policy
                return response.status

        key = {"Authorization": f"Bearer {web.token}"}
        cookie = (await http.get(f"/?token={web.token}")).headers["Set-Cookie"].partition(";")[0]
        assert [await status(path) for path in ("/", "/?token=é", "/api/rooms")] == [401] * 3
        assert [await status(path, Cookie=cookie) for path in ("/", "/api/rooms")] == [200, 401]
        assert await status("/api/rooms", **key) == 200
        assert await status("/api/rooms", Host="other.example", **key) == 403
        for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
            assert await status("/api/rooms/a/messages", "{}", Origin=origin, **key) == 403
        assert await status("/api/rooms/a/messages", "{", Origin=web.url, **key) == 400

        def socket(token, **options):
            protocols = ["cauce", token.encode().hex()]
            return http.ws_connect("/api/rooms/a/events", protocols=protocols, **options)

        async with socket(web.token) as opened:
            assert await opened.receive_json() == {"working": [], "messages": []}
        for token, origin in (("wrong", web.url), (web.token, "https://other.example")):
            with pytest.raises(aiohttp.WSServerHandshakeError):
                await socket(token, origin=origin)


async def test_a_change_and_a_title_are_masked(web, shop, scripts):
    made_up = "q7" * 12
    commit(shop, f"echo DB_PASSWORD={made_up} >settings")
    web.configure([racer("main"), racer("other")])
    leak = f"cat settings; cut -d= -f2 settings >copy; echo {TOKEN} >token"
    scripts.will("main", leak)
    scripts.will("other", leak)
    await web.start()
    await web.talk("a", f"{'word ' * 13}{TOKEN}")
    table = json.loads(await web.talk("b", "/race other,main Go"))["id"]
    for path in ("rooms/a/diff", f"rooms/b/diff?receipt={table}&attempt=1"):
        hunks = {file["path"]: file["hunks"] for file in (await web.api(path))["files"]}
        assert hunks == dict.fromkeys(("copy", "token"), "@@ -0,0 +1 @@\n+[redacted]")
    assert (await titles(web))[1] == f"{'word ' * 13}[redacted]"
    assert dict((await web.api("rooms"))["rooms"])["a"] == f"{'word ' * 13}[redacted]"
    for words in ("WORD word", TOKEN[:8]):
        (found,) = (await web.api("search", params={"q": words}))["found"]
        assert found["excerpt"] == f"{'word ' * 13}[redacted]"
    assert (await refusal(web, "GET", f"rooms/b/diff?receipt={table}&attempt=9"))[0] == 409
    assert "attempts of a race wait" in (await refusal(web, "DELETE", "rooms/b"))[1]
    await web.talk("b", "/discard")
    await web.talk("b", "/race other,main Again")
    assert (await refusal(web, "GET", f"rooms/b/diff?receipt={table}&attempt=1"))[0] == 409


async def test_deleting_keeps_unmerged_work_and_nothing_else(web, shop, scripts):
    web.configure([racer("main")])
    scripts.will("main", FIX)
    await web.start()
    await web.api("rooms/a/files/upload", "PUT", data=b"private")
    await web.talk("a", "Fix the cart", files=[["upload", "a.txt"]])
    await web.talk("a", "/new Then this")
    await web.talk("a", "/mode auto")
    for room in "ac":
        await web.talk(room, "/schedule add in 2h Remind me")
    await web.api("rooms/a", "PATCH", json={"title": " My\n name "})
    await web.talk("b", "Another")
    assert await titles(web) == [
        "Another",
        "/schedule add in 2h Remind me",
        "My name",
        "Fix the cart",
    ]
    [branch] = (await web.api("rooms/a", "DELETE"))["branches"]
    assert branch in (await cauce(web.folder, "worktrees", env=web.env)).out
    assert [each.read_text() for each in web.folder.glob("**/worktrees/*/cart")].count(
        "fixed\n"
    ) == 1
    assert (await web.api("rooms/a"))["mode"] == "default"
    assert not (await web.look("a"))["messages"]
    assert [each["room"] for each in (await web.api("status"))["schedules"]] == ["c"]
    stored = (await cauce(web.folder, "history", "export")).out
    assert "Another" in stored and "Fix the cart" not in stored
    for method, path in (("GET", "files/upload"), ("DELETE", "rooms/a"), ("POST", "rooms/a/read")):
        assert (await refusal(web, method, path))[0] == 404
    await web.talk("a", "Afresh")
    assert (await titles(web))[:2] == ["Afresh", "Another"]
    assert "Then this" not in scripts.seen_by("main")[-1].history


async def test_an_agent_is_chosen_only_with_the_first_message(web, scripts):
    web.configure([agent_entry(f"openai/{name}", name) for name in ("shop", "blog")])
    await web.start()
    unknown = {"id": "1", "text": "Hello", "agent": "gone"}
    assert (await refusal(web, "POST", "rooms/a/messages", json=unknown))[0] == 409
    assert "says blog" in await web.talk("a", "Hello", agent="BLOG")
    assert "says blog" in await web.talk("a", "Again", agent="shop")
    await web.talk("a", "/agent shop")
    await web.talk("b", "Elsewhere")
    assert await titles(web) == ["Elsewhere", "New conversation", "Hello"]


async def test_a_press_that_is_sent_again_counts_once(web, shop, scripts):
    web.configure([racer("main")])
    scripts.will("main", FIX)
    await web.start()
    receipt = json.loads(await web.talk("a", "Fix the cart"))
    press = {"message": receipt["id"], "key": "/diff", "id": "once"}
    for _ in range(2):
        assert await web.api("rooms/a/presses", "POST", json=press) == {"taken": True}
    await web.talk("a", "Done?")
    assert json.dumps(await web.look("a")).count("+fixed") == 1


async def test_a_typed_answer_is_by_you_and_the_model_is_told_no_name(web, model):
    model.will(Call("bash", {"command": "touch made"})).will("Done.")
    await web.start()
    await web.post("a", "Go")

    async def open_prompts():
        return [each for each in (await web.look("a"))["messages"] if each["choices"]]

    (prompt,) = await until(open_prompts)
    await web.post("a", "yes", prompt=prompt["id"])

    async def is_said_to_be_mine():
        return " by you" in json.dumps(await web.look("a"))

    await until(is_said_to_be_mine)
    assert "[From" not in model.seen[0].history


async def test_a_late_nul_in_one_file_unmasks_no_other(web, shop, scripts):
    made_up = "q7" * 12
    web.configure([racer("main")])
    late_nul = "seq 9000 >log; printf 'a\\0b' >>log"
    scripts.will("main", f"echo DB_PASSWORD={made_up} >settings; {late_nul}")
    await web.start()
    await web.talk("a", "Go")
    diff = await web.api("rooms/a/diff")
    assert "DB_PASSWORD=[redacted]" in json.dumps(diff) and "NUL bytes" in diff["notes"][0]
    await web.talk("a", "/diff")
    [(file, _)] = [file for each in (await web.look("a"))["messages"] for file in each["files"]]
    assert b"DB_PASSWORD=[redacted]" in await (await web.http.get(f"/api/files/{file}")).read()


async def test_resume_counts_only_the_conversations_of_its_own_room(web, scripts):
    await web.start()
    await web.talk("a", "First")
    await web.talk("b", "Elsewhere")
    await web.talk("a", "/new")
    assert "Back in “First”" in await web.talk("a", "/resume 1")
    assert "Elsewhere" in await web.talk("c", "/sessions")


async def test_a_message_that_crosses_a_deletion_is_whole(web, shop, scripts):
    web.configure([racer("main")])
    await web.start()
    await web.talk("a", "First")
    deleting = asyncio.create_task(web.api("rooms/a", "DELETE"))

    async def has_begun():
        return not (await web.api("rooms/a"))["workplace"]["branch"]

    await until(has_begun)
    await web.api("rooms/a/files/upload", "PUT", data=b"notes")
    await web.post("a", "Second", files=[["upload", "a.txt"]])
    await deleting
    await until(lambda: "Second" in scripts.seen_by("main")[-1].history)
    assert "a.txt" in scripts.seen_by("main")[-1].history and await titles(web) == ["Second"]
    assert (await refusal(web, "GET", "files/upload")) == (200, "notes")


async def test_a_conversation_with_a_background_task_is_not_deleted(web, model):
    web.configure([agent_entry("openai/m", allowed_tools="bash", background=True)])
    model.will(in_background("openai/m", "sleep 600")).will("It runs.")
    await web.start()
    await web.talk("a", "Start it")
    assert "still runs" in (await refusal(web, "DELETE", "rooms/a"))[1]


async def test_the_marks_follow_new_and_a_prune(web, model):
    async def marks():
        entries = (await web.look("none"))["conversations"]
        return {
            each["room"]: (each["activity"], each["unread"])
            for each in entries
            if not each["earlier"]
        }

    model.otherwise = lambda seen: [Fail(401)]
    await web.start()
    for room in "ab":
        await web.talk(room, "Hello")
    await web.talk("a", "/new")
    assert await marks() == {"a": ("", True), "b": ("failed", True)}
    assert (await cauce(web.folder, "history", "prune", "--older-than", "0")).status == 0
    assert await marks() == {}
    await web.talk("b", "/help")
    assert await marks() == {"b": ("", True)}


async def test_status_names_an_agent_that_has_no_worker(web, nats):
    web.configure(
        [agent_entry("openai/m") | {"runs_on": "Build"}], cluster=nats.settings("gateway")
    )
    web.env |= {"GATEWAY_PASSWORD": os.environ["GATEWAY_PASSWORD"]}
    await web.start()

    async def problems_once_nats_is_up():
        problems = (await web.api("status"))["problems"]
        return all(each["kind"] != "cluster" for each in problems) and problems

    [problem] = await until(problems_once_nats_is_up)
    assert problem["remedy"] == "Start `cauce worker --label Build`."
    assert (await web.api("rooms/a"))["workplace"]["is_sandboxed"] is None
