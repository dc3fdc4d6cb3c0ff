"""The one live message that shows all of a race's attempts."""

import asyncio
import textwrap
from functools import partial

from msgspec.structs import replace

from cauce.core.events import Notice
from cauce.core.race import Attempt, Race
from cauce.core.state import WORKDIR
from cauce.delivery.pacing import paced
from cauce.delivery.reply import Reply
from cauce.gateway.races import wording
from cauce.gateway.races.lane import Lane
from cauce.output.pacing import size_of
from cauce.output.policy import OutputPolicy
from cauce.output.wording import tool_line
from cauce.waiting import is_set_within

LEAST_PAUSE_SECS = 0.5
_PAUSE_BY_AGE = 1 / 20
"""Steps are shown ever less often, so that an hour takes fewer edits than a message allows."""
_NOTICE_CHARS = 200


class Board:
    """Keeps the draft of the race's reply up to date. A `RaceRun` owns it."""

    def __init__(self, race: Race, reply: Reply, policy: OutputPolicy, limits: str) -> None:
        self.lanes: dict[int, Lane] = {}
        self._race = race
        self._reply = reply
        self._policy = paced(policy)
        self._limits = limits
        self._has_news = asyncio.Event()
        self._is_urgent = asyncio.Event()

    def note_step(self) -> None:
        self._has_news.set()

    def note_result(self) -> None:
        self._has_news.set()
        self._is_urgent.set()

    async def keep_showing(self) -> None:
        """Until it is cancelled."""
        now = asyncio.get_running_loop().time
        began = now()
        while True:
            self._has_news.clear()
            self._is_urgent.clear()
            await self._show()
            pause = max(LEAST_PAUSE_SECS, (now() - began) * _PAUSE_BY_AGE)
            await is_set_within(self._is_urgent, pause)
            await self._has_news.wait()

    async def _show(self) -> None:
        doing = {number: await self._doing(lane) for number, lane in list(self.lanes.items())}
        race = replace(self._race, attempts=list(map(self._so_far, self._race.attempts)))
        await self._reply.show_board(wording.board(race, doing, self._limits, self._policy.redact))

    def _so_far(self, attempt: Attempt) -> Attempt:
        lane = self.lanes.get(attempt.number)
        return replace(attempt, spent=lane.spent) if lane else attempt

    async def _doing(self, lane: Lane) -> str:
        policy, event = self._policy, lane.doing
        if lane.is_asking:
            return "❓ Waits for your answer"
        if event is None:
            return ""
        if isinstance(event, Notice):
            said = await policy.redact_paced(event.text)
            return textwrap.shorten(said, _NOTICE_CHARS, placeholder="…")
        make_line = partial(
            tool_line, event, policy.redact_data, WORKDIR.read(lane.conversation.state)
        )
        return await policy.line(await policy.pacer.run(size_of(event), make_line), "tool")
