"""Reads a list of things to do, in the form that Claude Code and the ACP agents both give it."""

from cauce.core import wire
from cauce.core.events import Checklist, ChecklistItem
from cauce.core.wire import Json


def checklist_of(todos: list[Json]) -> Checklist:
    return Checklist(
        [ChecklistItem.of(wire.text(todo, "content"), wire.text(todo, "status")) for todo in todos]
    )
