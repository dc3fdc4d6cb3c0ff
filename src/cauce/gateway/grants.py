"""Reads the grants that an older release kept as the words of each prompt."""

from cauce.core.grants import Grant
from cauce.core.state import GRANTS, WORKDIR, ListKey, State
from cauce.permissions.programs import command_prefix, is_destructive
from cauce.permissions.shell import canonical_text, simple_commands

_LABELS = ListKey("granted", list[str])


def with_typed_grants(state: State, agent: str) -> dict[str, str]:
    """Labels name no agent or folder, so they are taken to mean the conversation's own."""
    upgraded = {name: value for name, value in state.items() if name != _LABELS.name}
    if labels := _LABELS.read(state):
        grants = filter(None, map(_from_label, labels))
        bound = dict.fromkeys(grant.bound_to(agent, WORKDIR.read(state)) for grant in grants)
        upgraded |= GRANTS.entry(list(bound))
    return upgraded


def _from_label(label: str) -> Grant | None:
    """None for a destructive command: the label does not say which line was allowed."""
    if label == "edits in the working directory":
        return Grant("edits")
    if not label.endswith(" …"):
        return Grant("tool", label)
    commands = simple_commands(label.removesuffix(" …"))
    if not commands or is_destructive(command := commands[0]):
        return None
    is_prefix = command_prefix(command) == command
    return Grant("prefix" if is_prefix else "command", canonical_text(command))
