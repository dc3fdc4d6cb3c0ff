"""Several agents behind one bot."""

import pytest

from cauce import ConfigError
from cauce.app.setup import read_config
from cauce.plugin import Address
from tests.support.agents import agent_entry
from tests.support.command import write_config
from tests.support.memory_channel import MemoryChannel
from tests.support.script import Hold

OTHERS = [agent_entry("openai/blog-model", "Blog"), agent_entry("openai/x", "unlisted")]


@pytest.fixture
def room(model):
    model.otherwise = lambda seen: [f"from {seen.body['model']}"]
    return MemoryChannel(agents=["main", "Blog"])


async def test_each_keeps_its_conversation_and_the_choice_outlasts_a_restart(
    serving_in, model, room
):
    async with serving_in(room, others=OTHERS):
        await room.talk("about the cart")
        listed = await room.talk("/agent")
        assert "`main`, on `openai/m` (**answers here**)" in listed and "unlisted" not in listed
        assert "no such agent" in await room.talk("/agent unlisted")
        assert "**Blog** answers here now, in a new" in await room.talk("/agent BLOG")
        assert await room.talk("about the post") == "from blog-model"
        assert await room.talk("hello", address=Address("other")) == "from m"
    async with serving_in(room, others=OTHERS):
        assert await room.talk("more") == "from blog-model"
        assert "post" in model.seen[-1].history and "cart" not in model.seen[-1].history
        assert "cart" not in await room.talk("/sessions")
        assert "goes on after 1 turn" in await room.talk("/agent main")
        assert await room.talk("more") == "from m" and "cart" in model.seen[-1].history


async def test_a_new_thread_follows_its_room_and_an_old_one_stays(serving_in, room):
    old, new = Address("room", "old"), Address("room", "new")
    async with serving_in(room, others=OTHERS):
        await room.talk("hello", address=old)
        await room.talk("/agent blog")
    async with serving_in(room, others=OTHERS):
        assert await room.talk("hello", address=old) == "from m"
        assert await room.talk("hello", address=new) == "from blog-model"
        await room.talk("/agent main", address=new)
        assert await room.talk("hello", address=new) == "from m"
        assert await room.talk("hello") == "from blog-model"


async def test_a_switch_waits_for_the_turn_and_a_list_does_not(serving_in, model, room):
    model.will(hold := Hold(), "One.")
    async with serving_in(room, others=OTHERS):
        await room.say("one")
        await hold.reached.wait()
        for text in ("/agent blog", "two", "/agent"):
            await room.say(text)
        await room.shows("`openai/m` (**answers here**)")
        hold.go.set()
        assert (await room.settled())[-1] == "from blog-model"


async def test_no_other_agent_takes_a_message_for_one_that_is_gone(serving_in, model, room):
    async with serving_in(room, others=OTHERS):
        await room.talk("/agent blog")
    async with serving_in(room := MemoryChannel(), others=OTHERS):
        assert "is not available" in await room.talk("delete the drafts", id="a")
        assert not model.seen
        await room.talk("/agent main", id="b")
        assert await room.talk("hello", id="c") == "from m"


@pytest.mark.parametrize(
    ("keys", "agent", "agents"),
    [
        ({"agents": "blog"}, "Blog", ["Blog"]),
        ({"agent": "main", "agents": ["BLOG", "blog"]}, "main", ["main", "Blog"]),
        ({"agent": "blog"}, "Blog", ["Blog"]),
    ],
)
def test_the_keys_as_people_write_them(tmp_path, keys, agent, agents):
    write_config(
        tmp_path, agents=[agent_entry("sonnet"), *OTHERS], channels=[{"type": "web"} | keys]
    )
    [channel] = read_config(tmp_path / "cauce.yaml").channels
    assert (channel.agent, channel.agents) == (agent, agents)


def test_an_unknown_name_is_refused_with_its_line(tmp_path):
    write_config(tmp_path, agents=OTHERS, channels=[{"type": "web", "agents": ["blog", "shop"]}])
    with pytest.raises(ConfigError, match=r"cauce.yaml:\d+.*agents\[1\]: there is no agent `shop`"):
        read_config(tmp_path / "cauce.yaml")


async def test_a_thread_is_not_handed_to_the_only_agent_that_is_left(serving_in, room):
    thread = Address("room", "thread")
    async with serving_in(room, others=OTHERS):
        await room.talk("/agent blog")
        await room.talk("hello", address=thread)
    async with serving_in(alone := MemoryChannel()):
        assert "is not available" in await alone.talk("delete the drafts", id="a", address=thread)
