"""Whether what stands under a secret's name is a secret, or code, a label or a stand-in."""

import re
from enum import Enum, auto
from functools import lru_cache

from cauce.output.scanning.names import Holds, words_of
from cauce.output.scanning.readability import is_readable, looks_random

JUDGED_CHARS = 200
LEAST_NEARBY_CHARS = 7


class Setting(Enum):
    """How sure the surroundings make it that the value is data."""

    DATA = auto()
    """`DB_PASSWORD=value`, a URL, a command's option: there is no code in such a place."""
    QUOTED = auto()
    """A string, which may also be a label, a rule or another name."""
    BARE = auto()
    """`password: value`, which may also be a type or a variable."""
    NEARBY = auto()
    """Only next to the name, as in a sentence or a table."""


# These are never secrets, however odd their characters.
_NEVER = re.compile(
    r"""
      \$[A-Z_][A-Z0-9_]* | %[A-Z_]+% | @[A-Z_]+@ | __\w+__                   # Variables.
    | [$\#]?\{\{?[\w.]+(?:\}\}?|:[-?=][\w ${}-]*\}?)? | [$\#]?\{[{%]\ .* | %\(\w+\)s
    | .*(?:\[redacted|\*\*\*\*|[xX]{5}|\.\.\.\.|…|••).*                        # Masked already.
    | (?:[a-z][a-z0-9+]{1,15}://|arn:aws|urn:|sha\d{1,3}[:-]|[A-Z]:\\+[A-Z][a-z]{3}).*
    | \d{4}-\d\d-\d\d(?:[T\ ][\d:.+Z-]*)? | \d\d:\d\d:\d\d[\d.,Z]*             # Times.
    | [~^<>=v]{0,2}\d+(?:\.[\dx*]+){1,3}(?:[-:/][a-z0-9.]+|(?:a|b|rc)\d+)?    # Versions, addresses.
    | id_(?:rsa|dsa|ecdsa|ed25519)\w*                                         # An SSH key's file.
    | .*%[sd].{0,3}%[sd].*                                                    # Formats.
    | <\|\w+\|> | ENC\[.*                                                    # Markers, ciphertext.
    | 0x[\dA-Fa-f]{1,8} | S-1-[\d-]+                                          # Constants, SIDs.
    | [a-z][a-z0-9._+-]*@[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}               # Email.
    | [\w./-]+\.(?:py|[jt]sx?|go|rs|java|rb|json|ya?ml|pem|key|txt|md|html)(?::[\w:]*)?
    | .*(?:\[\^?[^\]]*(?:a-z|A-Z|0-9)|\(\?[:P]).*                             # Regular expressions.
    | .*(?:\\[dswS][+*]|\\[dw]\{\d).*
    """,
    re.VERBOSE,
)
# These are no secrets unless they look random: a generated password may hold `<` and `>`.
_STAND_IN = re.compile(
    r"""
      [=<\[(] | [$%!@&*][A-Za-z_]\w*$                      # An operand, a variable or a YAML tag.
    | .*(?: \$[({] | \{.*\} | \{[{%] | <.*> | %[sd(] )      # A template.
    | .*(?: \.\.\. | xxx | \*\*\* | [_\ -]here$ ) | (?:your|insert|replace|enter)[_\ -]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PATH = re.compile(r"(?:~|\.{1,2}|\$\w+)?/(\.?[a-z][a-z0-9_.-]{2,}|Users|Library|Volumes)(?:/|$)")
_RELATIVE_PATH = re.compile(r"(?:~|\.{1,2})?/[\w./-]*|[\w.-]+(?:/[\w.-]+){2,}")
_KEYWORD = re.compile(
    r"(?:the |an? )?(?:pass(?:word|wd|phrase)?|pwd|secret|token|none|null|nil|true|false|undefined"
    r"|str(?:ing)?|text|bytes|boolean|number|integer|object|required|optional|nullable|hidden"
    r"|redacted|masked|filtered|sensitive|encrypted|empty|unset|missing|unknown|invalid|incorrect"
    r"|enabled|disabled|default|always|never|prompt|include|omit|value|todo|yes|read|write"
    r"|senha|passwort|kennwort|wachtwoord|parola|salasana|heslo)\W*",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]|[(\[<|])|[a-z_]+:\S")
_CALL = re.compile(r"([A-Za-z_][\w.]{4,}|[a-z]{4})[(\[]|\[?\(b['\"]")
_METHOD = re.compile(r"[a-z]{3,}\.[A-Za-z]{4}|[a-z]{4,}[A-Z][a-z]{3}")
_ESCAPED_BYTES = re.compile(r"\\x[0-9a-f]{2}|\\[uU](?!00[2-7])[0-9a-fA-F]{4}|\\0[0-7]{2}")
# `KEY_WOW64`, `azure-ad-b2c`.
_CONSTANT = re.compile(
    r"(?:[a-z]+\.)?[A-Z]{2,}\d*(?:[_/][A-Z\d]{2,})+(?:/[A-Z][a-z]+)?|[a-z][a-z\d]+(?:[_-][a-z]+\d?[a-z]*)+"
)
# `JWTPayload`, `PyCF_DONT_IMPLY_DEDENT`.
_WITH_CAPITALS = re.compile(r"[A-Z]{3,5}[a-z]{4,8}|.{0,8}_[A-Z]{4,}_[A-Z_]+")
# `Uint8Array`, `bytes32`, `Ed25519PrivateKey`.
_TYPE = re.compile(
    r"(?:.*(?:[\W_]|(?=[A-Z])))?"
    r"(?i:(?:u?int|float|bytes|char|sha|md|base|utf-?|aes|rsa|x|ed|pkcs|oauth|argon|[hre]s|v)"
    r"(?:[1-5]|8|12|16|32|64|128|256|384|509|512|25519))(?:[A-Z_]\w*)?"
    r"|(?i:[uif])\d\d?(?:[A-Z_]\w*)?"
)
# What a person makes of a word to get it accepted: `hunter2`, `Summer2024!`, `p@ssw0rd`.
_DECORATED = re.compile(
    r"[A-Za-z][\w@$!#%&*+-]{2,}\d[!@#$%&*?]*|[A-Za-z]+[\d@$]+[a-z][A-Za-z\d@$!#]*|\d+[a-z]{3,}\d*"
    r"|(?=.*\d)[\w-]+[!@#$%&]+\w*|[A-Za-z]{3,}\.\d{2,4}[!@#$%&*?]*"
)
_NUMBERED_VARIABLE = re.compile(
    r"(?i).*(?:pass(?:word|wd)?|pwd?|secret|token|key|arg|val(?:ue)?)_?\d"
)
# `Passwort`, `Forgot?`, `NEW_PASSWORD`.
_LABEL = re.compile(r"(?:[A-Z][a-z]+)+(?:-[a-z]+)?[?!.:*]*|[A-Z]+(?:_[A-Z]+)+|.*:")
# In a manifest, `secret:` usually names one.
_RESOURCE = re.compile(r"[a-z][a-z\d]*(?:-[a-z]{2,})+(?:-v?\d{1,4})?|\w+Secret")
# In quotes these are passwords, though they would be names in code: `Password1`, `SuperSecret`.
_CHOSEN = re.compile(r"[A-Za-z]{4,}\d|(?:[A-Z][a-z]+){2,}")
_SHORT_HASH = re.compile(r"[0-9a-f]{7,12}")
_PASSPHRASE = re.compile(r"[a-z]{4,}(?:[ -][a-z]{4,}){3,}")


@lru_cache(maxsize=1024)
def is_secret(value: str, holds: Holds, setting: Setting, name: str = "") -> bool:
    """`value` is cut to `JUDGED_CHARS`, and `name` is what it stands under."""
    if len(value) < 4 or _NEVER.fullmatch(value) or is_path(value):
        return False
    if _is_source_code(value, holds, setting):
        return False
    if setting is Setting.BARE and name == "secret" and _RESOURCE.fullmatch(value):
        return False
    if setting is Setting.NEARBY and holds is not Holds.PASSWORD and _SHORT_HASH.fullmatch(value):
        return False
    if len(words := value.split()) != 1:
        return bool(words) and _is_secret_phrase(words, value, holds, setting, name)
    if _is_generated(value):
        return True
    if setting is Setting.NEARBY:
        return holds is Holds.PASSWORD and len(value) >= LEAST_NEARBY_CHARS and _is_decorated(value)
    if _STAND_IN.match(value) or _KEYWORD.fullmatch(value) or _RELATIVE_PATH.fullmatch(value):
        return False
    if holds is Holds.PERHAPS:
        return len(value) >= 8 and _is_decorated(value) and sum(map(str.isdigit, value)) >= 3
    if value.isdigit():
        return len(value) >= (5 if holds is Holds.PASSWORD else 8)
    if holds is Holds.PASSWORD and setting is not Setting.BARE and _CHOSEN.fullmatch(value):
        return value[-1].isdigit() or not _repeats(name, value)
    if _is_decorated(value):
        return len(value) >= 6 or holds is Holds.PASSWORD
    return _is_secret_word(value, holds, setting, name)


def is_path(value: str) -> bool:
    """It starts in a folder with a name such as people give. Base64 may begin with `/` too."""
    found = _PATH.match(value)
    return found is not None and is_readable(found[1])


def _is_source_code(value: str, holds: Holds, setting: Setting) -> bool:
    """Code whose arguments or abbreviations would make it look random."""
    if (call := _CALL.match(value)) and _is_name_in_code(call[1] or ""):
        return True
    if setting in (Setting.BARE, Setting.NEARBY) and _WITH_CAPITALS.fullmatch(value):
        return True
    if holds is Holds.PERHAPS or setting is Setting.NEARBY:
        if _ESCAPED_BYTES.search(value):
            return True
        return _CONSTANT.fullmatch(value) is not None and sum(map(str.isdigit, value)) <= 4
    return False


def _is_name_in_code(text: str) -> bool:
    return is_readable(text) or _METHOD.match(text) is not None


def _is_generated(value: str) -> bool:
    letters_and_digits = sum(map(str.isalnum, value))
    if value.isdigit():
        return len(value) >= 16
    return letters_and_digits >= max(3, len(value) // 5) and looks_random(value)


def _is_decorated(value: str) -> bool:
    if _TYPE.fullmatch(value) or _NUMBERED_VARIABLE.fullmatch(value):
        return False
    return _DECORATED.fullmatch(value) is not None


def _is_secret_word(value: str, holds: Holds, setting: Setting, name: str) -> bool:
    """A readable value, such as `changeme`."""
    if _CODE.match(value) or not value.isascii() or not any(map(str.isalpha, value)):
        return False
    if setting is Setting.DATA:
        return len(value) >= (4 if holds is Holds.PASSWORD else 8) and value != name
    if _LABEL.fullmatch(value) or _repeats(name, value):
        return False
    if holds is Holds.PASSWORD and _PASSPHRASE.fullmatch(value):
        return True
    if setting is Setting.QUOTED:
        return holds is Holds.PASSWORD or (len(value) >= 10 and value.isalpha() and value.islower())
    if holds is Holds.PASSWORD and value.isalpha() and value.islower() and "pass" not in value:
        return len(value) >= (6 if name.isupper() else 12)
    return False


def _is_secret_phrase(
    words: list[str], value: str, holds: Holds, setting: Setting, name: str
) -> bool:
    """Most values with spaces in them are messages."""
    if value[0].isspace() or _STAND_IN.match(value) or setting is Setting.NEARBY:
        return False
    if _is_generated(words[0]):
        return True
    if holds is not Holds.PASSWORD or _repeats(name, value):
        return False
    if setting is Setting.DATA or _PASSPHRASE.fullmatch(value):
        return True
    return any(_is_generated(word) or _is_decorated(word) for word in words if word.isalnum())


def _repeats(name: str, value: str) -> bool:
    """`"password": "new-password"` names a field."""
    return not set(words_of(name)[-1:]).isdisjoint(words_of(value))
