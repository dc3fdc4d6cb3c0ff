"""cauce beside other programs that do the same job, and beside the floor."""

import asyncio
import sys
from time import perf_counter

from bench.contenders import agent_of, cauce, client, nanobot, sdk_client, started
from bench.sampling import QUIET_SECS, Row, cpu_of, first_text, interleaved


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
