"""`cauce.serve`: the whole service inside another program's event loop."""

import asyncio
import logging
import os
import resource
import signal
import threading
from pathlib import Path

import aiohttp
import pytest

import cauce
from cauce.plugin import Unreachable
from tests.support.agents import agent_entry
from tests.support.command import service, write_config
from tests.support.nats import SLEEPER
from tests.support.platforms.telegram import Telegram
from tests.support.samples import leaks, secrets
from tests.support.script import Call, Fail, Hold
from tests.support.waiting import free_port, pid_in, running, until

TOKEN, CORE = secrets()["GitHub"]


@pytest.fixture
async def telegram():
    async with Telegram().running() as platform:
        yield platform


@pytest.fixture
def configure(telegram, api_env, tmp_path, work):
    """The bot's token is in the `.env` alone."""

    def write(agent=None, **more):
        lines = [f"{name}={value}" for name, value in dict(telegram.env).items()]
        (tmp_path / ".env").write_text("\n".join(lines))
        agents = [agent or agent_entry("openai/m")]
        write_config(tmp_path, agents=agents, channels=[telegram.config], **more)
        return tmp_path / "cauce.yaml"

    return write


def sent(telegram, text):
    return until(lambda: any(text in each.text for each in telegram.messages.values()))


def process_state():
    loggers = [logging.getLogger(name) for name in (None, "cauce")]
    return (
        dict(os.environ),
        [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        [(logger.level, list(logger.handlers)) for logger in loggers],
        {thread for thread in threading.enumerate() if thread.name.startswith("cauce")},
    )


def cauces_tasks():
    def file_of(task):
        return Path(task.get_coro().cr_code.co_filename)

    package = Path(cauce.__file__).parent
    return [task for task in asyncio.all_tasks() if file_of(task).is_relative_to(package)]


async def health(port):
    async with aiohttp.ClientSession() as http:
        response = await http.get(f"http://127.0.0.1:{port}/healthz")
        return response.status, (await response.json()).get("problems")


@pytest.mark.parametrize("name", ["openai/m", "claude-code"])
async def test_it_starts_twice_and_leaves_nothing_behind(name, configure, telegram, model):
    path = configure(agent_entry(name), monitoring={"port": free_port()})
    before = process_state()
    for word in ("First", "Second"):
        model.will(f"{word} answer.")
        async with cauce.serve(str(path)):
            assert cauces_tasks() and process_state()[:2] == before[:2]
            await telegram.say(f"{word} question")
            await sent(telegram, f"{word} answer.")
        assert not cauces_tasks() and process_state() == before
    assert "First question" in model.seen[-1].history


async def test_leaving_the_block_lets_a_turn_finish(configure, telegram, model, caplog):
    caplog.set_level(logging.INFO, "cauce")
    model.will("Last ", hold := Hold(), "words.")

    async def go_on_once_it_is_ending():
        await until(lambda: "to finish" in caplog.text)
        hold.go.set()

    async with asyncio.TaskGroup() as tasks, cauce.serve(configure()):
        await telegram.say("go")
        await hold.reached.wait()
        tasks.create_task(go_on_once_it_is_ending())
    assert any("Last words." in each.text for each in telegram.messages.values())


async def test_cancelling_ends_what_runs_at_once(configure, telegram, model, work):
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"}))
    path = configure(agent_entry("openai/m", allowed_tools="bash"), shutdown_grace=300)
    started = asyncio.Event()

    async def serve():
        async with cauce.serve(path) as running_service:
            started.set()
            await running_service.wait()

    serving = asyncio.create_task(serve())
    await started.wait()
    await telegram.say("go")
    pid = await pid_in(work / "pid")
    serving.cancel()
    await asyncio.wait([serving], timeout=60)
    assert serving.cancelled() and not cauces_tasks()
    await until(lambda: not running(pid))


async def test_a_second_service_on_the_same_folder_is_refused(configure):
    async with cauce.serve(path := configure()):
        with pytest.raises(cauce.StartError, match="another cauce is running"):
            async with cauce.serve(path):
                pass


async def test_it_does_not_begin_if_no_channel_can(configure, tmp_path):
    path = configure()
    (tmp_path / ".env").write_text("BOT_TOKEN=2:wrong")
    with pytest.raises(cauce.StartError, match="no channel is left"):
        async with cauce.serve(path):
            pass
    assert not cauces_tasks()


async def test_the_programs_own_log_gets_no_secret(configure, telegram, model, caplog):
    caplog.set_level(logging.INFO, "cauce")
    model.will(Fail(400, f"bad {TOKEN}"))
    async with cauce.serve(configure()):
        await telegram.say("go")
        await until(lambda: "turn ended" in caplog.text)
    assert "bad [redacted]" in caplog.text and not leaks(CORE, caplog.text)


async def test_healthz_tells_of_an_upload_that_keeps_failing(
    configure, telegram, model, work, monkeypatch
):
    async def bad_gateway(*arguments):
        raise Unreachable("502 Bad Gateway")

    monkeypatch.setattr("cauce.channels.telegram.channel.Telegram.send_file", bad_gateway)
    (work / "notes.txt").write_text("notes")
    model.will(Call("send_file", {"path": "notes.txt"}))
    agent, port = agent_entry("openai/m", allowed_tools="send_file"), free_port()

    async def is_failing():
        return await health(port) == (503, ["calls to telegram:4242 keep failing"])

    async with cauce.serve(configure(agent, monitoring={"port": port})):
        assert await health(port) == (200, None)
        await telegram.say("go")
        await until(is_failing)
        await telegram.say("/stop")
        await sent(telegram, "Stopped")
        assert await health(port) == (200, None)


async def test_healthz_tells_of_nats_and_an_empty_server_needs_no_restart(
    configure, telegram, model, cluster, nats
):
    await cluster.worker()
    model.will("Answered.")
    agent, port = agent_entry("openai/m") | {"runs_on": "build"}, free_port()

    async def reports(*expected):
        return await health(port) == expected

    path = configure(agent, monitoring={"port": port}, cluster=nats.settings("gateway"))
    async with cauce.serve(path):
        await until(lambda: reports(200, None))
        await nats.fail("emptied")
        await until(lambda: reports(503, ["NATS cannot be used"]))
        await nats.recover()
        await until(lambda: reports(200, None))
        await telegram.say("go")
        await sent(telegram, "Answered.")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
async def test_with_a_disk_that_takes_no_more_healthz_says_so_and_stop_works(
    configure, telegram, model, api_env, tmp_path, work
):
    port = free_port()
    configure(agent_entry("openai/m", allowed_tools="bash"), monitoring={"port": port})
    model.will(Call("bash", {"command": "echo $$ > pid; exec sleep 300"})).will("I wait.")
    async with service(tmp_path, env=api_env) as process:
        await telegram.say("go")
        pid = await pid_in(work / "pid")
        _, most = limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8192, most))
        assert await health(port) == (503, ["the store cannot be written to"])
        await telegram.say("wait, no")
        await sent(telegram, "cannot write to its store")
        await telegram.say("/stop")
        await until(lambda: not running(pid))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        await sent(telegram, "I wait.")
        assert await health(port) == (200, None)


async def test_a_stop_reaches_its_worker_after_a_restart(
    configure, telegram, model, cluster, nats, work
):
    await cluster.worker(allowed_tools="bash")
    model.will(SLEEPER)
    agent = agent_entry("openai/m") | {"runs_on": "build"}
    path = configure(agent, cluster=nats.settings("gateway"))
    async with cauce.serve(path):
        await telegram.say("go")
        pid = await pid_in(work / "pid")
        await nats.fail("gone")
        await telegram.say("/stop")
        await sent(telegram, "Stopped")
    await nats.recover()
    async with cauce.serve(path):
        await until(lambda: not running(pid))


async def test_cancelled_again_and_again_it_still_leaves_nothing(configure, telegram):
    path, before = configure(agent_entry("claude-code")), process_state()
    ready = asyncio.Event()

    async def serve():
        async with cauce.serve(path) as running_service:
            ready.set()
            await running_service.wait()

    task = asyncio.create_task(serve())
    await ready.wait()
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled() and not cauces_tasks() and process_state() == before


async def test_healthz_tells_of_a_channel_that_could_not_start(configure, telegram, tmp_path):
    path, port = configure(), free_port()
    channels = [telegram.config, {"type": "discord", "token_env": "UNSET_TOKEN"}]
    write_config(
        tmp_path, agents=[agent_entry("openai/m")], channels=channels, monitoring={"port": port}
    )
    async with cauce.serve(path):
        assert await health(port) == (503, ["1 of the channels could not start; see the log"])
