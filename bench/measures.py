"""Each measure gives rows. Contenders take turns, so that a noisy moment falls on both."""

import asyncio
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter, process_time
from typing import NamedTuple

import aiohttp

from bench import contenders
from bench.contenders import TICKING_CAUCE, agent_of, cauce, client, nanobot, sdk_client, started
from tests.support.bug_fix import SETUP, commit_project, the_task
from tests.support.command import make_repository
from tests.support.long_answers import MODES
from tests.support.tools import shell
from tests.support.waiting import free_port

QUIET_SECS = 1.5
"""Between samples, so that what one contender still does, such as a refill, is over."""
ARRIVALS_PER_SEC = 50
WORDS_IN_1_MB, WORDS_IN_10_MB = 136_500, 1_209_000


class Row(NamedTuple):
    name: str
    unit: str
    ours: list[float]
    against: str = ""
    theirs: list[float] = ()
    most: float | None = None
    """The target: for the ratio of the medians, or for our figure if it stands alone."""

    @property
    def score(self):
        return median(self.ours) / (median(self.theirs) if self.theirs else 1)


async def interleaved(count, *samplers, rest=0.2):
    """The first round warms each up, and is dropped."""
    rounds = []
    for _ in range(count + 1):
        rounds.append([])
        for sample in samplers:
            await asyncio.sleep(rest)
            rounds[-1].append(await sample())
    return [list(column) for column in zip(*rounds[1:], strict=True)]


async def first_text(running, room=0):
    return (await running.turn(room)).first_text_ms


async def cpu_of(running, work):
    before = running.cpu
    await work
    await asyncio.sleep(0.5)
    return running.cpu - before


def cpu_of_the_machine():
    """Seconds, less this process's. No process's own figure holds a sandbox's end."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - process_time()


async def claude(model):
    rooms = iter(range(1, 20))
    async with (
        cauce(model.url, 20, agent_of(model.url, "claude-code")) as ours,
        sdk_client(model.url) as sdk,
        client(model.url) as bare,
    ):
        new, cold, connected = await interleaved(
            15,
            lambda: first_text(ours, next(rooms)),
            lambda: sdk.ask("sdk_query"),
            lambda: sdk.ask("sdk_connected", QUIET_SECS),
            rest=QUIET_SECS,
        )
        await ours.turn(0)
        await asyncio.sleep(QUIET_SECS)
        await bare.ask("bare_claude")
        later = await interleaved(41, lambda: first_text(ours), lambda: bare.ask("bare_claude"))
        await bare.ask("close_claude")
    return [
        Row("Claude Code, new conversation", "ms", new, "the SDK, connected ahead", connected, 1.2),
        Row("Claude Code, new conversation", "ms", new, "the SDK's cold query()", cold, 0.3),
        Row("Claude Code, later turn", "ms", later[0], "a bare live process", later[1], 1.3),
    ]


async def matrix(model):
    async def per_delta(running, turn):
        extra = await cpu_of(running, turn(2005)) - await cpu_of(running, turn(5))
        return extra / 2000 * 1e6

    async with cauce(model.url) as ours, nanobot(model.url) as theirs, client(model.url) as bare:
        first = await interleaved(15, lambda: first_text(ours), lambda: first_text(theirs))
        cpu = await interleaved(
            3,
            lambda: per_delta(ours, lambda words: ours.turn(0, words, 2)),
            lambda: per_delta(bare, lambda words: bare.ask("lines", words, 2)),
            lambda: per_delta(theirs, lambda words: theirs.turn(0, words, 2)),
        )
    return [
        Row("Matrix message to first text", "ms", first[0], "nanobot", first[1], 0.1),
        Row("CPU per delta, 2 ms apart", "µs", cpu[0], "a bare line reader", cpu[1], 1.2),
        Row("CPU per delta, 2 ms apart", "µs", cpu[0], "nanobot", cpu[2]),
    ]


async def decoding(model):
    rows = []
    async with client(model.url) as ours, sdk_client(model.url) as theirs:
        for api in ("openai", "anthropic"):
            found = await interleaved(
                5,
                lambda api=api: ours.ask("decode", "cauce", api, 20_000),
                lambda api=api: theirs.ask("decode", "sdk", api, 20_000),
            )
            rows.append(
                Row("Decoding a burst, per delta", "µs", found[0], f"the {api} SDK", found[1], 0.2)
            )
    return rows


async def starting(model):
    async def start(contender):
        async with contender(model.url) as running:
            await asyncio.sleep(1)
            return running.ready_ms, running.megabytes()

    async def libraries():
        began = perf_counter()
        async with started([sys.executable, "-c", "import nio; print()"]) as running:
            await running.process.stdout.readline()
            return (perf_counter() - began) * 1000

    ours, theirs, floor = await interleaved(
        7, lambda: start(cauce), lambda: start(nanobot), libraries
    )
    return [
        Row("Start to ready", "ms", [each[0] for each in ours], "importing matrix-nio", floor, 1.25)
    ] + [
        Row(name, unit, [each[at] for each in ours], "nanobot", [each[at] for each in theirs], most)
        for at, (name, unit, most) in enumerate(
            [("Start to ready", "ms", 0.3), ("Idle memory", "MB", 0.6)]
        )
    ]


async def crowd(model, count=1000, words=600):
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
        turns = await asyncio.gather(*map(join, range(count)))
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


async def endurance(model, rooms=50):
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
    async with cauce(model.url, rooms, monitoring={"port": port}) as ours:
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


async def sandbox(model, commands=60):
    """Each agent beside itself with no sandbox, in worktrees of a repository of 20,000 commits."""

    def contender(name, confined):
        agent = agent_of(model.url, name)
        agent["model_config"] |= {"working_dir": "{{worktree}}", "worktree": {"repo": repository}}
        agent["model_config"] |= {"sandbox": confined, "allowed_tools": ["bash"]}
        return cauce(model.url, 40, agent)

    async def new_conversation(running):
        return await first_text(running, next(running.rooms))

    async def with_no_spare(running):
        """The second of two that begin together."""
        both = [asyncio.create_task(new_conversation(running)) for _ in range(2)]
        return max(await asyncio.gather(*both))

    async def per_command(running, name):
        before = cpu_of_the_machine()
        model.calls = [shell(name, f"echo {number}") for number in range(commands)]
        await running.turn(0)
        await asyncio.sleep(0.5)
        return (cpu_of_the_machine() - before) / commands * 1000

    rows, without = [], "no sandbox"
    with tempfile.TemporaryDirectory() as repository:
        contenders.long_history(repository)
        for name, title in (("claude-code", "Claude Code"), ("openai/m", "a model API")):
            async with contender(name, True) as inside, contender(name, False) as outside:
                pair = (inside, outside)
                for each in pair:
                    each.rooms = iter(range(1, 40))
                    await each.turn(0)
                cpu = await interleaved(
                    5, *(partial(per_command, each, name) for each in pair), rest=QUIET_SECS
                )
                new = await interleaved(
                    9, *(partial(new_conversation, each) for each in pair), rest=QUIET_SECS
                )
                cold = await interleaved(
                    5, *(partial(with_no_spare, each) for each in pair), rest=QUIET_SECS
                )
            rows.append(
                Row(f"Sandbox, {title}: new conversation", "ms", new[0], without, new[1], 1.25)
            )
            rows.append(
                Row(f"Sandbox, {title}: two at once", "ms", cold[0], without, cold[1], 1.25)
            )
            name_of_row = f"Sandbox, {title}: CPU for a command"
            if name == "claude-code":
                rows.append(Row(name_of_row, "ms", cpu[0], without, cpu[1], 1.15))
            else:
                added = [a - b for a, b in zip(*cpu, strict=True)]
                rows.append(Row(f"{name_of_row}, added", "ms", added, most=25))
    return rows


async def bug_fix(model):
    """From the message to the text after the last call. Each side's process is started ahead."""

    async def timed(turn, scratch):
        model.calls = the_task(scratch)
        milliseconds = await turn()
        sent = model.last_request
        assert sent.count(b"FAILED (failures=1)") == 2 and b'"is_error":true' not in sent
        return milliseconds

    async def in_the_sandbox():
        return await timed(partial(first_text, ours, next(rooms)), "/tmp/repro.py")

    async def allowing_all():
        with tempfile.TemporaryDirectory() as top:
            folder = Path(top, "shop")
            clone = f"git clone -q {repository} shop && cd shop && {SETUP}"
            identity = "git config user.name A && git config user.email a@example.org"
            subprocess.run(["sh", "-c", f"{clone} && {identity}"], cwd=top, check=True)
            await bare.ask("claude_allowing_all", folder)
            await asyncio.sleep(QUIET_SECS)
            milliseconds = await timed(partial(bare.ask, "bare_claude"), f"{top}/repro.py")
            await bare.ask("close_claude")
        return milliseconds

    rooms, agent = iter(range(10)), agent_of(model.url, "claude-code")
    with tempfile.TemporaryDirectory() as repository:
        make_repository(repository)
        commit_project(Path(repository))
        worktree = {"repo": repository, "setup": SETUP}
        agent["model_config"] |= {"working_dir": "{{worktree}}", "worktree": worktree}
        agent["model_config"] |= {"sandbox": True}
        async with cauce(model.url, 10, agent) as ours, client(model.url) as bare:
            inside, free = await interleaved(7, in_the_sandbox, allowing_all, rest=QUIET_SECS)
    return [Row("A bug fix of 30 calls, in the sandbox", "ms", inside, "the bare CLI", free, 1.25)]


async def snapshots(model):
    """A turn whose one command changes nothing, beside the same turn with no snapshots."""

    def contender(settings, command):
        agent = agent_of(model.url)
        agent["model_config"] |= settings | {"allowed_tools": ["bash"]}
        return cauce(model.url, 12, agent, command, mode="off")

    async def idle_command(running):
        model.calls = [shell("openai/m", "true")]
        return (await running.turn(running.room)).last_text_ms

    async def in_a_new_conversation(running):
        running.room += 1
        await running.turn(running.room)  # Its folder is made now, which is not timed.
        return await idle_command(running)

    async def added_by(pair, count, sample, thinking_secs):
        model.thinking_secs = thinking_secs
        times = await interleaved(count, *(partial(sample, each) for each in pair), rest=QUIET_SECS)
        model.thinking_secs = 0
        return [a - b for a, b in zip(*times, strict=True)]

    rows = []
    with tempfile.TemporaryDirectory() as repository:
        contenders.many_files(repository)
        worktree = {"working_dir": "{{worktree}}", "worktree": {"repo": repository}}
        kinds = {
            "Plain folder": {"working_dir": repository},
            "Linked worktree": worktree,
            "Private clone": worktree | {"sandbox": True},
        }
        for title, settings in kinds.items():
            async with (
                contender(settings, contenders.CAUCE) as ours,
                contender(settings, contenders.UNRECORDED_CAUCE) as without,
            ):
                ours.room = without.room = -1
                for secs, pace in ((2, "after 2 s"), (0, "at once")):
                    first = await added_by((ours, without), 5, in_a_new_conversation, secs)
                    later = await added_by((ours, without), 7, idle_command, secs)
                    rows.append(Row(f"{title}, first call {pace}", "ms", first, most=100))
                    rows.append(Row(f"{title}, later turn's call {pace}", "ms", later, most=100))
    return rows


ALL = [
    *(claude, matrix, decoding, starting, crowd, growth, stalls, endurance, cluster, sandbox),
    *(bug_fix, snapshots),
]
