"""The grants that a conversation holds, as they are kept in its state."""

from collections.abc import Iterable, Mapping

import msgspec

from cauce.core.grants import Grant
from cauce.core.session import GRANTS, WORKDIR
from cauce.permissions.programs import command_prefix, is_destructive
from cauce.permissions.shell import canonical_text, simple_commands

_LABELS = "granted"
"""An older key, which holds the words that each prompt showed."""


def held_grants(state: Mapping[str, str]) -> list[Grant]:
    return msgspec.json.decode(state.get(GRANTS) or "[]", type=list[Grant])


def grants_state(grants: Iterable[Grant]) -> dict[str, str]:
    """The state in which exactly these are held."""
    return {GRANTS: msgspec.json.encode(list(dict.fromkeys(grants))).decode()}


def with_typed_grants(state: Mapping[str, str], agent: str) -> dict[str, str]:
    """Labels name no agent or folder, so they are taken to mean the conversation's own."""
    upgraded = dict(state)
    if labels := msgspec.json.decode(upgraded.pop(_LABELS, "") or "[]", type=list[str]):
        grants = filter(None, map(_from_label, labels))
        upgraded |= grants_state(grant.bound_to(agent, state.get(WORKDIR, "")) for grant in grants)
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
    return Grant(
        "prefix" if command_prefix(command) == command else "command", canonical_text(command)
    )
