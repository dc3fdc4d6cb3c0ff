"""Vendors' token formats, in RE2's syntax. There is no rule for text that only looks random."""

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

_RANDOM = re.compile(r"\d|[a-z][A-Z].*[a-z][A-Z]|(?:[A-Z].*){3}")


def begins_randomly(text: str) -> bool:
    """For the first few characters of what may be a secret. `hf_hub` is a name."""
    return bool(_RANDOM.search(text))
