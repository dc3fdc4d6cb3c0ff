"""Calls to one channel: the waits that its platform asks for, and retries of passing failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cauce.core.channel import Channel
from cauce.core.errors import ChannelError, RateLimited, StoreError, Unreachable
from cauce.core.monitor import Monitor
from cauce.waiting import cancel_all

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_RETRY_SECS = 0.25
LONGEST_RETRY_SECS = 4.0
_LONGEST_SPACING_SECS = 30.0
_CALM_SECS = 60.0
_GIVE_WAY_SECS = 0.25
_FAILING_AFTER_TRIES = 3


@dataclass
class _Limit:
    """A limit that was hit lately. Drafts keep well under it, so that answers find room."""

    resume_at: float = 0.0
    spacing: float = 0.0
    next_draft_at: float = 0.0
    answers_waiting: int = 0
    drafts: asyncio.Lock = field(default_factory=asyncio.Lock)


class RateLimitedChannel:
    """Makes every call to a channel.

    A gateway has one, so that a wait holds for every conversation that shares the limit. The
    gateway closes it before the channel.
    """

    def __init__(self, channel: Channel, monitor: Monitor | None = None) -> None:
        self.channel = channel
        self.monitor = monitor or Monitor()
        self._limits: dict[str | None, _Limit] = {}
        self._failing: dict[object, Unreachable] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._now = asyncio.get_running_loop().time

    @property
    def failure(self) -> Unreachable | None:
        """The error of a call that keeps failing and is still being repeated."""
        return next(iter(self._failing.values()), None)

    def must_wait(self, room: str) -> bool:
        return any(limit.resume_at > self._now() for limit in self._limits_on(room))

    async def draft_turn(self, room: str) -> None:
        """Wait until a draft may be written. Under a limit, conversations take turns."""
        for limit in self._limits_on(room):
            async with limit.drafts:
                while (wait := limit.next_draft_at - self._now()) > 0 or limit.answers_waiting:
                    await asyncio.sleep(wait if wait > 0 else limit.spacing)
                limit.next_draft_at = self._now() + limit.spacing

    async def spare_turn(self, room: str) -> None:
        """Wait until the drafts that wait now, and every answer, have had their turn."""
        for limit in self._limits_on(room):
            await self._outwait(limit)
            async with limit.drafts:
                pass
            await self._outwait(limit)

    def in_background(self, calls: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For calls that may outlast their reply. They must end by themselves, or at `close`."""
        task = asyncio.create_task(calls)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def close(self) -> None:
        await cancel_all(self._background)

    async def attempt(
        self, room: str, call: Callable[[], Awaitable[T]], slows_drafts: bool = True
    ) -> T:
        """Make the call once, after any wait. A bug in the channel counts as a refusal.

        Each rate limit doubles the time between drafts, unless `slows_drafts` is false. That is
        for a few calls in a row, which meet the limit however slow the drafts are.
        """
        while waits := [each for each in self._limits_on(room) if each.resume_at > self._now()]:
            waits[0].answers_waiting += 1
            try:
                await asyncio.sleep(waits[0].resume_at - self._now())
            finally:
                waits[0].answers_waiting -= 1
        try:
            return await call()
        except RateLimited as refusal:
            self._note(refusal, slows_drafts)
            raise
        except (ChannelError, StoreError):
            raise
        except Exception as error:
            log.exception("%s: a call failed unexpectedly", self.channel.name)
            raise ChannelError("the channel hit a bug, which cauce's log shows") from error

    async def retry(
        self,
        room: str,
        call: Callable[[], Awaitable[T]],
        draft: bool = False,
        max_failures: int | None = None,
        slows_drafts: bool = True,
    ) -> T:
        """Repeat the call until it succeeds, is refused for good, or reaches `max_failures`.

        A `draft` gives up at a rate limit, unless an earlier try may have taken effect.
        """
        pause, failures = FIRST_RETRY_SECS, 0
        try:
            while True:
                try:
                    return await self.attempt(room, call, slows_drafts)
                except RateLimited:
                    if draft and not failures:
                        raise
                except Unreachable as error:
                    failures += 1
                    if failures == max_failures:
                        raise
                    if failures == 1:
                        log.warning("%s: %s; trying again", self.channel.name, error)
                    if failures >= _FAILING_AFTER_TRIES:
                        self._failing[call] = error
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, LONGEST_RETRY_SECS)
        finally:
            self._failing.pop(call, None)

    async def _outwait(self, limit: _Limit) -> None:
        while (wait := limit.resume_at - self._now()) > 0 or limit.answers_waiting:
            await asyncio.sleep(max(wait, 0) + _GIVE_WAY_SECS)

    def _note(self, refusal: RateLimited, slows_drafts: bool) -> None:
        for room in list(self._limits):
            self._limits_on(room)
        wait, now = max(refusal.retry_after, 0.05), self._now()
        limit = self._limits.setdefault(refusal.room, _Limit())
        if limit.resume_at <= now and (slows_drafts or not limit.spacing):
            limit.spacing = min(2 * max(limit.spacing, wait), _LONGEST_SPACING_SECS)
        limit.resume_at = max(limit.resume_at, now + wait)
        limit.next_draft_at = limit.resume_at + limit.spacing / 2
        self.monitor.rate_limited(self.channel.name, wait)

    def _limits_on(self, room: str | None) -> list[_Limit]:
        """The whole account's and the room's own. One that has long been calm is forgotten."""
        if not self._limits:
            return []
        for key in (None, room):
            if key in self._limits and self._now() > self._limits[key].resume_at + _CALM_SECS:
                del self._limits[key]
        return [self._limits[key] for key in (None, room) if key in self._limits]
