"""A webhook and a schedule that fire all through the storm, in a room of their own."""

import asyncio
import contextlib
import re
import secrets
import sqlite3
from collections import Counter
from itertools import pairwise

import aiohttp

from tests.support.script import Sleep
from tests.support.waiting import free_port

FAILURES = ("firings lost", "firings doubled")
EVERY_SECS = 1


class Triggers:
    def __init__(self, folder, chaos, deliveries):
        self.folder, self.chaos, self.deliveries = folder, chaos, deliveries
        self.port, self.env = free_port(), {"HOOK_SECRET": secrets.token_hex(16)}

    def config(self, channel, room, with_schedule=True):
        to = {"channel": channel, "room": room}
        hook = {"name": "ci", "webhook": {"secret_env": "HOOK_SECRET"}, "prompt": "Go.", "to": to}
        tick = {"name": "tick", "every": EVERY_SECS, "prompt": "Go.", "to": to}
        triggers = [hook, tick] if with_schedule else [hook]
        return {"triggers": triggers, "webhooks": {"port": self.port}}

    def respond(self, seen):
        """None for a person's message. It takes a while, so that kills land in it."""
        if delivery := re.search(r"> delivery (\d+)", seen.history):
            return [Sleep(0.3), f"hook{delivery[1]}end"]
        return [Sleep(0.1), "tickend"] if "[From schedule tick]" in seen.history else None

    async def deliver(self):
        """Each is sent until it is acknowledged, and some are sent again after that."""
        async with aiohttp.ClientSession() as http:
            for number in range(self.deliveries):
                for _ in range(self.chaos.rng.choice([1, 2])):
                    while not await self._is_taken(http, number):
                        await asyncio.sleep(0.2)
                    await asyncio.sleep(self.chaos.rng.uniform(0, 0.6))
                self.chaos.tally["deliveries"] += 1

    def all_are_answered(self):
        return not self._query("SELECT 1 FROM firings WHERE outcome IS NULL")

    def stored_times(self):
        """Those for which the schedule has fired."""
        rows = self._query("SELECT id FROM inbox WHERE id LIKE 'schedule tick:%' ORDER BY number")
        return [float(key.rpartition(":")[2]) for (key,) in rows]

    def judge(self, texts, times):
        """The schedule may leave times out only after a firing that said that it was late."""
        tally = self.chaos.tally
        answers = Counter(re.findall(r"hook(\d+)end", " ".join(texts)))
        ticks = [text for text in texts if "Schedule tick" in text and "is paused" not in text]
        set_aside = sum("Webhook ci" in text and "Set aside" in text for text in texts)
        tally["firings set aside"] = sum("Set aside" in text for text in texts)
        tally["times fired"] = len(times)
        tally["firings lost"] += max(self.deliveries - len(answers) - set_aside, 0)
        tally["firings lost"] += max(len(times) - len(ticks), 0)
        tally["firings doubled"] += sum(answers.values()) - len(answers)
        tally["firings doubled"] += max(len(ticks) - len(times), 0)
        for text, (earlier, later) in zip(ticks, pairwise(times), strict=False):
            beats = round((later - earlier) / EVERY_SECS, 1)
            tally["firings doubled"] += beats < 1
            tally["firings lost"] += beats > 1 and "late by" not in text

    async def _is_taken(self, http, number):
        headers = {"Authorization": f"Bearer {self.env['HOOK_SECRET']}"}
        headers["Idempotency-Key"] = str(number)
        url = f"http://127.0.0.1:{self.port}/hooks/ci"
        with contextlib.suppress(aiohttp.ClientError):
            async with http.post(url, data=f"delivery {number}", headers=headers) as response:
                return response.ok
        return False

    def _query(self, sql):
        with contextlib.closing(sqlite3.connect(self.folder / "state/cauce.db")) as store:
            return store.execute(sql).fetchall()
