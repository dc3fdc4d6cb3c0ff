"""What is counted once a storm is over. Each failure is printed with the room that shows it."""

from contextlib import suppress

from tests.chaos import bases, folders, machine, triggers
from tests.chaos.judge import Judge
from tests.chaos.tally import ERRORS, FIRINGS_DOUBLED, FIRINGS_LOST, ORPHANS
from tests.support.waiting import until

DYING_SECS = 10
_MARKS = ("is_unconfirmed", "was_sent_again", "is_forgotten")


async def count_orphans(stage, bystanders):
    """Any process on the storm's machine that is not the harness's own."""
    if stage.nats:
        bystanders = bystanders | {stage.nats.process.pid}

    def orphans():
        return [line for pid, line in machine.processes().items() if pid not in bystanders]

    with suppress(TimeoutError):
        await until(lambda: not orphans(), DYING_SECS)
    _count(stage.tally, ORPHANS, orphans())


def judge(stage):
    tally, runs = stage.tally, folders.runs(stage.top)
    merged = {number for each in stage.repositories for number in bases.tasks_in(each)}
    for room in stage.rooms:
        (room_judge := Judge(room, tally, runs, merged)).judge()
        if room_judge.findings:
            print(*room_judge.findings, sep="\n")
            _print_room(room)
    if room := stage.firings_room:
        texts = [message.text for message in room.messages.values()]
        triggers.judge(texts, times := triggers.stored_times(stage.store), tally)
        if tally[FIRINGS_LOST] or tally[FIRINGS_DOUBLED]:
            print(f"The schedule fired for {times}")
            _print_room(room)
    for service in filter(None, [stage.gateway, stage.worker]):
        _count(tally, ERRORS, service.logs_with_a_traceback())
    for platform in stage.platforms:
        _count(tally, ERRORS, platform.violations)
    _count(tally, ERRORS, stage.model.server.refused)


def _count(tally, name, findings):
    tally[name] += len(findings)
    for finding in findings:
        print(f"{name}: {finding}")


def _print_room(room):
    sent = ", ".join(f"{task.number} {task.kind.name}" for task in room.sent)
    print(f"  In {room.id}, {room.lane.agent.name} on {room.lane.platform}, was sent: {sent}")
    for message in room.messages.values():
        marks = [mark for mark in _MARKS if getattr(message, mark)]
        if marks and message.first_text != message.text:
            marks.append(f"began as {message.first_text!r}")
        print(f"    {message.id[:8]:8} {message.file or message.text!r}", *marks)
