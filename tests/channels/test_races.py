"""A race on each chat platform: one live message, then one table whose buttons work."""

from tests.support.platforms.choice import everywhere
from tests.support.races import FIX, RACER, run
from tests.support.script import Hold
from tests.support.waiting import until


@everywhere
async def test_the_live_message_gives_way_to_a_table_with_buttons(platform, scripts, shop):
    first, second = Hold(), Hold()
    scripts.will("m", [first, *run(FIX)], [second, "Nothing to do."])
    async with platform.serve(**RACER) as gateway:
        await platform.say("!race main,main Fix the cart")
        await first.reached.wait()
        await second.reached.wait()
        first.go.set()
        [live] = await platform.shows("check passed")
        assert live.count("Racing") == live.count("working") == 1
        second.go.set()
        await until(lambda: not gateway.running)
        [table] = await platform.reads()
        assert "Recommended" in table and "Racing" not in table
        await platform.press("/pick 2")
        await platform.shows("Picked attempt 2")
