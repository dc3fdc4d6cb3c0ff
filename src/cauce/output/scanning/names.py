"""Which names are a secret's: `DB_PASS`, `clientSecret`, `signing.key`, but not `secretName`."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cauce.output.scanning.readability import looks_random
from cauce.output.scanning.spans import places

MAX_NAME_CHARS = 80


class Holds(Enum):
    """What a name says about its value."""

    PASSWORD = auto()
    """A person may have chosen it, so it can be any word."""
    KEY = auto()
    """A machine usually made it."""
    PERHAPS = auto()
    """The name has other meanings, as `token` has in a lexer. The value must speak for itself."""


class Name(NamedTuple):
    """A secret's name in a text."""

    start: int
    end: int
    text: str
    holds: Holds


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STEM = (
    "(?i:pass|pw|secret|token|key|cred|auth|salt|pepper|psk|sess|sid|signature|sig\\b|jwt|bearer"
    "|cookie|hmac|totp|mnemonic|pin\\b|senha|kennwort|wachtwoord|community|pat\\b|otp"
    "|(?:access|recovery|backup)_?code)"
)
"""In RE2's syntax: a part that every secret's name has."""
_IDENTIFIER = rf"[\w.-]*{STEM}[\w.-]*"
IN_OTHER_SCRIPTS = re.compile(
    "[Cc]ontraseña|[Hh]asło|[Ll]ösenord|[Пп]ароль|[Тт]окен|密[码碼钥]|パスワード|비밀번호"
)
"""Names that are not ASCII, which `STEM` cannot find."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_GREP_MARGIN = re.compile(r".*-\d+-(?=[A-Za-z_])")
# `PASS: TestRFC3339`, `all tests pass (9fceb02)`, `you can pass -Xmx2g`.
_PASS_AS_A_VERB = re.compile(r"PASS:? +(?:[Tt]est|Example|Benchmark|Fuzz)|pass [-(`<]")
_WORD_BEFORE = re.compile(r"(?<![A-Za-z])[A-Za-z]{2,12} \Z")

# These may be written together with what comes before them, as in PGPASSWORD and rootpw.
_PASSWORD = re.compile(r".*(?:pass(?:word|wd|phrase|code|wort)|kennwort)|senha|passe|wachtwoord")
_SHORT_FOR_PASSWORD = re.compile(
    r"(?!(?:by|com|encom|sur|tres|over|under|multi)pass).*(?:pass|pwd?)"
)
_KEY = re.compile(
    r".*secret|.+token|(?:api|app|access|secret|priv|private|auth|master|license|pass)key|psk"
)
_PERHAPS = re.compile(
    r".*(?:passwords|secrets|credentials?|auth|sessid|sessionid)|tokens?|apikeys|creds?|salt|pepper"
    r"|authorization|authentication|session|sid|signature|sig|jwt|bearer|cookie|hmac|totp|mnemonic"
    r"|pin|otp|dockerconfigjson"
)
# These are a secret's word only at the end of a name: not in `pass_count` or `CookieJar`.
_LAST_WORD_ONLY = _words("authentication authorization cookie hmac jwt pat pin session sid sig")
_SECRET_KEYS = _words(
    """access account admin aes api app application auth cipher client consumer crypto decryption
    deploy enc encrypt encryption fernet hmac integration jwt licence license master preshared priv
    private recovery root secret security server service session shared sign signing ssh storage
    stream subscription tls unseal webhook write"""
)
_OTHER_KEYS = _words(
    """cache column composite dedup foreign gpg group hash host hot i idempotency index issue item
    kms lock lookup map message meta object parent partition project pub public publishable range
    registry routing row s site sort translation unique websocket"""
)
# Tokens that say where a listing goes on, or which request is a repeat.
_OTHER_TOKENS = _words("cancellation continuation idempotency next page pagination sync")
# Before the secret's word, these make the name a label or a switch: `forgot_password`.
_VERBS = _words(
    """allow ask change enable enter first forgot generate has hide incorrect invalid is missing no
    prompt require reset second show update use wrong"""
)
_SAME_VALUE = _words(
    """b base ci confirm confirmation data dev development encoded hex live local new old plain
    plaintext prod production qa raw stage staging str string test text v val value"""
)
ABOUT_A_SECRET = _words(
    """accessor address age algorithm alias arn at attempts budget button changed chars class cmd
    command count date days description digest dir directory domain duration enabled encryption
    endpoint env error exp expiration expires expiry field file filename fingerprint flag format
    header help hint host id identifier ids index input issuer kind label last len length lifetime
    limit location max message method min mode name names namespace options param params path
    pattern placeholder policy port prefix prompt provider ref regex region required rules scheme
    scope size source status strength template time timeout title ttl type uid uri url usage user
    username uuid version"""
)
"""After the secret's word, these name a fact about it: `password_file`, `secretKeyRef`."""
_SOURCE_FILES = _words(
    """c cfg conf cpp cs go h html ini java js json jsx log md php properties py rb rs sh sql tf
    toml ts tsx xml yaml yml"""
)


def find_names(text: str) -> Iterator[Name]:
    if not text.isascii():
        for found in IN_OTHER_SCRIPTS.finditer(text):
            yield Name(*found.span(), found[0], Holds.KEY)
    for start, end in places(_IDENTIFIER, text):
        start = max(start, end - MAX_NAME_CHARS)
        name = text[start:end].rstrip(".-")
        end = start + len(name)
        if margin := _GREP_MARGIN.match(name):
            name = name[margin.end() :]
        phrase = name
        if name.lower() in ("key", "keys", "token"):
            if before := _WORD_BEFORE.search(text, max(start - 13, 0), start):
                phrase = before[0] + name
            elif text.endswith(("?", "&"), 0, start):
                phrase = f"query {name}"
        if len(name) >= 12 and name.isalnum() and looks_random(name):
            continue  # Base64 has `pw` or `key` in it now and then.
        if name == "pass" and text.startswith(("\n", "\\n"), end):
            continue  # Python's statement.
        if name.lower() == "pass" and _PASS_AS_A_VERB.match(text, start):
            continue
        if holds := what_it_holds(phrase):
            yield Name(end - len(name), end, name, holds)


def words_of(name: str) -> list[str]:
    """`dbPassword2` and `DB_PASSWORD` both give db and password."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=1024)
def what_it_holds(name: str) -> Holds | None:
    """None if the name is not a secret's. Its last secret word decides, with what follows that."""
    words = words_of(name)
    for at in reversed(range(len(words))):
        before, after = words[:at], words[at + 1 :]
        if not (holds := _meaning(name, before, words[at])):
            continue
        if after == ["id"] and words[at] in ("secret", "session"):
            return Holds.PERHAPS  # Either one is enough to log in with.
        if after and (words[at] in _LAST_WORD_ONLY or (words[at] == "pass" and not before)):
            continue
        if after and (after[-1] in ABOUT_A_SECRET or after[-1] in _SOURCE_FILES):
            return None
        if not _SAME_VALUE.issuperset(after) or not _VERBS.isdisjoint(before[-2:]):
            return Holds.PERHAPS
        return holds
    return None


def _meaning(name: str, before: list[str], word: str) -> Holds | None:
    qualifier = before[-1] if before else ""
    if word in ("key", "keys"):
        return _meaning_of_key(name, qualifier, word)
    if word == "token" and qualifier:
        if qualifier in _OTHER_TOKENS and not name.isupper():
            return None
        return Holds.KEY if name.isupper() or qualifier in _SECRET_KEYS else Holds.PERHAPS
    if word == "pat":  # A personal access token, or a pattern.
        return Holds.PERHAPS if name.isupper() or qualifier in ("github", "gitlab", "gh") else None
    if word in ("code", "codes"):
        return Holds.PERHAPS if qualifier in ("access", "recovery", "backup") else None
    if word == "community":
        return Holds.KEY if "snmp" in before or qualifier in ("ro", "rw") else None
    if _PASSWORD.fullmatch(word):
        return Holds.PASSWORD
    if _SHORT_FOR_PASSWORD.fullmatch(word):
        return Holds.PASSWORD if qualifier and name.isupper() else Holds.KEY
    if _KEY.fullmatch(word):
        return Holds.KEY
    return Holds.PERHAPS if _PERHAPS.fullmatch(word) else None


def _meaning_of_key(name: str, qualifier: str, word: str) -> Holds | None:
    """Most keys are those of a map, so what comes before the word decides."""
    if qualifier in _SECRET_KEYS:
        return Holds.KEY if word == "key" else Holds.PERHAPS
    if qualifier in _OTHER_KEYS or word == "keys":
        return None
    if name.isupper() or name.startswith("--") or qualifier == "query":
        return Holds.PERHAPS
    if " " in name:
        is_vendor = name[0].isupper() and qualifier not in ("the", "this", "each", "any", "no")
        return Holds.PERHAPS if is_vendor else None
    return Holds.PERHAPS if qualifier else None
