"""Finds passwords that have no name, and are known by their place: in a URL or a command."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cauce.output.scanning.literals import JUDGED_CHARS, Setting, is_secret
from cauce.output.scanning.names import Holds, what_it_holds
from cauce.output.scanning.spans import MAX_GAP_CHARS, Finding, Span, Undecided, places, which_match
from cauce.output.scanning.values import Reader

_MAX_URL_CHARS = 4096


class Position(NamedTuple):
    """A password comes after `lead`, which follows directly on `sign`."""

    sign: str
    """In RE2's syntax."""
    lead: str
    setting: Setting = Setting.BARE


# The rest of one command, which may go on after a backslash.
_ARGUMENTS = r"(?:[^\n|;&]|\\\r?\n(?:\S+ +\|)?)*?"
_ARGUMENT = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"'-]\S*)"""
_USER = r"""["']?[\w.@\\$/{}+-]{0,80}"""
_STRING = r"""\\?["'][^"'\n]{0,120}["']"""


# The space after an option may also be `=`, nothing, or the `", "` inside a JSON list.
_THEN = r"""(?:[ =]|["'], ?)?"""
_ARGUMENT_IN_CODE = rf"(?:{_STRING}|[\w.$]+), ?"
_QUOTE_FOLLOWS = r"""(?=\\?["'])"""
_LOGINS = "(?:docker|podman|helm|oc|az|cf|buildah|skopeo)(?: registry)? login"
_CONNECTS = r"getConnection|_connect|\bPDO|mysqli"


def _option(programs: str, option: str, setting: Setting = Setting.BARE) -> Position:
    return Position(rf"\b(?:{programs})\b", rf"""{_ARGUMENTS}[\s"']{option}""", setting)


_POSITIONS = [
    # Options. One that is named for a password, such as `--password`, needs no entry.
    _option("curl", rf"(?:-[a-zA-Z]{{0,4}}[uU]|--(?:proxy-)?user){_THEN}{_USER}:", Setting.DATA),
    Position(r"\bhttps? ", rf"{_ARGUMENTS}(?<= )(?:-a|--auth){_THEN}{_USER}:", Setting.DATA),
    _option("(?:mysql|mariadb)[a-z-]*|7z[az]?|unrar|rar", "-p", Setting.DATA),
    _option(f"sshpass|mongo[a-z]*|mysql|cqlsh|useradd|usermod|{_LOGINS}", f"-p{_THEN}"),
    _option("(?:redis|valkey|keydb)-(?:cli|benchmark)", f"-a{_THEN}"),
    _option("sqlcmd|bcp|[iot]sql|zip|unzip|mosquitto_[ps]ub|ipmitool|ssh-keygen", f"-P{_THEN}"),
    _option("ssh-keygen", f"-N{_THEN}"),
    _option("ldap[a-z]+|security add-[a-z-]+", f"-w{_THEN}"),
    _option("ldappasswd|slappasswd", f"-s{_THEN}"),
    _option("openssl", "-[kK] "),
    _option("snmp[a-z]+", "-[cAX] "),
    _option("smbclient|rpcclient", rf"(?:-U|--user){_THEN}{_USER}%", Setting.DATA),
    _option("lftp", rf"-u {_USER},", Setting.DATA),
    _option("gh secret set", "-b "),
    Position(r" (?:-u|--user|--creds|--(?:src|dest)-creds)[ =]", f"{_USER}:", Setting.NEARBY),
    _option("w?x?freerdp", "/p:"),
    _option("sudo -S", "<<< ", Setting.NEARBY),
    _option("net use", r"/user:\S+ ", Setting.NEARBY),
    _option("(?i:acl setuser)", ">"),
    # Arguments.
    Position(r"\bhtpasswd\b", rf"(?: -\w+(?: \d+)?)+ {_ARGUMENT} ", Setting.NEARBY),
    Position(r"\bhtpasswd\b", rf"(?: -\w+(?: \d+)?)+(?: {_ARGUMENT}){{2}} "),
    Position(r"\b(?:add_user|change_password|authenticate_user|wpa_passphrase)", f" {_ARGUMENT} "),
    Position(r"\bmc (?:alias set|config host add)", f"(?: {_ARGUMENT}){{3}} "),
    Position(r"\bvault (?:login|operator unseal)", " ", Setting.NEARBY),
    Position(r"\bnet user|\bAUTH\b", rf'"? {_ARGUMENT} ', Setting.NEARBY),
    Position(r"\bConvertTo-SecureString", "(?: -String)? "),
    Position(r"\b(?:sqlplus|expdp|impdp|rman target|jdbc:oracle:\w+)", r"(?: -\w+)*[ :]\w+/"),
    Position(r"snmp-server community|\br[ow]community", " "),
    # SQL. In small letters, "identified by" is also English.
    Position(r"\bIDENTIFIED (?:WITH \w+ )?(?:BY|AS)", r"(?: PASSWORD)? ", Setting.DATA),
    Position(r"\bidentified (?:with \w+ )?by", " (?!`)", Setting.NEARBY),
    Position(r"(?i:\b(?:with|encrypted|login|(?:user|role) \w+) password)", " (?=')", Setting.DATA),
    # Calls: `setPassword("S")`, `auth=("me", "S")`, `getConnection(url, "me", "S")`.
    Position(r"(?:\bset_?|\bwith)[pP]assword\(", _QUOTE_FOLLOWS),
    Position(
        rf"(?i:auth(?:enticate|entication)?|credentials?|login|{_CONNECTS})(?: ?[=:] ?[(\[]|\()",
        _ARGUMENT_IN_CODE + _QUOTE_FOLLOWS,
        Setting.NEARBY,
    ),
    Position(
        rf"(?i:{_CONNECTS})\(", f"(?:{_ARGUMENT_IN_CODE}){{2}}{_QUOTE_FOLLOWS}", Setting.NEARBY
    ),
    Position(
        r"\bjwt\.(?:sign|verify|encode|decode)\(", rf"[^\n]*?, {_QUOTE_FOLLOWS}", Setting.NEARBY
    ),
    # A user and a password in a sentence, or in a line of Postfix's sasl_passwd.
    Position(
        r"(?i:\b(?:log|sign) ?in(?: with| as|:))", r" [\w.@-]+(?: / | and |[:/])", Setting.NEARBY
    ),
    Position(r"\]:(?:25|465|587)\s", r"\s*[\w.@+-]+:"),
    # A plain `key` is mostly a map's. Its value must have both cases, as a hash or an id has not.
    Position(
        r"""(?:^|\n|  |\t|["'])[Kk]ey["']?(?: = |: ?|=)""",
        r"""(?=["']?(?=[^\s"']*[a-z])(?=[^\s"']*[A-Z])[A-Za-z0-9+/]{12})""",
        Setting.NEARBY,
    ),
    # A line of .pgpass: host, port, database, user.
    Position(r"[\w*]:(?:\d{4,5}|\*):(?:[A-Za-z_][\w-]*|\*):(?:[A-Za-z_][\w.@-]*|\*):", ""),
    # A hash in /etc/shadow or .htpasswd.
    Position(r"\w:\$(?:[156y]|2[aby]|apr1|argon2id?)\$", "", Setting.NEARBY),
]
_SIGNS = tuple(each.sign for each in _POSITIONS)
_LEADS = [re.compile(each.lead) for each in _POSITIONS]

_AUTHORITY = r":(?://|\\/\\/)[^\s/:@]*[:@]"
_GO_DSN = r"@(?:tcp|unix)\("
_ECHO = r"""\b(?:echo(?: -[ne])?|printf(?: ['"]?%s['"]?)?) """
_VALUE = r"""\b[Vv]alue"?(?:: |:|=)"""
SIGN = "|".join(f"(?:{sign})" for sign in (_AUTHORITY, _GO_DSN, _ECHO, _VALUE, *_SIGNS))
"""In RE2's syntax: what a text must have for this module to find anything in it."""

_REST_OF_URL = re.compile(r"""(?:(?!://|",\\*")\S)*+""")
_HOST = re.compile(r"@(?=[\w\[(/${<%])")
_HOST_AND_PATH = re.compile(r"[a-z0-9.-]{2,}(?::\d+)?(?:/[\w/.~-]*(?:\?\w+=.*)?|[,;][a-z]{3}.*)")
# What follows the colon when the name before it is a host's.
_PORT = re.compile(
    r"""(?:\d{2,5}|\d(?=\W*\Z)|\$?\{\w*\}|\$[A-Z_]+|<\w+>|%[sd]|port)(?:/|\?\w+=|[^\w@%]*\Z|[,"'][\w"'])"""
)
_USER_BEFORE = re.compile(r"(?<![\w./])[A-Za-z_]\w*:(?!//|\d+:)(\S+)\Z")
_LOOK_AHEAD_CHARS = 120
_ECHOED = re.compile(r"""(?:["']?[a-z_][a-z\d_-]{1,30}:)?""")
_READS_PASSWORD = re.compile(
    r".*\|.*(?:passwd|--password-stdin|--with-token|sudo -S|secrets? (?:create|set|put)| login)"
)
_BETWEEN_HALVES = r"""["']?,?\s*+["']?"""
_NAME_OF_PAIR = re.compile(rf"""{_BETWEEN_HALVES}(?i:name|key)["']?[:=] ?["']?([\w./-]+)""")
_NAME_OF_PAIR_BEGUN = re.compile(rf"""{_BETWEEN_HALVES}(?:(?i:name|key)["']?: )?\S*""")


def find_by_position(reader: Reader) -> Iterator[Finding]:
    text = reader.text
    if not any(places(SIGN, text)):
        return
    for start, end in places(_AUTHORITY, text):
        yield from _in_url(text, start, end)
    for start, _ in places(_GO_DSN, text):
        found = _USER_BEFORE.search(text[max(start - 100, 0) : start])
        if found and is_secret(found[1], Holds.PASSWORD, Setting.DATA):
            yield Span(start - len(found[1]), start, "value")
    for _, end in places(_ECHO, text):
        yield from _piped(reader, end)
    for _, end in places(_VALUE, text):
        yield from _named_afterwards(reader, end)
    for index in which_match(_SIGNS, text):
        position, lead = _POSITIONS[index], _LEADS[index]
        for _, end in places(position.sign, text):
            if found := lead.match(text, end, end + MAX_GAP_CHARS):
                yield from reader.value(found.end(), Holds.PASSWORD, position.setting)


def _in_url(text: str, start: int, end: int) -> Iterator[Finding]:
    """`start` is at `://`. The user's name has been read, and the `:` or `@` after it."""
    if text[end - 1] == "@":
        user = text[start : end - 1].rpartition("/")[2]
        if len(user) >= 12 and is_secret(user[:JUDGED_CHARS], Holds.PERHAPS, Setting.NEARBY):
            yield Span(end - 1 - len(user), end - 1, "value")
            return
        # The name may be an address, as in smtp://me@example.org:password@host.
        if not (domain := re.match(r"[\w.-]+:", text[end : end + 60])):
            return
        end += domain.end()
    found = _REST_OF_URL.match(text, end, end + _MAX_URL_CHARS)
    rest = found[0] if found else ""
    if _PORT.match(rest):
        return
    if rest and end + len(rest) == len(text):
        yield Undecided(end, likely="@" not in rest)
    password = rest[: _host_in(rest)]
    if is_secret(password[:JUDGED_CHARS], Holds.PASSWORD, Setting.DATA) or _is_foreign(password):
        yield Span(end, end + len(password), "value")


def _host_in(rest: str) -> int:
    """Where the `@` before the host is. The password may hold one, and so may the path."""
    signs = [found.start() for found in _HOST.finditer(rest)][:8]
    for sign, following in pairwise(signs):
        if _HOST_AND_PATH.fullmatch(rest, sign + 1, following):
            return sign
    return signs[-1] if signs else 0


def _is_foreign(password: str) -> bool:
    """Elsewhere a word in another script is a translated label. Not so in a URL."""
    return not password.isascii() and any(map(str.isalnum, password))


def _piped(reader: Reader, at: int) -> Iterator[Finding]:
    """`echo S | docker login --password-stdin`. What it is comes only after the value."""
    found = _ECHOED.match(reader.text, at)
    if not found or not (span := _random_value(reader, found.end())):
        return
    command = reader.text[span.end : span.end + _LOOK_AHEAD_CHARS]
    if _READS_PASSWORD.match(command):
        yield span
    elif "\n" not in command and len(command) < _LOOK_AHEAD_CHARS:
        yield Undecided(span.start)


def _named_afterwards(reader: Reader, at: int) -> Iterator[Finding]:
    """`<add value="S" key="ApiKey"/>`, and the same pair in JSON or YAML."""
    if not (span := _random_value(reader, at)):
        return
    after = reader.text[span.end : span.end + _LOOK_AHEAD_CHARS]
    found = _NAME_OF_PAIR.match(after)
    if found and what_it_holds(found[1]):
        yield span
    elif len(after) < _LOOK_AHEAD_CHARS and _NAME_OF_PAIR_BEGUN.fullmatch(after):
        yield Undecided(span.start)


def _random_value(reader: Reader, at: int) -> Span | None:
    for finding in reader.value(at, Holds.PERHAPS, Setting.NEARBY):
        if isinstance(finding, Span):
            return finding
    return None
