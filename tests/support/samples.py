"""Made-up files and secrets, built at run time."""

import random
import string
import struct
import zlib

ALNUM = string.ascii_letters + string.digits


def png():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    )


def secrets(seed=0):
    """By kind: a text that holds a secret, and the random part that must never be shown."""
    rng = random.Random(seed)

    def noise(count, alphabet=ALNUM):
        return "".join(rng.choices(alphabet, k=count - 2)) + "7" + rng.choice(alphabet)

    upper, hexa = string.ascii_uppercase + string.digits, "0123456789abcdef"
    shapes = {
        "Anthropic": ("sk-ant-api03-{}", 90),
        "OpenAI, OpenRouter": ("sk-proj-{}", 100),
        "OpenAI (older), DeepSeek": ("sk-{}", 48),
        "Google API key": ("AIza{}", 35),
        "Google OAuth": ("ya29.{}", 80),
        "Groq": ("gsk_{}", 52),
        "xAI": ("xai-{}", 80),
        "Perplexity": ("pplx-{}", 48),
        "Hugging Face": ("hf_{}", 34),
        "Replicate": ("r8_{}", 37),
        "GitHub": ("ghp_{}", 36),
        "GitHub fine-grained": ("github_pat_{}", 82),
        "GitLab": ("glpat-{}", 20),
        "Atlassian": ("ATATT3{}", 100),
        "npm": ("npm_{}", 36),
        "PyPI": ("pypi-AgE{}", 80),
        "Docker": ("dckr_pat_{}", 27),
        "AWS key id": ("AKIA{}", 16, upper),
        "DigitalOcean": ("dop_v1_{}", 64, hexa),
        "Vault": ("hvs.{}", 24),
        "Tailscale": ("tskey-auth-{}", 40),
        "Stripe": ("sk_live_{}", 24),
        "SendGrid": (f"SG.{noise(22)}.{{}}", 43),
        "Shopify": ("shpat_{}", 32, hexa),
        "Linear": ("lin_api_{}", 40),
        "age": ("AGE-SECRET-KEY-1{}", 58, upper),
        "Matrix": (f"syt_Ym90_{{}}_{noise(6)}", 20),
        "Telegram": ("1234567890:AA{}", 33),
        "Discord": (f"MT{noise(24)}.{noise(6)}.{{}}", 38),
        "Discord webhook": ("https://discord.com/api/webhooks/123/{}", 68),
        "Slack": ("xoxb-1234567890-1234567890-{}", 24),
        "Slack webhook": ("https://hooks.slack.com/services/T01/B02/{}", 24),
        "JWT": (f"eyJ{noise(20)}.eyJ{noise(30)}.{{}}", 43),
        "url": ("postgres://app:{}@db/x", 14),
        "assigned": ("DB_PASSWORD={}", 14),
        "bold": ("**Password:** `{}`", 14),
        "quoted": ('"password": "{} b c"', 14),
        "bearer": ("Authorization: Bearer {}", 30),
    }
    made = {}
    for kind, (shape, *size) in shapes.items():
        made[kind] = shape.format(core := noise(*size)), core
    lines = "\n".join([*(noise(64) for _ in range(8)), noise(10) + "=="])
    edge = "-----{} RSA PRIVATE KEY-----"
    made["key"] = f"{edge.format('BEGIN')}\n{lines}\n{edge.format('END')}", lines
    return made


def leaks(core, text, run=5):
    return any(core[at : at + run] in text for at in range(len(core) - run + 1))
