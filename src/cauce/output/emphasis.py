"""Which `*`, `_` and `~~` are emphasis. All others are text, as in `2*3*4` and `__init__.py`.

Two things differ from CommonMark. Marks count only at the edges of words, and pair only with
their like. In scripts that are written without spaces, every letter is such an edge.
"""

import re
from dataclasses import dataclass, field
from unicodedata import category

from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_RUN = re.compile(r"\*+|_+|~+")
_LONGEST_RUN = 3
_CODE_WORD = re.compile(
    r"""__+[^\W_]++__\w*                   # `__init__`.
    | _+[^\W_]++_+[^\W_]\w*                # `_private_name_`.
    | (?<=["'])\*[\w.-]++\*(?=["'])        # A glob in a shell's quotes.""",
    re.ASCII | re.VERBOSE,
)
_GLOB = re.compile(r"\*\*/(?:\*(?!\*)|[^*\n]{0,200}/\*\*)")
_ARGUMENTS = re.compile(r"(?a)\*{1,2}(?:kw)?args\b(?!:?\*)")
_NO_OPENER = re.compile(
    r"""\*[\w-]++\*[./]\w          # A glob: `*foo*.txt`.
    | _\w{2,}+\.\w++(?<!_)         # A file: `_config.yml`.
    | ~~\^                         # What a traceback draws under a line.""",
    re.ASCII | re.VERBOSE,
)
_NO_CLOSER = re.compile(r"(?a)[^\W_]_[^\W_]+_\Z|[\w.]\*[\w.]+\*\Z|\*\.\*\Z")
"""The end of `snake_case_`, `.*foo.*` or `*.*`."""
_IN_ADDRESS = re.compile(r"://[^\s)>`]*+\Z")
"""An address may end in `_`, and would lead nowhere without it."""
_EQUATION = re.compile(r"[=＝] ?[\w*/+()-]+\Z")
"""What comes before the `*` in `体积=长*宽*高`."""
_JOINED_BEFORE = re.compile(r"(?:[^\W\d_]-|[^\W_]\*/)\Z")
_JOINED_AFTER = re.compile(r"-[^\W\d_]|/\*[^\W_]")
"""The edges of words in `re-*run*`, `*read*-only` and `*yes*/*no*`."""
_WORD_CHARS = 40
_ADDRESS_CHARS = 200
_BRACKET = re.compile(r"[(){}]")
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)
"""Chinese, Japanese, Thai and the like; and Korean, whose particles join the word before."""
_CONTEXT_CHARS = 6
_BEFORE_A_WORD = "([{\"'*_~"
_AFTER_A_WORD = ")]}\"'*_~.,:;!?"
_QUOTED = ('""', "''", "()", "[]", "{}")


def read_marks(state: StateInline, silent: bool) -> bool:
    """The parser's rule for a run of marks. One that may be emphasis is left for `paired`."""
    source, start = state.src, state.pos
    if silent or not (run := _RUN.match(source, start, state.posMax)):
        return False
    marks = run[0]
    before = source[max(start - _CONTEXT_CHARS, 0) : start].rjust(1)
    after = source[run.end() : min(run.end() + _CONTEXT_CHARS, state.posMax)].ljust(1)
    if not before[-1].isalnum() and (word := _CODE_WORD.match(source, start, state.posMax)):
        marks, opens, closes = word[0], False, False
    elif before[-1] + after[0] in _QUOTED or _is_never_emphasis(source, start, marks):
        opens = closes = False
    else:
        outside = " " if _follows_a_links_edge(state) else before
        opens = _opens(outside, marks, after) and not _begins_code(source, start)
        closes = _closes(before, marks, after) and not _ends_code(source, run.end())
    token = state.push("marks" if opens or closes else "text", "", 0)
    token.content, token.meta = marks, {"opens": opens, "closes": closes}
    state.pos += len(marks)
    return True


def _is_never_emphasis(source: str, start: int, marks: str) -> bool:
    if len(marks) > _LONGEST_RUN or marks in ("~", "~~~") or _ARGUMENTS.match(source, start):
        return True
    is_before_a_factor = marks == "*" and source[start + 1 : start + 2].isalnum()
    return is_before_a_factor and bool(_EQUATION.search(source, max(start - _WORD_CHARS, 0), start))


def _follows_a_links_edge(state: StateInline) -> bool:
    return not state.pending and bool(state.tokens) and state.tokens[-1].tag == "a"


def _opens(before: str, marks: str, after: str) -> bool:
    last, first = before[-1], after[0]
    if first.isspace() or last == "\\":
        return False
    if len(marks) == 1 and not _is_in_prose(first, "([\"'`*~$#@"):
        return False
    if _is_unspaced(marks, outer=last, inner=first):
        return True
    if marks == "*" and first.isalpha() and _JOINED_BEFORE.search(before):
        return True
    if marks[0] == "_" or len(marks) == 1:
        return _is_gap(before.rstrip(_BEFORE_A_WORD)[-1:])
    if last in "/.":
        return _is_in_prose(first, "`")
    return not last.isalnum() and last not in ")]}"


def _closes(before: str, marks: str, after: str) -> bool:
    last, first = before[-1], after[0]
    if last.isspace():
        return False
    is_language = before.endswith(("C++", "C#", "F#"))
    if len(marks) == 1 and not (is_language or _is_in_prose(last, ")]\"'`*~.,:;!?%")):
        return False
    if _is_unspaced(marks, outer=first, inner=last):
        return True
    if marks == "*" and last.isalpha() and _JOINED_AFTER.match(after):
        return True
    if marks[0] == "_" or len(marks) == 1:
        return _is_gap(after.removeprefix("'s").lstrip(_AFTER_A_WORD)[:1])
    if first == "/":
        return _is_in_prose(last, "`:")
    return not first.isalnum() or last == ":"


def _begins_code(source: str, start: int) -> bool:
    return bool(_GLOB.match(source, start) or _NO_OPENER.match(source, start))


def _ends_code(source: str, end: int) -> bool:
    if source[end - 1] == "_" and _IN_ADDRESS.search(source, max(end - _ADDRESS_CHARS, 0), end):
        return True
    return bool(_NO_CLOSER.search(source, max(end - _WORD_CHARS, 0), end))


def _is_in_prose(char: str, signs: str) -> bool:
    """Any other sign beside a lone mark makes it a glob, a pointer or a regular expression."""
    return char.isalnum() or not char.isascii() or char in signs


def _is_gap(char: str) -> bool:
    """Whether it parts words: nothing, a space, a dash, an emoji, a full-width comma."""
    if not char.strip():
        return True
    is_invisible = category(char) == "Cf"
    return not (char.isascii() or char.isalnum() or is_invisible)


def _is_unspaced(marks: str, outer: str, inner: str) -> bool:
    if marks[0] == "_" or (len(marks) == 1 and outer.isdigit()):
        return False
    return bool(_UNSPACED.search(outer + inner))


@dataclass(eq=False)
class _Run:
    """A run of marks, and what has become of them."""

    marks: str
    left: int
    depth: int
    """How many brackets are open around it."""
    closed: list[Token] = field(default_factory=list)
    opened: list[Token] = field(default_factory=list)

    def pairs_with(self, other: "_Run") -> bool:
        """Three marks are one and two, in either order."""
        is_alike = self.left == other.left or _LONGEST_RUN in (self.left, other.left)
        return is_alike and self.marks[0] == other.marks[0]

    def tokens(self) -> list[Token]:
        text = Token("text", "", 0, content=self.marks[: self.left])
        return [*self.closed, text, *reversed(self.opened)]


def paired(tokens: list[Token]) -> list[Token]:
    """Each run of marks becomes emphasis if it has a partner, and text if it has none."""
    if all(token.type != "marks" for token in tokens):
        return tokens
    items: list[Token | _Run] = []
    waiting: list[list[_Run]] = [[]]  # A link's words have a list of their own.
    depth = 0
    for token in tokens:
        if token.type == "text":
            depth = _pass_brackets(token.content, depth, waiting[-1])
        elif token.type == "link_open":
            waiting.append([])
        elif token.type == "link_close":
            waiting.pop()
        if token.type != "marks":
            items.append(token)
            continue
        items.append(run := _Run(token.content, len(token.content), depth))
        if token.meta["closes"]:
            _close(waiting[-1], run)
        if token.meta["opens"] and run.left:
            waiting[-1] = [*(each for each in waiting[-1] if each.marks != run.marks), run]
    return [
        token for item in items for token in (item.tokens() if isinstance(item, _Run) else [item])
    ]


def _pass_brackets(text: str, depth: int, waiting: list[_Run]) -> int:
    """Marks that open within brackets must close there: `f(**a)`. Returns the new depth."""
    for bracket in _BRACKET.findall(text):
        if bracket in "({":
            depth += 1
        elif depth:
            depth -= 1
            waiting[:] = [run for run in waiting if run.depth <= depth]
    return depth


def _close(waiting: list[_Run], closer: _Run) -> None:
    while closer.left and (partners := [each for each in waiting if each.pairs_with(closer)]):
        opener = partners[-1]
        count = min(opener.left, closer.left, 2)
        if closer.marks[0] == "~":
            tag = "s"
        elif count == 2:
            tag = "strong"
        else:
            tag = "em"
        opener.opened.append(Token(f"{tag}_open", tag, 1))
        closer.closed.append(Token(f"{tag}_close", tag, -1))
        opener.left -= count
        closer.left -= count
        del waiting[waiting.index(opener) :]
        if opener.left:
            waiting.append(opener)
