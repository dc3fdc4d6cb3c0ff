"""Many conversations, long answers and long runs."""

import asyncio
import gc
import os
import random
import re
import sqlite3
import sys
from contextlib import AsyncExitStack, closing
from statistics import quantiles

import aiohttp

from bench import contenders
from bench.contenders import TICKING_CAUCE, agent_of, cauce
from bench.sampling import Row, cpu_of, first_text, interleaved
from tests.support.command import CAUCE
from tests.support.long_answers import MODES
from tests.support.waiting import free_port

ARRIVALS_PER_SEC = 50
WORDS_IN_1_MB, WORDS_IN_10_MB = 136_500, 1_209_000


async def crowd(model):
    return [row for count in (500, 750, 1000) for row in await _crowd_of(count, model)]


async def _crowd_of(count, model, words=600):
    """A draft's lag is the age of the oldest delta that it is the first to show."""

    async def join(room):
        await asyncio.sleep(random.Random(room).uniform(0, count / ARRIVALS_PER_SEC))
        return await ours.turn(room, words, 50)

    cores = sorted(os.sched_getaffinity(0))
    async with cauce(model.url, count) as ours:
        await ours.turn(0)
        for thread in os.listdir(f"/proc/{ours.process.pid}/task"):  # noqa: PTH208
            os.sched_setaffinity(int(thread), cores[:1])
        os.sched_setaffinity(0, cores[1:] or cores)
        gc.disable()  # A pause of the benchmark's own would count as lag.
        turns = await asyncio.gather(*map(join, range(count)))
        gc.enable()
        os.sched_setaffinity(0, cores)
        peak = ours.megabytes("VmHWM")
    lags = []
    for room, turn in enumerate(turns):
        unseen = 0
        for at, last in turn.writes:
            lags.append((at - model.emitted[room][unseen]) * 1000)
            unseen = last + 1
    name = f"{count} conversations at 20 deltas/s, all whole"
    return [
        Row(f"{name}: p99 draft lag", "ms", [quantiles(lags, n=100)[-1]], most=1750),
        Row(f"{name}: peak memory", "MB", [peak], most=300),
    ]


async def growth(model):
    async def cpu_ms(room, words=5, pause=0):
        return await cpu_of(ours, ours.turn(room, words, pause)) * 1000

    rooms = iter(range(2, 10))
    async with cauce(model.url, 10) as ours:
        answer = await interleaved(
            2, lambda: cpu_ms(next(rooms), 10_000, 2), lambda: cpu_ms(next(rooms), 1000, 2)
        )
        for room, turns in enumerate((1000, 100)):
            for _ in range(turns):
                await ours.turn(room, 40)
        history = await interleaved(15, lambda: cpu_ms(0), lambda: cpu_ms(1))
    return [
        Row("CPU for an answer of 10,000 deltas", "ms", answer[0], "one of 1,000", answer[1], 12),
        Row("CPU for a turn after 1,000 turns", "ms", history[0], "one after 100", history[1], 1.5),
    ]


async def stalls(model, chars=300_000):
    async def served(mode, words):
        async with cauce(model.url, command=TICKING_CAUCE, mode=mode) as ours:
            await ours.turn(0)
            await ours.ask("reset")
            cpu = await cpu_of(ours, ours.turn(0, words))
            return await ours.ask("longest"), cpu

    async def costly():
        argv = [sys.executable, "-m", "bench.stalls", str(chars), ".", "matrix"]
        process = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
        lines, _ = await process.communicate()
        return max(float(line.split()[0]) for line in lines.splitlines())

    rows, cpu = [], {}
    for mode in MODES:
        hold, cpu[mode] = await served(mode, WORDS_IN_10_MB)
        rows.append(Row(f"Longest hold of the loop by 10 MB, `{mode}`", "ms", [hold], most=50))
    _, tenth = await served("partial", WORDS_IN_1_MB)
    return [
        *rows,
        Row("Longest hold by 300 kB of the costliest kinds", "ms", [await costly()], most=50),
        Row("CPU for an answer of 10 MB", "s", [cpu["partial"]], most=8),
        Row("CPU for an answer of 10 MB", "s", [cpu["partial"]], "one of 1 MB", [tenth], 12),
    ]


async def endurance(model, rooms=50, command=CAUCE):
    """Kept-alive connections follow the load, so the servers close the idle ones before each count.

    Any descriptor that is then left over, a socket too, is a leak.
    """

    async def twenty_turns(room):
        for _ in range(20):
            await ours.turn(room, 20)
        await ours.homeserver.say(room, "/new", 0).done.wait()

    async def sample():
        await asyncio.sleep(0.5)
        async with aiohttp.ClientSession() as http:
            metrics = await (await http.get(f"http://127.0.0.1:{port}/metrics")).text()
        model.connections.close_idle()
        ours.homeserver.connections.close_idle()
        await asyncio.sleep(0.5)
        return ours.megabytes(), float(re.search(r"(?m)^cauce_tasks (\S+)", metrics)[1]), ours.files

    port, samples = free_port(), []
    async with cauce(model.url, rooms, command=command, monitoring={"port": port}) as ours:
        for _ in range(10):
            await asyncio.gather(*map(twenty_turns, range(rooms)))
            samples.append(await sample())
    memory, tasks, files = zip(*samples, strict=True)
    return [
        Row("After 10,000 turns: memory", "MB", [memory[9]], "after 5,000", [memory[4]], 1.05),
        Row("After 10,000 turns: tasks", "", [tasks[9]], "after 5,000", [tasks[4]], 1.05),
        Row("Descriptors gained from turn 1,000 to 10,000", "", [max(files) - files[0]], most=0),
    ]


async def cluster(model):
    rooms = iter(range(100))
    remote = agent_of(model.url, runs_on="build")
    async with AsyncExitStack() as stack:
        nats = await stack.enter_async_context(contenders.nats_server())
        workers = [
            await stack.enter_async_context(contenders.worker(nats, remote)) for _ in range(4)
        ]
        far = await stack.enter_async_context(
            cauce(model.url, 200, remote, cluster=nats.settings("gateway"))
        )
        near = await stack.enter_async_context(cauce(model.url, 100))
        times = await interleaved(
            21, lambda: first_text(far, next(rooms)), lambda: first_text(near, next(rooms))
        )
        before = [each.cpu for each in (far, *workers)]
        await asyncio.gather(*(far.turn(room, 200, 50) for room in range(100, 200)))
        costs = [
            (each.cpu - spent) / 20_000 * 1e6
            for each, spent in zip((far, *workers), before, strict=True)
        ]
        with closing(sqlite3.connect(far.folder / "state/cauce.db")) as db:
            shares = db.execute(
                "SELECT count(*) FROM conversations WHERE room GLOB '!r1??:*'"
                " GROUP BY json_extract(state, '$.worker')"
            ).fetchall()
    assert len(shares) == 4, "a worker was given nothing"
    return [
        Row(
            "Added to the first text by a worker",
            "ms",
            [a - b for a, b in zip(*times, strict=True)],
            most=10,
        ),
        Row("Conversations on each of four workers, of 100", "", [count for (count,) in shares]),
        Row("CPU per delta with 100 conversations: gateway", "µs", costs[:1]),
        Row("CPU per delta with 100 conversations: workers", "µs", [sum(costs[1:])]),
    ]
