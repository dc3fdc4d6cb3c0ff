"""How often a secret shows in the model-written shapes of tool output. The seed is fixed.

The rules were tuned on those of the tests. `unseen_shapes.json` was written without a look at the
rules, and they were not fitted to it. To keep it a fair measure, tune on other shapes.
"""

import json
import random
import string
from pathlib import Path

from cauce.output.scanner import Scanner
from tests.support import secret_shapes as shapes

DRAWS_PER_SHAPE = 100
PASSWORDS = 500

scanner, rng = Scanner(), random.Random(0)


def shown(shape: str, secret: str, written: str) -> bool:
    text = shape.replace("§", written)
    return shapes.shows(secret, text, scanner.mask(text), shape)


for title, alphabet in [("letters and digits", shapes.ALNUM), ("letters", string.ascii_letters)]:
    misses = 0
    for shape in shapes.every_shape():
        secrets = [shapes.password(rng, alphabet) for _ in range(DRAWS_PER_SHAPE)]
        missed = sum(shown(shape, secret, secret) for secret in secrets)
        misses += missed
        if missed > DRAWS_PER_SHAPE // 20:
            print(f"  {missed} of {DRAWS_PER_SHAPE} show in {shape!r}")
    count = len(shapes.every_shape())
    print(f"13 {title}, {count} shapes: {misses} of {count * DRAWS_PER_SHAPE:,} show")

print(f"Of {PASSWORDS} passwords of 12 to 24 characters with symbols, these show:")
for shape, escape, barred in shapes.WITH_SYMBOLS:
    alphabet = "".join(each for each in shapes.PRINTABLE if each not in barred)
    secrets = [shapes.password(rng, alphabet, 12, 24) for _ in range(PASSWORDS)]
    print(f"{sum(shown(shape, secret, escape(secret)) for secret in secrets):4} {shape!r}")

secrets = [shapes.password(rng, shapes.BASE64, 12, 44) for _ in range(PASSWORDS)]
missed = sum(shown("postgres://app:§@db/x", secret, secret) for secret in secrets)
print(f"base64 passwords in a URL: {missed} of {PASSWORDS} show")

unseen = json.loads(Path(__file__).with_name("unseen_shapes.json").read_text())
failing = []
for name, shape in unseen.items():
    secrets = [shapes.password(rng, shapes.ALNUM) for _ in range(DRAWS_PER_SHAPE)]
    if sum(shown(shape, secret, secret) for secret in secrets) > DRAWS_PER_SHAPE // 20:
        failing.append(name)
print(f"unseen shapes that show over 5% of secrets: {len(failing)} of {len(unseen)}", *failing)

changed = [text for text in shapes.ORDINARY if scanner.mask(text) != text]
print(f"ordinary texts masked: {len(changed)} of {len(shapes.ORDINARY)}", *changed, sep="\n  ")
