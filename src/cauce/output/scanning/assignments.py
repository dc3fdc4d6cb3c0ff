"""Finds the value that belongs to a secret's name: a name, a separator, and a value.

What comes before the name is never looked at, so a line may have any margin: a file name from
`grep`, a timestamp, the author from `git blame`. The looser the tie between name and value, the
more the value itself must look like a secret:

1. An operator or an XML element ties them: `password: S`. A plain word may do.
2. A known layout ties them: a table's row, a call's arguments, a sentence. It must look random.
3. It only follows the name closely. It must look random and have letters of both cases.
"""

import re
from collections.abc import Iterable, Iterator

from cauce.output.scanning.literals import Setting
from cauce.output.scanning.names import ABOUT_A_SECRET, Holds, Name, words_of
from cauce.output.scanning.spans import MAX_GAP_CHARS, Finding, Span
from cauce.output.scanning.values import Reader

_QUOTE = r"""(?:\\{0,7}["']|&quot;|%22|\\u0022)"""
_SPACE = r"[ \t]{0,80}+"
# What closes around a name: `["password"]`, `**Password**`, `password[]`, `password?`.
_CLOSE = rf"{_QUOTE}?[`*]{{0,3}}(?:\[\d{{0,4}}\]|\]|\?(?=:))?"

# 1. Operators.

_OPERATOR = r"""(?:[=!]==?(?=[ "'])|[:?+|]{0,2}=>?|:|：|<-|->(?=[ ])|→|%3[AaDd])"""
# What may come before a literal: `SecretStr(`, `[]byte(`, a list's `[`, a YAML tag or anchor.
_WRAPPER = (
    r"(?:(?:new[ ])?(?:\[\]byte|[\w.:]{0,30}(?:Str|String|Secret|Some|from|of|[Bb]ytes))"
    rf"\((?={_QUOTE})"
    rf"|\[(?={_QUOTE}\w)|!!?[a-z]{{3,12}}[ ]|&[a-z_-]{{2,30}}[ ])"
)
_ASSIGNMENT = re.compile(
    rf"{_CLOSE}(?:{_SPACE}\.{{2,60}})?{_SPACE}{_OPERATOR}(?:\*\*(?=[ ]))?{_SPACE}{_WRAPPER}?"
)
# With a type before the `=`, as in TypeScript, Rust, Go and Visual Basic.
_DECLARATION = re.compile(
    r"(?:\??:[ ]?[\w&'<>\[\].|? ]{2,30}?|[ ](?:string|\[\]byte|[Aa]s[ ]String))"
    rf"[ ]?=[ ]?{_WRAPPER}?(?=\w?{_QUOTE})"
)
_HTTP_SCHEME = re.compile(
    rf"{_QUOTE}?(?i:basic|bearer|bot|token|negotiate|ntlm|api-?key|ssws|oauth|key)(?:[ ]|%20)"
)
_DEFAULT_IN_SHELL = re.compile(r":?[-=](?=[^\s}]+\})")
_ELEMENT = re.compile(rf"""{_QUOTE}?(?:[ ][\w:-]+="[^"<>\n]{{0,120}}"){{0,3}}>(?:<!\[CDATA\[)?""")
# The new value in a plan or an audit log: `password = "old" -> "new"`.
_CHANGE = re.compile(r"[^\n]{1,120}?[ ](?:->|=>|→)[ ]")

# 2. Layouts.

_BAR = "[|│┃║]"
_CELL = rf"[^|│┃║\n]{{1,60}}{_BAR}"
_LINE_MARGIN = (
    r"(?:(?:[\w./-]{1,80}[:-])?\d{1,6}[:-]"  # As from grep.
    r"|(?:[-+>#]|[^\n]{0,100}?[|)\]\dZ](?=[ \t])|\d{4}-\d\d-[^\n]{0,80}?:(?= ))??)[ \t]*+"
)
_NEXT_LINE = (
    rf"\r?\n(?:{_LINE_MARGIN}(?:```\w*|[-=]{{3,80}})?\r?\n){{0,2}}"  # Past blank lines and rules.
    rf"{_LINE_MARGIN}(?:-[ ])?(?=\S++(?:[\r\n]|\Z))"  # To a word that has the line to itself.
)
_LAYOUTS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        # The next word, or one of the next cells of a row.
        rf"{_CLOSE} (?: [ \t]{{1,80}}+ (?:[-\d][ ])? | [,;] )",
        rf"{_CLOSE} {_SPACE} {_BAR} {_SPACE}",
        rf"{_CLOSE} {_SPACE} {_BAR} {_CELL} {_SPACE}",
        rf"{_CLOSE} {_SPACE} {_BAR} {_CELL} {_CELL} {_SPACE}",
        r"(?: [ ]{2,60} | \t ) \w{1,20} (?: [ ]{2,60} | \t )",
        r"</(?:key|td|th)> \s{0,80} <(?:string|td)>",
        r"""["]\]=> \s{1,80} string\(\d+\)[ ]""",  # PHP's var_dump.
        # An argument: `setPassword("S")`, `define('DB_PASSWORD', 'S')`, `getenv("KEY") or "S"`.
        rf"\( (?:\w+:[ ])? (?= [b@]?{_QUOTE} [\w+/=.-]{{8}} )",
        rf"""(?: {_QUOTE} [\])]? )?
            (?: ,\s{{0,40}} (?:default[ ]?[=:][ ]?)? | [ ](?:or|\|\||\?\?|\?:)[ ] )
            (?= [b@]?{_QUOTE} )""",
        # The other half of a pair, which may be some lines down: `name: DB_PASSWORD`, `value: S`.
        rf"""(?: (?! \b(?i:name|key|variable)\b{_QUOTE}?[ ]?[:="] | \}}, | /> )
                [\s\S] ){{1,240}}?
            (?: \b(?i:(?:parameter|string|default|secret)?_?value|default|content|secretstring)
                {_QUOTE}? (?: {_SPACE}[:=]>? | > | (?=[ ]{_QUOTE}) )
              | --(?:value|body|secret-string)[ =] )
            {_SPACE}""",
        # A sentence: `The password for root is: S`.
        r"""["'`*]{0,3} (?:[ ]\([^()\n]{1,60}\))?
            (?P<words>
                (?: [ ](?:has|have|been|is|was|now|will|be|set|reset|changed|generated|created
                         |updated|rotated|successfully|here|value|used|\d\d?) ){0,5}
                (?: [ ](?i:for|of|on|in|to|at|you|I|we|that) (?:[ ]\S{1,50}){1,7}? )?? )
            (?: [ ](?:is|was|to|as|be|now):? | [ ]?[:=] | [ ][—–] ) [ \t]{1,40}+""",
        # The line below.
        rf"""(?: (?P<words>[^\n]{{0,120}}): | {_QUOTE}? ,? (?:[ ]?[=>(\\] | [ ]is | [ ]=[ ]\( )? )
            [ *]{{0,3}} {_NEXT_LINE}""",
    )
]
_COOKIES = re.compile(rf"{_QUOTE}?(?:[:=,]|[ ][='\"])")
_COOKIE = re.compile(r"""[:; '"][\w.%-]{1,60}=(?!=)""")
_COLUMN_LIST = re.compile(r"""[\w\s,`"]{0,100}\)\s{1,10}(?i:values)\s{0,10}(?=\()""")
_SQL_STRING = re.compile(r"[(,] ?(?=')")

# 3. Closeness.

_CLOSE_CHARS = 100
_MIXED_CASE = re.compile(
    r"(?<![\w+/.\\%-])(?<!h1:)(?<!SHA256:)(?=[\w+/-]*[a-z])(?=[\w+/-]*[A-Z])"
    r"[A-Za-z0-9][\w+/-]{9,}+(?![(@]|\.\w)"  # Not a call, an address or a file.
)
_OTHER_FIELD = re.compile(r"""[,;&]\s*\\*["']?[\w.-]+\\*["']?[:=]|\s[a-z][\w.-]*=|[.!?] [A-Z]""")
_ANY_LINE_BELOW = re.compile(rf"[^\n]{{0,120}}{_NEXT_LINE}")
_ANOTHER_SUBJECT = ABOUT_A_SECRET | {"commit", "request", "trace", "public", "pod", "container"}
# In `the password for user ann`, these say whose secret it is.
_OWNERS = frozenset({"user", "host", "name", "username", "type", "at", "changed", "file"})


def find_assignments(reader: Reader, names: Iterable[Name]) -> Iterator[Finding]:
    text = reader.text
    for name in names:
        limit = name.end + MAX_GAP_CHARS
        if name.text.lower().endswith("cookie") and _COOKIES.match(text, name.end):
            cookies = list(_COOKIE.finditer(text[name.end : limit].partition("\n")[0]))
            for cookie in cookies:
                yield from reader.value(name.end + cookie.end(), Holds.PERHAPS, Setting.NEARBY)
            if cookies and cookies[0].start() <= 4:
                continue
        assigned = list(_assigned(reader, name))
        yield from assigned
        if any(isinstance(each, Span) for each in assigned):
            if change := _CHANGE.match(text, name.end, limit):
                yield from reader.value(change.end(), name.holds, Setting.NEARBY)
            continue
        if declared := _DECLARATION.match(text, name.end, limit):
            yield from reader.value(declared.end(), name.holds, Setting.BARE, name.text)
        if not reader.has_odd_word(name.end, limit):
            continue
        for at in _in_layouts(text, name):
            yield from reader.value(at, name.holds, Setting.NEARBY)
        for at in _close_by(text, name):
            yield from reader.word(at, Holds.PERHAPS, Setting.NEARBY)


def _assigned(reader: Reader, name: Name) -> Iterator[Finding]:
    """A value that an operator or an XML element ties to the name."""
    text, limit = reader.text, name.end + MAX_GAP_CHARS
    if text.endswith("${", 0, name.start):
        if found := _DEFAULT_IN_SHELL.match(text, name.end, limit):
            yield from reader.value(found.end(), name.holds, Setting.BARE, name.text)
    elif found := _ASSIGNMENT.match(text, name.end, limit):
        if scheme := _HTTP_SCHEME.match(text, found.end()):
            yield from reader.word(scheme.end(), Holds.KEY, Setting.BARE, name.text)
        else:
            setting = Setting.DATA if _is_data(name, found[0]) else Setting.BARE
            yield from reader.value(found.end(), name.holds, setting, name.text)
    elif found := _ELEMENT.match(text, name.end, limit):
        if not text.endswith("</", 0, name.start):
            yield from reader.word(found.end(), name.holds, Setting.QUOTED, name.text)
    elif name.text.startswith("--") and text.startswith(" ", name.end):
        yield from reader.value(name.end + 1, name.holds, Setting.BARE, name.text)


def _is_data(name: Name, separator: str) -> bool:
    """Code has spaces around `=`, or names in small letters and with few dots."""
    if separator != "=":
        return False
    return name.text.isupper() or name.text.startswith("-") or name.text.count(".") >= 2


def _in_layouts(text: str, name: Name) -> Iterator[int]:
    """Where a value would begin in each layout that fits."""
    limit = name.end + MAX_GAP_CHARS
    heads_column = text.endswith((",", ";", "|"), 0, name.start)  # `blocks` reads its rows.
    for layout in _LAYOUTS:
        # A layout may look at the value's own word, which can end past the limit.
        found = layout.match(text, name.end, limit + MAX_GAP_CHARS)
        if found and found.end() <= limit and not (heads_column and "\n" in found[0]):
            words = words_of(found.groupdict().get("words") or "")
            if not _names_another_subject(words[-1:]):
                yield found.end()
    if columns := _COLUMN_LIST.match(text, name.end, limit):
        yield from (each.end() for each in _SQL_STRING.finditer(text, columns.end(), limit))


def _close_by(text: str, name: Name) -> Iterator[int]:
    """Where words of mixed case begin, soon after the name or alone on the next line."""
    limit = name.end + MAX_GAP_CHARS
    for word in _MIXED_CASE.finditer(text, name.end, limit):
        gap = text[name.end : word.start()]
        if len(gap) > _CLOSE_CHARS or "\n" in gap or "\\n" in gap or _OTHER_FIELD.search(gap):
            break
        if not _names_another_subject(words_of(gap)):
            yield word.start()
    below = _ANY_LINE_BELOW.match(text, name.end, limit + MAX_GAP_CHARS)
    if below and below.end() <= limit and _MIXED_CASE.match(text, below.end(), below.end() + 80):
        yield below.end()


def _names_another_subject(words: list[str]) -> bool:
    """In `the token for request id: …`, the value is the id's."""
    return any(word in _ANOTHER_SUBJECT and word not in _OWNERS for word in words)
