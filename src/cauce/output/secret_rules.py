"""What a secret looks like, in RE2's syntax. There is no rule for text that only looks random."""

import re

_URL_SAFE = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"

FORMATS: dict[str, tuple[str, str]] = {
    # Name: what it begins with, and what follows.
    "Anthropic": ("sk-ant-", rf"{_URL_SAFE}{{16,}}"),
    "OpenAI, OpenRouter": ("sk-(?:proj|svcacct|admin|or-v1)-", rf"{_URL_SAFE}{{20,}}"),
    "OpenAI (older), DeepSeek": (r"\bsk-", rf"{_ALNUM}{{20,}}"),
    "Google API key": ("AIza", rf"{_URL_SAFE}{{30,}}"),
    "Google OAuth": (r"(?:ya29\.|GOCSPX-)", rf"[A-Za-z0-9_.-]{{20,}}{_URL_SAFE}"),
    "Groq": ("gsk_", rf"{_ALNUM}{{30,}}"),
    "xAI": (r"\bxai-", rf"{_ALNUM}{{30,}}"),
    "Perplexity": ("pplx-", rf"{_ALNUM}{{30,}}"),
    "Hugging Face": (r"\bhf_", rf"{_ALNUM}{{30,}}"),
    "Replicate": (r"\br8_", rf"{_ALNUM}{{30,}}"),
    "GitHub": ("gh[pousr]_", rf"{_ALNUM}{{30,}}"),
    "GitHub fine-grained": ("github_pat_", "[A-Za-z0-9_]{30,}"),
    "GitLab": ("gl(?:pat|dt|rt|ptt|cbt|oas)-", rf"{_URL_SAFE}{{20,}}(?:\.\w{{2}}\.\w{{9}})?"),
    "Atlassian": ("AT(?:ATT3|CTT3|BB)", "[A-Za-z0-9_=-]{28,}"),
    "npm": (r"\bnpm_", rf"{_ALNUM}{{30,}}"),
    "PyPI": ("pypi-AgE", rf"{_URL_SAFE}{{30,}}"),
    "Docker": ("dckr_[po]at_", rf"{_URL_SAFE}{{20,}}"),
    "AWS key id": (r"\b(?:AKIA|ASIA)", r"[A-Z0-9]{16}\b"),
    "DigitalOcean": ("do[opr]_v1_", "[a-f0-9]{40,}"),
    "Vault": (r"\bhv[sbr]\.", rf"{_URL_SAFE}{{24,}}"),
    "Tailscale": ("tskey-", rf"{_URL_SAFE}{{24,}}"),
    "Stripe": ("(?:[sr]k_(?:live|test)|whsec)_", rf"{_ALNUM}{{20,}}"),
    "SendGrid": (r"\bSG\.", rf"{_URL_SAFE}{{16,}}\.{_URL_SAFE}{{30,}}"),
    "Shopify": ("shp(?:at|ca|pa|ss)_", "[a-fA-F0-9]{32,}"),
    "Linear": ("lin_api_", rf"{_ALNUM}{{30,}}"),
    "age": ("AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    "Matrix": (r"\b(?:sy[tr]|m[acp]t|m[ac]r)_", rf"(?:[\w+/]+_)?{_ALNUM}{{20,}}_{_ALNUM}{{4,}}"),
    "Telegram": ("[0-9]{6,12}:", rf"(?:AA{_URL_SAFE}{{30,}}|{_URL_SAFE}{{35}}\b)"),
    "Discord": (
        rf"\b[MNO][DTjz]{_URL_SAFE}{{8}}",
        rf"{_URL_SAFE}{{13,18}}\.{_URL_SAFE}{{6}}\.{_URL_SAFE}{{27,}}",
    ),
    "Discord webhook": (r"discord(?:app)?\.com/api/webhooks/", rf"[0-9]+/{_URL_SAFE}{{30,}}"),
    "Slack": (r"(?:xoxe\.)?(?:xox[abeprs]|xapp)-", "[0-9][A-Za-z0-9-]{15,}"),
    "Slack webhook": (r"hooks\.slack\.com/services/", rf"T\w+/B\w+/{_ALNUM}{{20,}}"),
    "JWT": ("eyJ", rf"{_URL_SAFE}{{8,}}\.e{_URL_SAFE}{{2,}}\.{_URL_SAFE}{{8,}}"),
}
TOKEN = "|".join(start + rest for start, rest in FORMATS.values())
TOKEN_BEGUN = rf"(?:{'|'.join(start for start, _ in FORMATS.values())})([\w.+/=-]+)$"

_NAME = "pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|secret|private|account)[_ -]?key"
_OPERATOR = r"[ \t]{0,20}(?:: ?(?:str|string|bytes) ?=|:=|=>|=|:)[*`]{0,3}[ \t]{0,20}"
_ASSIGNED = rf"""(?i)((?:\w{{1,20}}_)?(?:{_NAME})(?:_base)?)["'*`\]]{{0,3}}({_OPERATOR})"""
_IN_DOUBLE, _IN_SINGLE = r'(?:[^"\\\n]|\\.)', r"(?:[^'\\\n]|\\.)"
ASSIGNMENT = (
    rf"""{_ASSIGNED}(?:[bru]?"({_IN_DOUBLE}+)"|[bru]?'({_IN_SINGLE}+)'"""
    r"""|([!#-&*+./0-9?-Z^_a-z-][!#-&*+./0-9=?-Z^_a-z~-]*)([(\[]?))"""
)
"""Groups: the name, the operator, a value in double, single or no quotes, and a bracket."""
QUOTE_OPEN = rf"""{_ASSIGNED}[bru]?["']([^"'\n]{{0,200}})$"""
VALUE_BEGUN = rf"{_ASSIGNED}([\w!#$%&+./=?@^-]+)$"
URL_OPEN = r"://[^\s/:@]*:([^\s/@]{1,64})$"
IN_CONTEXT = (
    r"://[^\s/:@]*:([^\s/?#]+)@[\w\[]"
    r"""|(?i:authorization["']?: ?["']?(?:basic|bearer|bot|token)|\bbearer) """
    r"([\w.~+/-]{15,}\w=*)"
)

_HEADER = "-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
# What comes before a line in a diff, a comment, a numbered listing or a search's result.
_MARGIN = r"\n(?:[-+#]|//| *\d{1,6}\t|[\w./-]{1,80}:\d{1,6}:)"
_GAP = rf"""(?:[\s>"',]|\\[nr]| \+|{_MARGIN})"""
_NOTES = rf"(?:{_GAP}*(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
_LINES = rf"(?:{_GAP}*[A-Za-z0-9+/=]{{16,}})"
_SHORT = rf"(?:{_GAP}+[A-Za-z0-9+/=]{{1,15}})"
PRIVATE_KEY = (
    rf"{_HEADER}{_NOTES}(?:(?:{_LINES}*{_SHORT}{{0,2}}){_GAP}*-----END [A-Z0-9 ]{{1,40}}-----"
    rf"|{_LINES}+(?:\n[A-Za-z0-9+/=]{{1,15}}(?m:$))?)"
)
KEY_OPEN = (
    "-----BEGIN [A-Z0-9 ]{0,40}$"
    rf"|{_HEADER}{_NOTES}{_LINES}*{_SHORT}{{0,2}}{_GAP}*(?:-----END [A-Z0-9 ]{{0,40}})?$"
)

_PLACEHOLDER = re.compile(
    r"[$%]\w*$|\$[({]|\$[A-Z_]+|.*(?:\{.*\}|<.*>|%[s(]|\.\.\.|…|xxx|\*\*\*|\[redacted)"
    r"|your[_ -]|(?:the |an? )?(?:pass(?:word|wd)?|secret|token|none|null|true|false|string)\W*$",
    re.IGNORECASE,
)
_CODE = re.compile(
    r"[-*&@!]*[A-Za-z_]\w*(?:[.][A-Za-z_]\w*)+|[-*&@!]*[A-Za-z_]+(?:\d|[-+*]\d{1,2})?|[\d.]{1,5}"
    r"|[a-z]+-[a-z]+"
)
_RANDOM = re.compile(r"\d|[a-z][A-Z].*[a-z][A-Z]|(?:[A-Z].*){3}")


def looks_random(text: str) -> bool:
    """For the few characters after a token's prefix. `hf_hub` is a name."""
    return bool(_RANDOM.search(text))


def is_literal(value: str) -> bool:
    """Not a variable, a template or a stand-in."""
    return not _PLACEHOLDER.match(value[:200])


def is_assigned_secret(name: str, operator: str, value: str, quoted: bool) -> bool:
    """A password may be any word. `token` and `key` have other meanings, and need more evidence."""
    if not is_literal(value) or value.startswith(("/", "./", "~/")):
        return False
    word = name.lower().rpartition("_")[2]
    is_password = word.startswith(("pass", "pwd"))
    mixed = any(each.isdigit() for each in value) and any(each.isalpha() for each in value)
    if quoted:
        if value != value.strip() or value.endswith(":") or f" {word}" in value.lower():
            return False
        if is_password:
            return len(value) >= 4
        wordy = "_" in value or (name.lower() == "token" and len(value) < 16)
        return len(value) >= 8 and " " not in value and (mixed or not wordy)
    if _CODE.fullmatch(value) and not (name.isupper() and operator == "=" and "." not in value):
        # One long word after `password:` is YAML; `hunter2` has the form of a variable too.
        alone = value.isalnum() and word not in value.lower()
        return is_password and alone and (mixed or (len(value) >= 12 and "= " not in operator))
    return len(value) >= (6 if is_password else 8) and (mixed or is_password or name.isupper())
