"""Answers that are costly to mask, cut or render, and a room for each platform's markup."""

import asyncio
import inspect
import io
import json
import random
from contextlib import redirect_stdout

from rich.console import Console

from cauce.channels.discord import markup as discord
from cauce.channels.matrix import content as matrix
from cauce.channels.slack import markup as slack
from cauce.channels.telegram import content as telegram
from cauce.channels.terminal import screen
from cauce.channels.web import tree
from cauce.core import wire
from cauce.core.channel import Post
from cauce.core.events import Final, Retract, TextDelta
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.delivery.pacing import print_paced
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.memory_channel import HERE, MemoryChannel
from tests.support.samples import ALNUM

MODES = ("off", "partial", "multi_message")
EVENTS_PER_READ = 200


def numbered(pattern, size):
    """About `size` characters. Each `§` is a new number, so that no cache has seen the text."""
    pieces, length = [], 0
    while length < size:
        pieces.append(pattern.replace("§", str(len(pieces))))
        length += len(pieces[-1])
    return "".join(pieces)


def in_deltas(text, chars=40):
    return (TextDelta(text[at : at + chars]) for at in range(0, len(text), chars))


SENTENCE = "The river turns at mile §, and the water runs on to the sea. "
PARAGRAPH = SENTENCE * 5 + "It is **wide** at `mouth`.\n\n"
CODE = "    total = add(total, values[§])  # one more\n"


def steps(size):
    """A code block and then a tool call, once in every 100 characters."""
    for number in range(size // 100):
        yield TextDelta(f"Step {number} runs this:\n\n```py\n{numbered(CODE, 1)}```\n")
        yield PreExecutedToolCall(str(number), "bash", {"command": f"make step-{number}"})


def one_call(size):
    yield PreExecutedToolCall("1", "write", {"path": "a.py", "content": numbered(CODE, size)})
    yield PreExecutedToolResult("1", numbered(CODE, size))


def withdrawals(size):
    """A model that takes back its last word in every paragraph."""
    for number in range(size // len(PARAGRAPH)):
        yield TextDelta(PARAGRAPH.replace("§", str(number)) + "Oops ")
        yield Retract(5)


def interleaved(size):
    """Reasoning and text by turns."""
    for number in range(size // 100):
        yield TextDelta(reasoning=SENTENCE.replace("§", str(number)))
        yield TextDelta(f"So step {number} of the plan is done as well. ")


def one_word(size):
    return in_deltas("".join(random.Random(size).choices(ALNUM, k=size)))


def repeating(pattern, start="", end=""):
    return lambda size: in_deltas(start + numbered(pattern, size) + end)


ANSWERS = {
    "prose": repeating(PARAGRAPH),
    "one delta": lambda size: [TextDelta(numbered(PARAGRAPH, size))],
    "one line": repeating(SENTENCE),
    "one word": one_word,
    "one accented word": repeating("ríoñandú*§*"),
    "code block": repeating(CODE, "```py\n", "```"),
    "table": repeating("| row § | **bold** | `code` |\n", "| a | b | c |\n|-|-|-|\n"),
    "table rules": repeating("|-|\n", end="|a|b|c|"),
    "list": repeating("- item §\n"),
    "brackets": repeating("[a§](<"),
    "short paragraphs": repeating("Line §.\n\n"),
    "blank lines": repeating("\n", "Start", "end"),
    "settings": repeating("password_§ = Xk29dkq8Zs§\n"),
    "no spaces": repeating("川は§で曲がり、海へ流れる。"),
    "interleaved": interleaved,
    "steps": steps,
    "one call": one_call,
    "withdrawals": withdrawals,
}
"""By name: the events of an answer of about so many characters."""


async def _print_on_screen(post):
    console = Console(file=io.StringIO(), force_terminal=True, width=100)
    await screen.Screen(console).print(post.text)


async def _print_to_pipe(post):
    with redirect_stdout(io.StringIO()):
        await print_paced(post.text)


PLATFORMS = {
    "matrix": (
        lambda text: matrix.fits(Post(HERE, text, ""), encrypted=False),
        lambda post: json.dumps(matrix.message(post)),
    ),
    "telegram": (telegram.fits, lambda post: json.dumps(telegram.rendered(post.text))),
    "discord": (discord.fits, lambda post: discord.render(post.text)),
    "slack": (slack.fits, slack.body),
    "web": (tree.fits, lambda post: wire.encode({"blocks": tree.blocks(post.text)})),
    "terminal": (screen.fits, _print_on_screen),
    "pipe": (lambda text: True, _print_to_pipe),
}
"""By name: whether a text fits in a message, and the work of writing one."""


class PlatformRoom(MemoryChannel):
    """Measures and renders as a real platform's channel does, and then keeps the text."""

    def __init__(self, platform, mode):
        super().__init__(stream_mode=mode, show_reasoning=True)
        self._fits, self._render = PLATFORMS[platform]
        self.shows_steps = platform == "web"

    def fits(self, address, text):
        return self._fits(text)

    async def _write(self, message_id, post, new):
        if inspect.isawaitable(rendering := self._render(post)):
            await rendering
        self.messages[message_id] = post.text
        return message_id


async def deliver(events, room):
    """The model is instant: its events come as fast as the loop takes them. Empties `events`."""
    events.reverse()
    reply = Reply(RateLimitedChannel(room), OutputPolicy(Scanner()), HERE)
    async with reply.live():
        while events:
            reply.add(events.pop())
            if len(events) % EVENTS_PER_READ == 0:
                await asyncio.sleep(0)
        reply.add(Final())
        await reply.seal()
