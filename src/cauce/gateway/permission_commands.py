"""The commands about what an agent may do unasked. Anyone may tighten, and approvers loosen."""

from cauce.core.modes import Mode
from cauce.gateway.invocation import Invocation
from cauce.output.wording import file_name

_MEANINGS = {
    "plan": "Nothing is run or changed until a plan is approved here.",
    "ask": "Every command and every edit asks.",
    "auto": (
        "Edits in the folder run unasked, and in a sandbox commands do too. "
        "An ask rule with a pattern still asks."
    ),
    "default": "The configured rules hold.",
}


async def mode(call: Invocation) -> str:
    conversation, name = await call.room.conversation(), call.argument.casefold()
    now = conversation.mode
    match name:
        case "plan":
            wanted = Mode(now.asking, planning=True)
        case "ask" | "auto" | "default":
            wanted = Mode(name)
        case _:
            heading = "There is no such mode. " if name else ""
            lines = [f"- `/mode {each}`: {meaning}" for each, meaning in _MEANINGS.items()]
            return "\n".join([f"{heading}The mode here is **{now.name}**.", "", *lines])
    if wanted.is_looser_than(now) and not call.by_approver:
        return f"Only an approver may change the mode from {now.name} to {name}."
    await conversation.choose_mode(wanted)
    return f"The mode is now **{name}**. {_MEANINGS[name]}"


async def permissions(call: Invocation) -> str:
    conversation = await call.room.conversation()
    lasting = conversation.lasting_grants
    grants = await lasting.all()
    labels = list(dict.fromkeys(each.label for each in grants))
    revoked = _to_revoke(call.argument, labels)
    for grant in grants:
        if grant.label in revoked:
            await lasting.revoke(grant)
    if revoked:
        names = ", ".join(map(file_name, revoked))
        return f"From the next turn at the latest, no longer allowed: {names}."
    if not grants:
        return "This agent has no lasting grant. Answering a request with **forever** gives one."
    heading = "There is no such grant. Allowed" if call.argument else "Allowed"
    lines = [f"{number}. {file_name(label)}" for number, label in enumerate(labels, 1)]
    how = "`/permissions revoke NUMBER` takes one back, and `/permissions revoke all` every one."
    return "\n".join([f"{heading} in all of this agent's conversations:", "", *lines, "", how])


def _to_revoke(argument: str, labels: list[str]) -> list[str]:
    """A grant goes by its number, or by its words."""
    action, _, which = argument.casefold().partition(" ")
    which = which.strip(" `")
    if action != "revoke":
        return []
    return [
        label
        for number, label in enumerate(labels, 1)
        if which in ("all", str(number), label.casefold(), label.casefold().removesuffix(" …"))
    ]
