"""Rules of style that ruff has no check for."""

import ast
from pathlib import Path

import pytest

import cauce

PACKAGE = Path(cauce.__file__).parent
SEQUENCES = (ast.List, ast.Tuple, ast.JoinedStr)


def is_sequence(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, SEQUENCES)


def is_boolean(node):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in ("bool", "any", "all", "isinstance")
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare | ast.BoolOp)


def multiplies_by_a_boolean(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    sides = (node.left, node.right)
    return any(map(is_sequence, sides)) and any(map(is_boolean, sides))


def reaches_through_three(node):
    """As `room.current.exchange.conversation.acted` does. `self` is not another object."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    is_own = isinstance(node, ast.Name) and node.id == "self"
    return len(names) - is_own > 3


def lacks_a_docstring(node):
    return isinstance(node, ast.ClassDef) and not ast.get_docstring(node)


RULES = {
    multiplies_by_a_boolean: "text + ', queued' * bool(queue)",
    reaches_through_three: "room.current.exchange.conversation.acted",
    lacks_a_docstring: "class Room: pass",
}


@pytest.mark.parametrize("breaks_rule", RULES)
def test_no_source_breaks_the_rule(breaks_rule):
    assert any(map(breaks_rule, ast.walk(ast.parse(RULES[breaks_rule]))))
    found = [
        f"{file.relative_to(PACKAGE)}:{node.lineno}"
        for file in sorted(PACKAGE.rglob("*.py"))
        for node in ast.walk(ast.parse(file.read_text()))
        if breaks_rule(node)
    ]
    assert not found, "\n".join(found)
