"""How much of Python's standard library, tests included, the redactor would mask."""

import sysconfig
from pathlib import Path

from cauce.output.scanner import Scanner

scanner, lines, masked = Scanner(), 0, 0
for file in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
    if "site-packages" not in file.parts:
        text = file.read_text(errors="replace")
        lines += text.count("\n")
        for number in sorted({text.count("\n", 0, span.start) for span in scanner.find(text)}):
            masked += 1
            print(f"{file.name}:{number + 1}: {text.split(chr(10))[number].strip()[:90]}")
print(f"{masked} of {lines:,} lines")
