"""A YAML file as plain data, with the line of every key.

Every scalar stays a string, so that `0123`, `1.10` and `off` keep their spelling until `conform`
knows which type is wanted.
"""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from cauce.config.conform import plain_key
from cauce.config.files import read_text
from cauce.core.errors import ConfigError, KeyPath, spell_path

MAX_DEPTH = 32
MAX_VALUES = 100_000  # After aliases are expanded.


class YamlFile:
    """A YAML file's values, and the line of each key. The `Config` keeps it for its errors."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        root = self._parse(read_text(path))
        self.data = None if root is None else self._plain(root, ())

    def where(self, path: KeyPath) -> str:
        """`file:line: key`, from the nearest key that is in the file."""
        known = _folded(path)
        while known and known not in self._lines:
            known = known[:-1]
        place = f"{self.path}:{self._lines.get(known, 1)}"
        return f"{place}: {spell_path(path)}" if path else place

    def _parse(self, text: str) -> Node | None:
        try:
            root: Node | None = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except YAMLError as error:
            line = text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise ConfigError(
                f"{self.path}:{line}: this line holds a control character. "
                "Remove it, and save the file as UTF-8."
            ) from None
        except RecursionError:
            raise ConfigError(f"{self.path}: nested over {MAX_DEPTH} levels deep.") from None
        return root

    def _syntax_error(self, error: MarkedYAMLError, text: str) -> ConfigError:
        # The line itself is not quoted: it may hold a secret.
        mark = error.problem_mark
        if "end of stream" in str(error.problem) or "flow" in str(error.context):
            mark = error.context_mark or mark  # Where the quote or bracket was opened.
        found = text[error.problem_mark.index :][:1]
        if found == "\t":
            remedy = "Indent with spaces, not tabs."
        elif "alias" in f"{error.context} {error.problem}":
            remedy = "Put a value that begins with * in quotes."
        elif found in ("@", "`", "%"):
            remedy = f"Put a value that begins with {found} in quotes."
        else:
            remedy = "Check the indentation, and quote any value that holds `: ` or `#`."
        return ConfigError(
            f"{self.path}:{mark.line + 1}: not valid YAML: {error.problem}. {remedy}"
        )

    def _plain(self, node: Node, path: KeyPath) -> Any:
        self._lines.setdefault(_folded(path), node.start_mark.line + 1)
        self._values += 1
        if len(path) > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(node, f"over {MAX_DEPTH} levels or {MAX_VALUES:,} values. Simplify.")
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*path, at)) for at, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return _placeholder(node) or self._mapping(node, path)
        if not str(node.tag).startswith("tag:yaml.org"):
            raise self._error(node, "a value that begins with ! is a YAML tag. Put it in quotes.")
        return None if str(node.tag).endswith(":null") else node.value

    def _mapping(self, node: MappingNode, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be a plain word. Put the value in quotes.")
            if key.value in own:
                raise self._error(key, f"`{key.value}` is given twice. Keep one.")
            self._lines[_folded((*path, key.value))] = key.start_mark.line + 1
            item = self._plain(value, (*path, key.value))
            if key.value != "<<":
                own[key.value] = item
                continue
            for inherited in item if isinstance(item, list) else [item]:
                if not isinstance(inherited, dict):
                    raise self._error(key, "`<<` takes an alias of `key: value` lines.")
                merged = inherited | merged
        return merged | own

    def _error(self, node: Node, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}:{node.start_mark.line + 1}: {problem}")


def _placeholder(node: MappingNode) -> str | None:
    """Without quotes, YAML reads `{{worktree}}` as a mapping whose only key is a mapping."""
    match node.value:
        case [(MappingNode(value=[(ScalarNode(value=name), _)]), _)]:
            return "{{" + str(name) + "}}"
    return None


def _folded(path: KeyPath) -> KeyPath:
    return tuple(key if isinstance(key, int) else plain_key(key) for key in path)
