"""Reads a command line, to tell whether it does only what its words say.

tree-sitter's grammar of bash finds the commands. Everything is refused but a list or pipeline of
literal words. That grammar skips some characters that bash does not, such as a carriage return,
so the text of each word, and of each gap between two, is checked as well.
"""

import re
import shlex
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARS = 10_000
MAX_BARS = 200
"""The parser's time can grow with the square of a line's length, above all in a pipeline."""
_CHUNK_BYTES = 64
_MAX_READINGS = 20
"""The parser reads a sound line up to three times over, and some broken ones a thousand times."""

_GROUPS = {"program", "list", "pipeline", "redirected_statement"}
_COMMANDS = {"command", "declaration_command"}
_OPERATORS = {"&&", "||", "|", ";"}
_RESERVED = {"coproc", "do", "done", "elif", "else", "esac", "fi", "in", "then", "{", "}"}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_BETWEEN_WORDS = re.compile(rb"(?:\\\n)*+[ \t](?:[ \t]|\\\n)*+")
_BETWEEN_COMMANDS = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*+")
_BARE = r"[\w@%+=:,./~^*?{}\[\]-]+"
_IN_DOUBLE_QUOTES = r'(?:[^"$`\\]|\\[^\n])*+'
_COMMENT = r"(?<![^ \t\n;|&])(?<!\\[ \t;|&])#[^\n]*"  # Inside a word, `#` begins none.
_PIECE = re.compile(
    rf"""(?P<bare>{_BARE})|\\(?P<escaped>[^\n])|'(?P<single>[^']*)'"""
    rf'|"(?P<double>{_IN_DOUBLE_QUOTES})"'
)
# Nothing else could pass, so nothing else is given to the parser.
_PLAIN_LINE = re.compile(
    rf"""(?:{_BARE}|\\.|'[^']*'|"{_IN_DOUBLE_QUOTES}"|[ \t\n;|]|&&|(?<=2)>&1|{_COMMENT})*+""",
    re.DOTALL,
)
# Words that only say how to run the command that follows them.
_LEADING = re.compile(r"\w+\+?=|(?:builtin|command|time|-p|--)$")
_WILDCARDS = re.compile(r"[*?\[\]]")

# Builtins that take a variable's name or an expression, and so run the `$(…)` in an array index
# even if it is quoted. The first kind also sets variables, such as PATH, for later commands.
_ASSIGNING = {"declare", "getopts", "let", "local", "mapfile", "read", "readarray", "readonly"}
_ASSIGNING |= {"typeset", "unset"}
_EVALUATING = {"compgen", "export", "kill", "printf", "shift", "test", "wait"}


class Word(NamedTuple):
    """One word of a command."""

    text: str
    """Without its quotes."""
    glob: str = ""
    """As it was written, if the shell replaces it with the names of files."""

    def could_be(self, text: str) -> bool:
        if not self.glob:
            return text == self.text
        fixed = _WILDCARDS.split(self.text)
        return text.startswith(fixed[0]) and text.endswith(fixed[-1])


Command = list[Word]


@lru_cache(maxsize=16)  # A line's verdict, its grants and its effect on the folder each need it.
def simple_commands(line: str) -> list[Command] | None:
    """The words of each command in a list or pipeline.

    None if the line holds anything else: a variable, a substitution, a brace expansion, a
    redirection other than `2>&1`, a subshell.
    """
    if len(line) > MAX_CHARS or line.count("|") > MAX_BARS:
        return None
    if _CONTROL.search(line) or not _PLAIN_LINE.fullmatch(line):
        return None
    source = line.encode()
    if (root := _parse(source)) is None:
        return None
    commands: list[Command] = []
    end, separated = 0, True
    for node in _parts(root):
        gap, text = source[end : node.start_byte], source[node.start_byte : node.end_byte]
        if not _BETWEEN_COMMANDS.fullmatch(gap):
            return None
        separated |= b"\n" in gap.replace(b"\\\n", b"")
        if node.type in _COMMANDS and separated and (words := _words(node, source)):
            commands.append(words)
            separated = False
        elif node.type in _OPERATORS:
            separated = True
        elif node.type != "comment" and text != b"2>&1":
            return None
        elif not gap and not separated:
            return None  # To bash it is more of the word before it.
        end = node.end_byte
    if source[end:].strip(b" \t\n"):
        return None
    return commands or None


def canonical_text(command: Command) -> str:
    """The same text for the same command, however it was quoted."""
    return " ".join(word.glob or shlex.quote(word.text) for word in command)


def _parse(source: bytes) -> "Node | None":
    """Gives up at the first error, or after too much reading. Recovery can take seconds."""
    from tree_sitter import Parser

    reads_left = _MAX_READINGS * (len(source) // _CHUNK_BYTES + 10)

    def read(at: int, point: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        # Never an early end: one in the middle of a character crashes the parser.
        return source[at : at + _CHUNK_BYTES]

    def give_up(at: int, has_error: bool) -> bool:
        return has_error or reads_left <= 0

    try:
        root = Parser(_bash()).parse(read, progress_callback=give_up).root_node
    except ValueError:
        return None
    return None if root.has_error else root


@cache
def _bash() -> "Language":
    """Imported at the first command, as it adds about 6 ms to a start."""
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parts(root: "Node") -> Iterator["Node"]:
    """Commands and what stands between them, in order. A long list is a deep tree."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type in _GROUPS:
            waiting += reversed(node.children)
        else:
            yield node


def _words(command: "Node", source: bytes) -> Command | None:
    words: Command = []
    end = command.start_byte
    for node in command.children:
        if words and not _BETWEEN_WORDS.fullmatch(source[end : node.start_byte]):
            return None
        if (word := _word(source[node.start_byte : node.end_byte].decode())) is None:
            return None
        words.append(word)
        end = node.end_byte
    return words if _runs_as_written(words) else None


def _word(written: str) -> Word | None:
    text: list[str] = []
    bare: list[str] = []
    at = 0
    while at < len(written):
        if not (piece := _PIECE.match(written, at)):
            return None
        content = piece[str(piece.lastgroup)]
        if piece.lastgroup == "double":
            content = re.sub(r'\\([$`"\\])', r"\1", content)
        elif piece.lastgroup == "bare":
            bare.append(content)
        text.append(content)
        at = piece.end()
    unquoted = "".join(bare)
    after_brace = unquoted.partition("{")[2]
    if not written or "," in after_brace or ".." in after_brace.rpartition("}")[0]:
        return None
    return Word("".join(text), written if _WILDCARDS.search(unquoted) else "")


def _runs_as_written(words: Command) -> bool:
    at = next((at for at, word in enumerate(words) if not _LEADING.match(word.text)), 0)
    program, arguments = words[at], words[at + 1 :]
    if any(word.glob for word in words[: at + 1]) or program.text in _RESERVED | _ASSIGNING:
        return False
    if program.text == "printf" and arguments and arguments[0].text.startswith("-v"):
        return False
    if program.text in _EVALUATING:
        return not any(word.glob or re.search(r"[$`\[]", word.text) for word in arguments)
    return True
