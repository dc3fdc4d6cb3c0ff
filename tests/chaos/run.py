"""Real `cauce serve` and real Synapse, under SIGKILL, a faulty proxy and cut model streams.

`make chaos ARGS="--turns 400 --seed 2"`. The seed fixes the messages and the odds of each fault;
where a fault lands also depends on timing. A busy machine may finish no turn between two kills, so
the faults stop after a set time, and an undisturbed service answers what is left.
"""

import argparse
import asyncio
import contextlib
import io
import random
import re
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import aiohttp

from tests.chaos.triggers import FAILURES as TRIGGER_FAILURES
from tests.chaos.triggers import Triggers
from tests.support.agents import agent_entry, api_environment
from tests.support.command import CAUCE, service, write_config
from tests.support.model_server import ModelServer, serving
from tests.support.proxy import faulty_proxy
from tests.support.script import Call, Cut, Sleep
from tests.support.synapse import User, homeserver
from tests.support.waiting import running, until

FAILURES = ("unanswered", "doubled", "incomplete", "tools run twice", "frozen", "orphans")
FAILURES += TRIGGER_FAILURES
WORDS = 12
RECEIPT = r"\*\*Changed \d+ file"
STORM_SECONDS_PER_TURN = 2
DRAIN_SECONDS = 120
SABOTAGED = (
    *(sys.executable, "-c"),
    "import asyncio, cauce.cli.main, cauce.store.inbox as inbox\n"
    "import cauce.gateway.triggers.webhooks as webhooks\nwebhooks._KEYS = ()\n"
    "inbox.StoredInbox.save_slot = lambda *args: asyncio.sleep(0)\ncauce.cli.main.main()",
)
"""It has no outbox, and takes no notice of a delivery's name."""


class Chaos:
    def __init__(self, seed, turns):
        self.rng = random.Random(seed)
        self.with_tool = [self.rng.random() < 0.3 for _ in range(turns)]
        self.tally = Counter(dict.fromkeys(FAILURES, 0))
        self.stormy, self.down_until = True, 0

    def fault(self, request):
        if self.stormy and self.rng.random() < 0.003:
            self.down_until = time.monotonic() + 2
        odds = {None: 88, 0.2: 4, "down": 4, "lost": 4}
        [chosen] = self.rng.choices(list(odds), list(odds.values())) if self.stormy else [None]
        chosen = "down" if time.monotonic() < self.down_until else chosen
        self.tally[
            {0.2: "429s", "down": "503s", "lost": "lost responses"}.get(chosen, "calls")
        ] += 1
        return chosen

    def respond(self, seen):
        *_, after = re.split(r"task (?=\d+\.)", seen.history)
        number = int(re.match(r"\d+", after)[0])
        if self.with_tool[number] and "ran-ok" not in after:
            # The daemon is there to become an orphan if it can.
            command = f"echo {number} >> ran; setsid sleep 600 >&- 2>&- & sleep 0.2; echo ran-''ok"
            name = "Bash" if "max_tokens" in seen.body else "bash"
            return [Call(name, {"command": command})]
        steps = [step for n in range(WORDS) for step in (f"t{number}w{n} ", Sleep(0.04))]
        if self.stormy and self.rng.random() < 0.15:
            self.tally["cut streams"] += 1
            return [*steps[: self.rng.randrange(2, WORDS)], Cut()]
        return [*steps, f"t{number}end"]

    async def talk(self, me, bot, room, numbers):
        """Sometimes a message is sent before the last one is answered."""
        for count, number in enumerate(numbers, 1):
            await me.say(room, f"task {number}.")
            if count == len(numbers) or self.rng.random() < 0.7:
                while len(outcomes(await me.reads(room, bot))) < count:
                    await asyncio.sleep(0.25)

    def judge(self, texts, numbers):
        ended = outcomes(texts)
        self.tally["unanswered"] += max(len(numbers) - len(ended), 0)
        self.tally["doubled"] += max(len(ended) - len(numbers), 0)
        for number, text in zip(numbers, ended, strict=False):
            whole = [*(f"t{number}w{n}" for n in range(WORDS)), f"t{number}end"]
            if "Interrupted by a restart" in text or "Set aside" in text:
                self.tally["set aside" if "Set aside" in text else "interrupted"] += 1
            else:
                self.tally[
                    "whole" if re.findall(r"t\d+(?:w\d+|end)", text) == whole else "incomplete"
                ] += 1
        receipts = sum(bool(re.match(RECEIPT, text)) for text in texts)
        due = sum(self.with_tool[n] for n in numbers if f"t{n}end" in "".join(ended))
        self.tally["doubled"] += max(receipts - due, 0)
        self.tally["incomplete"] += max(due - receipts, 0)
        closed = re.compile(
            rf"⏳ Queued|↻ cauce restarted|✅ Finished|{RECEIPT}|(?s:.*)\(interrupted\)$"
        )
        self.tally["frozen"] += sum(text not in ended and not closed.match(text) for text in texts)


def outcomes(texts):
    return [text for text in texts if re.search(r"t\d+end|⚠ [A-Z]", text)]


def stored_cursors(folder):
    with contextlib.closing(sqlite3.connect(folder / "state/cauce.db")) as store:
        return store.execute("SELECT count(*) FROM channel_values").fetchone()[0]


def processes_of(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"HOME={folder}/home\0".encode() in (process / "environ").read_bytes():
                found += [int(process.name)] * running(int(process.name))
    return found


async def storm(synapse, folder, turns, seed, outbox=True, lives=(1.0, 5.0)):
    chaos, model = Chaos(seed, turns), ModelServer()
    triggers = Triggers(folder, chaos, deliveries=turns // 4)
    model.otherwise = lambda seen: triggers.respond(seen) or chaos.respond(seen)
    (folder / "work").mkdir()
    async with (
        aiohttp.ClientSession() as http,
        serving(model.app) as api,
        faulty_proxy(synapse, chaos.fault) as proxy,
    ):
        me, *bots = [await User(http, synapse).register(name) for name in ("me", "api", "cli")]
        shared = {"type": "matrix", "homeserver": proxy, "allow_from": me.id}
        shared |= {"draft_update_interval_ms": 100, "max_messages_per_minute": 10_000}
        retries = {"env": {"CLAUDE_CODE_MAX_RETRIES": 10}, "allowed_tools": "bash"}
        env = api_environment(api) | {f"TOKEN{n}": bot.token for n, bot in enumerate(bots)}
        env |= triggers.env
        fired_in = await me.room_with(bots[0])
        configure = partial(
            write_config,
            folder,
            agents=[
                agent_entry("openai/m", "a0", max_retries=10, allowed_tools="bash"),
                agent_entry("claude-code", "a1", **retries),
            ],
            channels=[
                shared
                | {"id": f"c{n}", "agent": f"a{n}", "user_id": bot.id, "token_env": f"TOKEN{n}"}
                for n, bot in enumerate(bots)
            ],
        )
        places = [(bot, await me.room_with(bot)) for bot in [bots[0]] * 5 + [bots[1]]]
        shares = [range(turns)[n :: len(places)] for n in range(len(places))]

        def serve(ready="ready"):
            return service(folder, env=env, ready=ready, command=CAUCE if outbox else SABOTAGED)

        configure()
        async with serve():
            for bot, room in [*places, (bots[0], fired_in)]:
                await me.await_member(room, bot)
            # Without a cursor, the next start would take the first messages for old history.
            await until(lambda: stored_cursors(folder) == len(bots))
        configure(**triggers.config("c0", fired_in))
        talking = asyncio.gather(
            triggers.deliver(),
            *(chaos.talk(me, *p, s) for p, s in zip(places, shares, strict=True)),
        )
        storm_ends = time.monotonic() + turns * STORM_SECONDS_PER_TURN
        while not talking.done() and time.monotonic() < storm_ends:
            async with serve() as process:
                await asyncio.wait([talking], timeout=chaos.rng.uniform(*lives))
                process.kill()
                chaos.tally["kills"] += 1
        chaos.stormy = False
        for bot, room in places:
            chaos.tally["ended in storm"] += len(outcomes(await me.reads(room, bot)))
        async with serve():
            with contextlib.suppress(TimeoutError):  # The judge counts what never came.
                await asyncio.wait_for(talking, DRAIN_SECONDS)
        configure(**triggers.config("c0", fired_in, with_schedule=False))
        async with serve():
            with contextlib.suppress(TimeoutError):
                await until(triggers.all_are_answered, DRAIN_SECONDS)
            await asyncio.sleep(3)  # For anything that would come twice.
        triggers.judge(await me.reads(fired_in, bots[0]), triggers.stored_times())
        for (bot, room), share in zip(places, shares, strict=True):
            chaos.judge(await me.reads(room, bot), share)
    ran = Counter(
        (folder / "work/ran").read_text().split() if (folder / "work/ran").exists() else []
    )
    chaos.tally["tools run"] = len(ran)
    chaos.tally["tools run twice"] = sum(count > 1 for count in ran.values())
    chaos.tally["orphans"] = len(processes_of(folder))
    return chaos.tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=240)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    failed = {}
    with tempfile.TemporaryDirectory() as top, homeserver(Path(top)) as synapse:
        for outbox, turns in ((True, options.turns), (False, 36)):
            (folder := Path(top, str(outbox))).mkdir()
            with contextlib.redirect_stdout(io.StringIO()):
                tally = asyncio.run(storm(synapse, folder, turns, options.seed, outbox))
            print(f"{turns} turns, {'as shipped' if outbox else 'sabotaged'}:")
            print("".join(f"  {name:16}{count:6}\n" for name, count in tally.items()))
            failed[outbox] = {name for name in FAILURES if tally[name]}
    if not (failed[False] & set(TRIGGER_FAILURES) and failed[False] - set(TRIGGER_FAILURES)):
        sys.exit("A sabotage went unnoticed, so the check proves nothing. Try another seed.")
    sys.exit(bool(failed[True]))


if __name__ == "__main__":
    main()
