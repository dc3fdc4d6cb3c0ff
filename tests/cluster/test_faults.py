"""A real server, a gateway and two workers, and each thing that can go wrong between them."""

import os
import subprocess

from cauce.cluster import link
from cauce.core.incoming import Address, Attachment
from tests.support.agents import agent_entry
from tests.support.command import make_repository
from tests.support.memory_channel import MemoryChannel
from tests.support.nats import SLEEPER
from tests.support.script import Call, Hold
from tests.support.waiting import pid_in, program, running, until


async def holder(room, workers):
    await room.say("/status")
    status = "".join(await room.shows("Worker:"))
    return next(worker for worker in workers if worker.name in status)


async def test_a_restarted_gateway_rejoins_the_turn(cluster, model, work):
    await cluster.worker()
    model.will("First.", Call("bash", {"command": "echo ran >> log"}))
    model.will("Second ", hold := Hold(), "part.", Call("bash", {"command": "echo again >> log"}))
    model.will("Third.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.talk("go")
        await room.say("yes")
        await room.shows("Second")
    hold.go.set()
    async with cluster.gateway(room):
        await until(lambda: len(room.prompts) == 2)
    async with cluster.gateway(room) as gateway:
        await until(lambda: len(room.prompts) == 3)
        await gateway.settled(Address("room"))
        await room.talk("yes")
    text = "\n".join(room.texts)
    assert [text.count(part) for part in ("First.", "Second part.", "Third.", "nterrupted")] == [
        1,
        1,
        1,
        0,
    ]
    assert (work / "log").read_text() == "ran\nagain\n" and len(model.seen) == 3


async def test_deleting_the_message_of_a_turn_that_is_rejoined_is_too_late(cluster, model):
    await cluster.worker(allowed_tools="bash")
    model.will(Call("bash", {"command": "true"})).will(hold := Hold(), "Done.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.say("go", id="1")
        await room.shows("true")
        await hold.reached.wait()
    room.has_backlog = True
    async with cluster.gateway(room) as gateway:
        await room.unsend("1")
        gateway.ready()
        await room.shows("being answered already")
        hold.go.set()
        await room.shows("Done.")


async def test_a_turn_outlasts_a_restart_of_nats(cluster, nats, model):
    await cluster.worker()
    model.will("One ", first := Hold(), "two ", second := Hold(), "three.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.say("go")
        await room.shows("One")
        await nats.stop()
        first.go.set()
        await second.reached.wait()
        await nats.start()
        second.go.set()
        assert await room.shows("three.") == ["One two three."]


async def test_when_a_worker_dies_the_conversation_moves(cluster, model, work):
    workers = [await cluster.worker(allowed_tools="bash") for _ in range(2)]
    model.will("Noted.").will(Call("bash", {"command": "echo ran >> log"})).will(hold := Hold())
    model.will("Here.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.talk("remember teal")
        await room.say("go")
        await hold.reached.wait()
        (await holder(room, workers)).kill()
        await room.shows("was lost in mid-turn")
        assert (await room.talk("next")).endswith("stayed behind.\n\nHere.")
    assert all(text in model.seen[-1].history for text in ("teal", "stayed behind", "echo ran"))
    assert (work / "log").read_text() == "ran\n"


async def test_a_worker_that_is_cut_off_stops_its_turns(cluster, nats, model, work):
    await cluster.worker(allowed_tools="bash")
    model.will(SLEEPER)
    async with cluster.gateway(room := MemoryChannel()):
        await room.say("go")
        pid = await pid_in(work / "pid")
        await nats.stop()
        await until(lambda: not running(pid))
        await nats.start()
        await room.shows("⚠")
    assert len(model.seen) == 1


async def test_messages_wait_for_a_worker_and_a_full_or_draining_one_takes_none(cluster, model):
    model.will(first := Hold(), "One.").will(second := Hold(), "Two.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.say("one")
        await room.shows("waits for one")
        worker = await cluster.worker(cluster={"capacity": 1})
        await first.reached.wait()
        await room.say("two", address=Address("b"))
        await until(lambda: "".join(room.texts).count("waits for one") == 2)
        worker.terminate()
        await cluster.worker()
        await second.reached.wait()
        assert worker.returncode is None
        for hold in (first, second):
            hold.go.set()
        await room.shows("One.")
        await room.shows("Two.")
        assert await worker.wait() == 0


async def test_a_workers_secrets_never_travel_and_large_things_do(cluster, nats, model, work):
    secret, big = "open sesame " + "4711", os.urandom(1_500_000).replace(b"\0", b"a").hex().encode()
    tools = {"allowed_tools": "send_file", "ask_tools": "bash"}
    await cluster.worker({"DB": secret}, config={"output": {"secrets_env": "DB"}}, **tools)
    model.will(
        f"Using {secret}.", Call("bash", {"command": f"echo '{secret}'; cp attachments/*big ."})
    )
    model.will(f"It was {secret}")
    (room := MemoryChannel()).downloads["big"] = big
    async with cluster.gateway(room):
        prompt = await room.talk("go", attachments=[Attachment("big", "", 1, "big")])
        assert "[redacted]" in prompt and "masked here" in prompt
        assert await room.talk("yes") == "It was [redacted]"
        [copy] = work.glob("*big")
        model.will(Call("send_file", {"path": copy.name})).will("Sent.")
        await room.talk("send it")
    assert room.files[0].data == big and model.seen[-1].history.count(secret) == 4
    stored = b"".join(
        f.read_bytes()
        for top in ("jetstream", "state")
        for f in (nats.folder / top).rglob("*")
        if f.is_file()
    )
    assert b"Using " in stored and b"sesame" not in stored


async def test_what_a_worker_masks_or_holds_back_is_told(cluster, model, work):
    secret = "open sesame " + "4711"
    make_repository(work)
    (work / "a.txt").write_text(f"one\n{secret}\n" + "more\n" * 100)
    (work / "a.bin").write_bytes(b"\0" + secret.encode())
    config = {"output": {"secrets_env": "DB"}}
    await cluster.worker({"DB": secret}, config=config, allowed_tools="send_file")
    model.will(*(Call("send_file", {"path": path}) for path in ("a.txt", "a.bin"))).will("Done.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.talk("go")
        assert "changed at line 12." in await room.talk("/diff")
    for told in ("".join(room.texts), model.seen[-1].history):
        assert "changed at line 2." in told and "held back" in told
    assert room.files[1].data.split(b"\n")[11] == b"+[redacted]"


async def test_a_budget_stops_a_remote_turn_as_soon(cluster, model):
    await cluster.worker(allowed_tools="bash", price={"input": 1000, "output": 1000})
    model.otherwise = lambda seen: [Call("bash", {"command": "true"})]
    async with cluster.gateway(room := MemoryChannel(), budget={"per_turn_usd": 0.05}) as gateway:
        assert "budget of $0.05" in await room.talk("go")
        stream = await gateway.agent.link.js.stream_info("cauce_events")
    assert (len(model.seen), stream.config.max_age) == (3, 86400)


async def test_another_version_is_a_clear_error(cluster, monkeypatch):
    await cluster.worker()
    monkeypatch.setattr(link, "VERSION", "0")
    async with cluster.gateway(room := MemoryChannel()):
        assert "Install the same cauce" in await room.talk("go")


async def test_tls_and_a_wrong_password(
    nats, start_worker, serving_in, model, tmp_path, monkeypatch, caplog
):
    key, cert = str(tmp_path / "key.pem"), str(tmp_path / "cert.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", cert], check=True)
    await nats.stop()
    await nats.start("--tls", "--tlscert", cert, "--tlskey", key)
    await start_worker([agent_entry("openai/m")], cluster={"tls_ca": cert})
    model.will("Private.")
    async with serving_in(room := MemoryChannel(), cluster=nats.settings("gateway", tls_ca=cert)):
        assert (await room.talk("go")).endswith("Private.")
    monkeypatch.setenv("GATEWAY_PASSWORD", "wrong")
    async with serving_in(room, cluster=nats.settings("gateway", tls_ca=cert)):
        await until(lambda: "Authorization Violation" in caplog.text)


async def test_diff_and_new_reach_the_workers_worktree(cluster, model, work):
    make_repository(work)
    await cluster.worker(
        working_dir="{{worktree}}", worktree={"repo": "work"}, allowed_tools="bash"
    )
    model.will(Call("bash", {"command": "echo a > new.txt"})).will("Done.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.talk("go")
        assert "`new.txt` (new file)" in await room.talk("/diff")
        assert "on the branch `cauce/main-" in await room.talk("/new")


async def test_a_rejoined_turn_does_not_send_its_files_again(cluster, model, work):
    (work / "a.txt").write_text("password = " + "x7Kq" * 4)
    await cluster.worker(allowed_tools="send_file")
    model.will("First.", Call("send_file", {"path": "a.txt"}))
    model.will("Second ", hold := Hold(), "part.")
    async with cluster.gateway(room := MemoryChannel()):
        await room.say("go")
        before = await room.shows("Second")
    hold.go.set()
    async with cluster.gateway(room):
        after = await room.shows("Second part.")
    assert [file.name for file in room.files] == ["a.txt"]
    assert "is masked" in before[-1]
    assert after == [*before[:-1], f"{before[-1].rstrip()} part."]
