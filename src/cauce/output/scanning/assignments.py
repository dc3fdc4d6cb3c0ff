"""Finds the value that belongs to a secret's name: a name, a separator, and a value.

What comes before the name is never looked at, so a line may have any margin: a file name from
`grep`, a timestamp, the author from `git blame`.
"""

import re
from collections.abc import Iterable, Iterator

from cauce.output.scanning.literals import Setting
from cauce.output.scanning.names import ABOUT_A_SECRET, Holds, Name, words_of
from cauce.output.scanning.spans import MAX_GAP_CHARS, Finding
from cauce.output.scanning.values import Reader

_QUOTE = r"""(?:\\{0,7}["']|&quot;)"""
_SPACE = r"[ \t]{0,80}+"
# What closes around a name: `["password"]`, `**Password**`, `password[]`, `password?`.
_CLOSE = rf"{_QUOTE}?[`*]{{0,3}}(?:\[\d{{0,4}}\]|\]|\?(?=:))?"
# A type between the name and `=`, as in TypeScript, Rust and Go.
_TYPE = r"(?::[ ]?[\w&'<>\[\].|? ]{2,30}?[ ]|:[ ]?str|[ ](?:string|\[\]byte|[Aa]s[ ]String)[ ])"
_OPERATOR = r"(?:[:?+|]{0,2}=>?(?!=)|={2,3}(?=[ \"'])|!==?|:(?!:)|：|<-|->(?=[ ])|→)"
# What is put around a literal: `SecretStr("…")`, `[]byte("…")`, `{"value": "…"}` is a pair.
_WRAPPER = rf"(?:(?:new[ ])?(?:\[\]byte|[\w.:]*(?:Str(?:ing)?|Secret|Some|from|of|[Bb]ytes))\((?={_QUOTE}))"
_BAR = "[|│┃║]"
_CELL = rf"[^|│┃║\n]{{1,60}}{_BAR}"
_SCHEME = r"(?i:basic|bearer|bot|token|digest|negotiate|ntlm|api-?key|ssws|oauth|key)"

_ASSIGNMENT = re.compile(
    rf"{_CLOSE}(?:{_TYPE}(?==))?(?:{_SPACE}\.{{2,60}})?(?P<operator>{_SPACE}{_OPERATOR})"
    rf"(?P<space>(?:\*\*(?=[ ]))?{_SPACE})(?:{_WRAPPER}|\[(?={_QUOTE})|![a-z!]+[ ]|&\w+[ ])?"
)
_SCHEME_AND_SPACE = re.compile(rf"{_QUOTE}?{_SCHEME}(?:[ ]|%20)")
_DEFAULT_IN_SHELL = re.compile(r":?[-=](?=[^\s}]+\})")
_ELEMENT = re.compile(
    rf"""(?:{_QUOTE}?(?:[ ][\w:-]+="[^"<>\n]{{0,60}}"){{0,3}})>(?:<!\[CDATA\[)?"""
)

# After each of these, only a value that speaks for itself is taken.
_NEARBY = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        # The next word: `password S`, and cells of a row: `| password | S |`, `password,S`.
        rf"{_CLOSE} (?: [ \t]{{1,80}}+ (?:-[ ])? | [,;|] )",
        rf"{_CLOSE} {_SPACE} {_BAR} {_SPACE}",
        rf"{_CLOSE} {_SPACE} {_BAR} {_CELL} {_SPACE}",
        rf"{_CLOSE} {_SPACE} {_BAR} {_CELL} {_CELL} {_SPACE}",
        r"(?: [ ]{2,60} | \t ) \w{1,20} (?: [ ]{2,60} | \t )",
        # An argument: `setPassword("S")`, `define('DB_PASSWORD', 'S')`, `getenv("KEY") or "S"`.
        rf"\( (?:\w+:[ ])? (?= [b@]?{_QUOTE} )",
        rf"(?:{_QUOTE}[\])]?)? (?: ,\s{{0,40}} (?:default[ ]?[=:][ ]?)? | [ ](?:or|\|\||\?\?|\?:)[ ] )"
        rf" (?= [b@]?{_QUOTE} )",
        # The value of a pair, which may be some lines down: `name: DB_PASSWORD`, `value: S`.
        rf"""(?: (?! \b(?i:name|key|variable)\b{_QUOTE}?[ ]?[:="] | \}},|/>|\n\n ) [\s\S] ){{1,200}}?
            (?: \b(?i:(?:parameter|string|default|secret_?)?value|default|content){_QUOTE}?
                (?: {_SPACE}[:=]>? | > | (?=[ ]{_QUOTE}) )
              | --(?:value|body|secret-string)[ =] ) {_SPACE}""",
        r"</(?:key|td|th)> \s{0,80} <(?:string|td)>",
        # A sentence: `The password for root is: S`.
        r"""["'`*]{0,3} (?:[ ]\([^()\n]{1,60}\))?
            (?P<words> (?:[ ](?:for|of|on|in|to|at|you|I|we|that)(?:[ ]\S{1,50}){1,6}?)?
                (?:[ ](?:has|have|been|is|was|now|will|be|re|set|reset|changed|generated|created
                    |updated|rotated|successfully|here|value|used|\d\d?)){0,5} )
            (?: [ ](?:is|was|to|as|be|now):? | [ ]?[:=] | [ ][—–] ) [ \t]{1,40}+""",
    )
]
# A value that has a line to itself, below its name.
_LINE_MARGIN = r"(?:[^\n]{0,70}?(?:[|)\]\dZ](?=[ \t])|[:-]\d{1,6}[:-]))??[ \t]*+"
_BELOW = re.compile(
    rf"(?:(?P<words>[^\n]{{0,120}}):|{_QUOTE}?(?:[ ]?[=>(]|[ ]is|[ ]?\| base64 -\S+)?)[ *]{{0,3}}\r?\n"
    rf"(?:{_LINE_MARGIN}(?:```\w*|-{{3,80}})?\r?\n){{0,2}}{_LINE_MARGIN}(?=\S++(?:[\r\n]|\Z))"
)
_COOKIE = re.compile(r"""[:; '"][\w.%-]{1,60}=""")
_COLUMN_LIST = re.compile(r"""[\w\s,`"]{0,100}\)\s{1,10}(?i:values)\s{0,10}(?=\()""")
_SQL_STRING = re.compile(r"[(,] ?(?=')")


def find_assignments(reader: Reader, names: Iterable[Name]) -> Iterator[Finding]:
    for name in names:
        direct = list(_assigned(reader, name))
        yield from direct
        if not direct:
            for at in _nearby_places(reader.text, name):
                yield from reader.value(at, name.holds, Setting.NEARBY)
        if name.text.lower().endswith("cookie"):
            yield from _cookies(reader, name)


def _assigned(reader: Reader, name: Name) -> Iterator[Finding]:
    """A value that an operator or an XML element ties to the name."""
    text, limit = reader.text, name.end + MAX_GAP_CHARS
    if text.endswith("${", 0, name.start):
        if found := _DEFAULT_IN_SHELL.match(text, name.end, limit):
            yield from reader.value(found.end(), name.holds, Setting.BARE, name.text)
    elif found := _ASSIGNMENT.match(text, name.end, limit):
        if scheme := _SCHEME_AND_SPACE.match(text, found.end()):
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


def _nearby_places(text: str, name: Name) -> Iterator[int]:
    """Where a value may begin that is tied to the name more loosely."""
    limit = name.end + MAX_GAP_CHARS
    for pattern in _NEARBY:
        if (found := pattern.match(text, name.end, limit)) and not _changes_subject(found):
            yield found.end()
    found = _BELOW.match(text, name.end, limit + 200)
    if found and found.end() <= limit and not _changes_subject(found):
        yield found.end()
    if columns := _COLUMN_LIST.match(text, name.end, limit):
        yield from (each.end() for each in _SQL_STRING.finditer(text, columns.end(), limit))


def _changes_subject(found: re.Match[str]) -> bool:
    """In `the token for request id: …`, the value is the id's."""
    words = words_of(found.groupdict().get("words") or "")
    return bool(words) and words[-1] in ABOUT_A_SECRET - {"user", "host"}


def _cookies(reader: Reader, name: Name) -> Iterator[Finding]:
    """Any cookie may be the one that holds the session."""
    line = reader.text[name.end : name.end + MAX_GAP_CHARS].partition("\n")[0]
    for found in _COOKIE.finditer(line):
        yield from reader.value(name.end + found.end(), Holds.PERHAPS, Setting.NEARBY)
