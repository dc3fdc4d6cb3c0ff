import asyncio
import inspect

import pytest

from cauce.process.deadline import Deadline, TurnInterrupted
from tests.support.clock import simulate


async def reason_of(wait):
    with pytest.raises(TurnInterrupted) as raised:
        await wait
    return raised.value.reason


async def test_work_is_not_begun_after_a_stop():
    deadline, begun = Deadline(None), []

    async def work():
        begun.append(1)

    deadline.stop()
    assert await reason_of(deadline.within(coroutine := work())) == "cancelled"
    assert not begun and inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED
    await reason_of(deadline.within(future := asyncio.Future()))
    assert future.cancelled()


async def test_nor_once_the_time_is_up_though_the_timer_has_not_run():
    async def work():
        return "done"

    with Deadline(0) as deadline:
        assert await reason_of(deadline.within(work())) == "timeout"


def test_a_pause_is_not_counted():
    async def main():
        now = asyncio.get_running_loop().time
        began = now()
        with Deadline(4) as deadline:
            await deadline.within(asyncio.sleep(1))
            deadline.pause(True)
            await deadline.within(asyncio.sleep(100))
            deadline.pause(False)
            return await reason_of(deadline.within(asyncio.sleep(100))), now() - began

    assert simulate(main()) == ("timeout", pytest.approx(104))


async def test_a_cancellation_from_outside_wins_over_a_stop():
    deadline = Deadline(None)
    task = asyncio.create_task(deadline.within(asyncio.Event().wait()))
    await asyncio.sleep(0)
    deadline.stop()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
