"""What the sandbox and the snapshots cost."""

import asyncio
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench import contenders
from bench.contenders import agent_of, cauce, client
from bench.sampling import QUIET_SECS, Row, cpu_of_the_machine, first_text, interleaved
from tests.support.bug_fix import SETUP, commit_project, the_task
from tests.support.command import make_repository
from tests.support.tools import shell


async def sandbox(model, commands=60):
    """Each agent beside itself with no sandbox, in worktrees of a repository of 20,000 commits."""

    def contender(name, confined):
        agent = agent_of(model.url, name)
        agent["model_config"] |= {"working_dir": "{{worktree}}", "worktree": {"repo": repository}}
        agent["model_config"] |= {"sandbox": confined, "allowed_tools": ["bash"]}
        return cauce(model.url, 40, agent)

    async def new_conversation(running):
        return await first_text(running, next(running.rooms))

    async def with_no_spare(running):
        """The second of two that begin together."""
        both = [asyncio.create_task(new_conversation(running)) for _ in range(2)]
        return max(await asyncio.gather(*both))

    async def per_command(running, name):
        before = cpu_of_the_machine()
        model.calls = [shell(name, f"echo {number}") for number in range(commands)]
        await running.turn(0)
        await asyncio.sleep(0.5)
        return (cpu_of_the_machine() - before) / commands * 1000

    rows, without = [], "no sandbox"
    with tempfile.TemporaryDirectory() as repository:
        contenders.long_history(repository)
        for name, title in (("claude-code", "Claude Code"), ("openai/m", "a model API")):
            async with contender(name, True) as inside, contender(name, False) as outside:
                pair = (inside, outside)
                for each in pair:
                    each.rooms = iter(range(1, 40))
                    await each.turn(0)
                cpu = await interleaved(
                    5, *(partial(per_command, each, name) for each in pair), rest=QUIET_SECS
                )
                new = await interleaved(
                    9, *(partial(new_conversation, each) for each in pair), rest=QUIET_SECS
                )
                cold = await interleaved(
                    5, *(partial(with_no_spare, each) for each in pair), rest=QUIET_SECS
                )
            rows.append(
                Row(f"Sandbox, {title}: new conversation", "ms", new[0], without, new[1], 1.25)
            )
            rows.append(
                Row(f"Sandbox, {title}: two at once", "ms", cold[0], without, cold[1], 1.25)
            )
            name_of_row = f"Sandbox, {title}: CPU for a command"
            if name == "claude-code":
                rows.append(Row(name_of_row, "ms", cpu[0], without, cpu[1], 1.15))
            else:
                added = [a - b for a, b in zip(*cpu, strict=True)]
                rows.append(Row(f"{name_of_row}, added", "ms", added, most=25))
    return rows


async def bug_fix(model):
    """From the message to the text after the last call. Each side's process is started ahead."""

    async def timed(turn, scratch):
        model.calls = the_task(scratch)
        milliseconds = await turn()
        sent = model.last_request
        assert sent.count(b"FAILED (failures=1)") == 2 and b'"is_error":true' not in sent
        return milliseconds

    async def in_the_sandbox():
        return await timed(partial(first_text, ours, next(rooms)), "/tmp/repro.py")

    async def allowing_all():
        with tempfile.TemporaryDirectory() as top:
            folder = Path(top, "shop")
            clone = f"git clone -q {repository} shop && cd shop && {SETUP}"
            identity = "git config user.name A && git config user.email a@example.org"
            subprocess.run(["sh", "-c", f"{clone} && {identity}"], cwd=top, check=True)
            await bare.ask("claude_allowing_all", folder)
            await asyncio.sleep(QUIET_SECS)
            milliseconds = await timed(partial(bare.ask, "bare_claude"), f"{top}/repro.py")
            await bare.ask("close_claude")
        return milliseconds

    rooms, agent = iter(range(10)), agent_of(model.url, "claude-code")
    with tempfile.TemporaryDirectory() as repository:
        make_repository(repository)
        commit_project(Path(repository))
        worktree = {"repo": repository, "setup": SETUP}
        agent["model_config"] |= {"working_dir": "{{worktree}}", "worktree": worktree}
        agent["model_config"] |= {"sandbox": True}
        async with cauce(model.url, 10, agent) as ours, client(model.url) as bare:
            inside, free = await interleaved(7, in_the_sandbox, allowing_all, rest=QUIET_SECS)
    return [Row("A bug fix of 30 calls, in the sandbox", "ms", inside, "the bare CLI", free, 1.25)]


async def snapshots(model):
    """A turn whose one command changes nothing, beside the same turn with no snapshots."""

    def contender(settings, command):
        agent = agent_of(model.url)
        agent["model_config"] |= settings | {"allowed_tools": ["bash"]}
        return cauce(model.url, 12, agent, command, mode="off")

    async def idle_command(running):
        model.calls = [shell("openai/m", "true")]
        return (await running.turn(running.room)).last_text_ms

    async def in_a_new_conversation(running):
        running.room += 1
        await running.turn(running.room)  # Its folder is made now, which is not timed.
        return await idle_command(running)

    async def added_by(pair, count, sample, thinking_secs):
        model.thinking_secs = thinking_secs
        times = await interleaved(count, *(partial(sample, each) for each in pair), rest=QUIET_SECS)
        model.thinking_secs = 0
        return [a - b for a, b in zip(*times, strict=True)]

    rows = []
    with tempfile.TemporaryDirectory() as repository:
        contenders.many_files(repository)
        worktree = {"working_dir": "{{worktree}}", "worktree": {"repo": repository}}
        kinds = {
            "Plain folder": {"working_dir": repository},
            "Linked worktree": worktree,
            "Private clone": worktree | {"sandbox": True},
        }
        for title, settings in kinds.items():
            async with (
                contender(settings, contenders.CAUCE) as ours,
                contender(settings, contenders.UNRECORDED_CAUCE) as without,
            ):
                ours.room = without.room = -1
                for secs, pace in ((2, "after 2 s"), (0, "at once")):
                    first = await added_by((ours, without), 5, in_a_new_conversation, secs)
                    later = await added_by((ours, without), 7, idle_command, secs)
                    rows.append(Row(f"{title}, first call {pace}", "ms", first, most=100))
                    rows.append(Row(f"{title}, later turn's call {pace}", "ms", later, most=100))
    return rows
