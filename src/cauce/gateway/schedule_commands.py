"""`/schedule`. Anyone may list and pause; approvers add, resume and remove."""

from cauce.core.errors import CauceError
from cauce.core.messages import Message
from cauce.gateway.excerpts import quotation
from cauce.gateway.invocation import Invocation
from cauce.gateway.triggers.proposal import NEEDS_SERVICE, SHOWN_TIMES
from cauce.gateway.triggers.scheduler import Scheduler
from cauce.gateway.triggers.wanted import first_word, read_wanted, timing_of
from cauce.output.fences import code_block, code_span, literal
from cauce.store.schedules import Schedule, ScheduleSpec

_HOW_TO_ADD = """To add one, write the time and then the prompt:

- `/schedule add 0 8 * * 1-5 Europe/Madrid Summarise yesterday's commits`
- `/schedule add every 30m Check the staging server`
- `/schedule add in 2h Remind me to deploy`
- `/schedule add at 17:30 Remind me to go home`"""
_HOW_TO_CHANGE = "`/schedule show`, `pause`, `resume` and `remove` take a name or number from here."


async def schedule(call: Invocation) -> str:
    if (scheduler := call.room.context.scheduler) is None:
        return NEEDS_SERVICE
    action, argument = first_word(call.argument)
    action = action.lower()
    if action in ("add", "resume", "remove") and not call.by_approver:
        return f"Only an approver may {action} a schedule."
    if action == "add":
        return await _add(call, scheduler, argument)
    here = await _schedules_here(call, scheduler)
    if action in ("", "list"):
        return _listing(call, here)
    if action not in ("show", "pause", "resume", "remove"):
        return f"`/schedule` does not know that word.\n\n{_listing(call, here)}"
    for each in here:
        if each.name.casefold() == argument.strip("`* ").casefold():
            return await _act_on(call, scheduler, each, action)
    return f"There is no such schedule here.\n\n{_listing(call, here)}"


async def _add(call: Invocation, scheduler: Scheduler, text: str) -> str:
    if (wanted := read_wanted(text)) is None:
        return _HOW_TO_ADD
    now = scheduler.clock.now()
    spec = ScheduleSpec(
        timing=timing_of(wanted, now),
        prompt=wanted.prompt,
        address=call.message.address,
        agent=(await call.room.conversation()).agent.name,
        added_by=call.message.sender,
    )
    added = await scheduler.add(spec)
    if added.due is None:
        return f"That is schedule {added.name}, which is paused."
    times = [added.due, *spec.timing.next_times(added.due, SHOWN_TIMES - 1)]
    lines = [f"- {spec.timing.spell(each)}" for each in times]
    added_as = f"⏰ Added as schedule {added.name}: {_opening(call, added)}. It fires on:"
    return "\n".join([added_as, "", *lines])


async def _act_on(call: Invocation, scheduler: Scheduler, schedule: Schedule, action: str) -> str:
    name = f"Schedule {literal(schedule.name)}"
    if action == "show":
        return f"{name}: {_state(schedule)}.\n\n{code_block(schedule.spec.prompt, '')}"
    if action == "pause":
        await scheduler.pause(schedule.number)
        return f"⏸ {name} is paused."
    if action == "resume":
        return f"▶ {name}: {_state(await scheduler.resume(schedule.number, call.message.sender))}."
    if schedule.spec.name:
        raise CauceError(f"{name} is in the config. Remove it there, or pause it.")
    await scheduler.remove(schedule.number)
    return f"{name} is removed."


async def _schedules_here(call: Invocation, scheduler: Scheduler) -> list[Schedule]:
    """Those of the room and its threads. On the web page, all rooms are one person's."""
    schedules, context = await scheduler.all(), call.room.context
    if context.channel.lists_rooms:
        return schedules
    return [each for each in schedules if each.spec.address.room == call.message.address.room]


def _listing(call: Invocation, schedules: list[Schedule]) -> str:
    if not schedules:
        return f"There are no schedules here. {_HOW_TO_ADD}"
    lines = []
    for each in schedules:
        prompt, timing = _opening(call, each), code_span(str(each.spec.timing))
        lines.append(f"- **{literal(each.name)}**: {prompt}, {timing}, {_state(each)}")
    return "\n".join([*lines, "", f"{_HOW_TO_CHANGE} `/schedule add` shows how to add one."])


def _opening(call: Invocation, schedule: Schedule) -> str:
    policy = call.room.context.policy
    return quotation(Message("user", schedule.spec.prompt), policy.redact)


def _state(schedule: Schedule) -> str:
    if schedule.due is None:
        return "**paused**"
    return f"next on {schedule.spec.timing.spell(schedule.due)}"
