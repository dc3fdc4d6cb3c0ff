"""A webhook and a schedule that fire all through the storm, in a web room of their own."""

import asyncio
import re
import secrets
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import aiohttp

from tests.chaos.tally import DELIVERIES, FIRINGS_DOUBLED, FIRINGS_LOST, TIMES_FIRED
from tests.support.script import Sleep

ROOM = "firings"
PORT = 19_999
EVERY_SECS = 3


def answer_to(history):
    """None for a person's message. It takes a while, so that kills land in it."""
    if delivery := re.search(r"> delivery (\d+)", history):
        return [Sleep(0.3), f"hook{delivery[1]}end"]
    return [Sleep(0.3), "tickend"] if "[From schedule tick]" in history else None


class Triggers:
    def __init__(self, deliveries, tally):
        self.env = {"HOOK_SECRET": secrets.token_hex(16)}
        self._deliveries = deliveries
        self._tally = tally

    def config(self, channel, with_schedule=True):
        to = {"channel": channel, "room": ROOM}
        hook = {"name": "ci", "webhook": {"secret_env": "HOOK_SECRET"}, "prompt": "Go.", "to": to}
        tick = {"name": "tick", "every": EVERY_SECS, "prompt": "Go.", "to": to}
        triggers = [hook, tick] if with_schedule else [hook]
        return {"triggers": triggers, "webhooks": {"port": PORT}}

    async def deliver(self, progress):
        """They keep pace with `progress()`, from 0 to 1. Every other one is sent twice."""
        async with aiohttp.ClientSession() as http:
            for number in range(self._deliveries):
                while progress() < number / self._deliveries:
                    await asyncio.sleep(0.2)
                for _ in range(2 - number % 2):
                    while not await self._is_taken(http, number):
                        await asyncio.sleep(0.2)
                self._tally[DELIVERIES] += 1

    async def _is_taken(self, http, number):
        headers = {"Authorization": f"Bearer {self.env['HOOK_SECRET']}"}
        headers["Idempotency-Key"] = str(number)
        url = f"http://127.0.0.1:{PORT}/hooks/ci"
        with suppress(aiohttp.ClientError):
            async with http.post(url, data=f"delivery {number}", headers=headers) as response:
                return response.ok
        return False


def stored_times(store):
    """Those for which the schedule has fired."""
    rows = store.query("SELECT id FROM inbox WHERE id LIKE 'schedule tick:%' ORDER BY number")
    return [float(key.rpartition(":")[2]) for (key,) in rows]


def judge(texts, times, tally):
    """The schedule may leave times out only after a firing that said that it was late."""
    answers = Counter(re.findall(r"hook(\d+)end", " ".join(texts)))
    ticks = [text for text in texts if "Schedule tick" in text and _is_an_ending(text)]
    set_aside = sum("Webhook ci" in text and "Set aside" in text for text in texts)
    tally[TIMES_FIRED] = len(times)
    tally[FIRINGS_LOST] += max(tally[DELIVERIES] - len(answers) - set_aside, 0)
    tally[FIRINGS_LOST] += max(len(times) - len(ticks), 0)
    tally[FIRINGS_DOUBLED] += sum(answers.values()) - len(answers)
    tally[FIRINGS_DOUBLED] += max(len(ticks) - len(times), 0)
    for text, (earlier, later) in zip(ticks, pairwise(times), strict=False):
        beats = round((later - earlier) / EVERY_SECS, 1)
        tally[FIRINGS_DOUBLED] += beats < 1
        tally[FIRINGS_LOST] += beats > 1 and "late by" not in text


def _is_an_ending(text):
    return "tickend" in text or "Set aside" in text
