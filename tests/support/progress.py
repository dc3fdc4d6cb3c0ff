"""A turn with tool calls and prompts, played into a room on a simulated clock."""

import asyncio
from typing import NamedTuple

import pytest

from cauce.core.events import ApprovalRequest, Checklist, ChecklistItem, Final, TextDelta
from cauce.core.messages import PreExecutedToolCall, PreExecutedToolResult
from cauce.delivery.hook import guarded
from cauce.delivery.rate_limits import RateLimitedChannel
from cauce.delivery.reply import Reply
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from tests.support.clock import simulate
from tests.support.memory_channel import HERE, MemoryChannel

ALLOWED, DENIED = "✅ Allowed once by me.", "❌ Denied by me."
FOLDER = "/srv/work"


class Ask(NamedTuple):
    """A prompt, which a person answers after ten seconds."""

    request: ApprovalRequest
    outcome: str = ALLOWED


class Printing(MemoryChannel):
    """Like a terminal, it can change only its last message."""

    remote = durable = False

    async def edit(self, message_id, post):
        if message_id != list(self.messages)[-1]:
            pytest.fail("printed text was changed")  # Unlike an assert, cauce cannot catch it.
        await super().edit(message_id, post)


def call(command, tool="Bash"):
    return PreExecutedToolCall(command, tool, {"command": command})


def result(command, **how):
    return PreExecutedToolResult(command, "output", **how)


def ran(command, tool="Bash", **how):
    return [call(command, tool), 1, result(command, **how)]


def ask(command, outcome=ALLOWED):
    return Ask(ApprovalRequest(command, "Bash", "Run?", command, "sh", call=command), outcome)


def checklist(done, *texts):
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(texts)
    return Checklist([ChecklistItem(*each) for each in zip(texts, statuses, strict=False)])


async def feed(reply, steps):
    """A step is an event, a text, an `Ask`, seconds to wait, or a list of steps."""
    for step in steps:
        if isinstance(step, Ask):
            place, _ = await reply.ask(step.request)
            await asyncio.sleep(10)
            await reply.close_prompt(place, step.outcome)
        elif isinstance(step, list):
            await feed(reply, step)
        elif isinstance(step, int | float):
            await asyncio.sleep(step)
        else:
            reply.add(TextDelta(step) if isinstance(step, str) else step)


def play(steps, mode="partial", hook=None, final=None, kind=MemoryChannel, **options):
    channel = kind(stream_mode=mode, **options)

    async def main():
        policy = OutputPolicy(Scanner(), hook and guarded(hook))
        reply = Reply(RateLimitedChannel(channel), policy, HERE)
        reply.show_paths_from(FOLDER)
        async with reply.live():
            await feed(reply, [*steps, final or Final()])
            await reply.seal()

    simulate(main())
    return channel


def messages_sent(channel):
    """Each notified, also one that was deleted later."""
    return len({frame.id for frame in channel.frames})
