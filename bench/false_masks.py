"""Lists the lines of installed code that the scanner masks, for a reader to judge.

    python -m bench.false_masks [FOLDER ...]

There are three corpora: Python's standard library with its tests, and the TypeScript and the YAML
files in the given folders. With no folder, those are taken from this interpreter's site-packages.
"""

import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from cauce.output.scanner import Scanner


def measure(title: str, files: Iterable[Path]) -> str:
    """Print each line on which a mask begins, with the masked part in ⟦⟧. Returns the totals."""
    scanner, count, lines, masked = Scanner(), 0, 0, 0
    for file in sorted(each for each in files if each.is_file()):
        text = file.read_text(errors="replace")
        count += 1
        lines += text.count("\n")
        by_line = {text.count("\n", 0, span.start) + 1: span for span in scanner.find(text)}
        masked += len(by_line)
        for number, (start, end, kind) in by_line.items():
            before = text[text.rfind("\n", 0, start) + 1 : start].lstrip()[-50:]
            value = text[start:end].partition("\n")[0][:50]
            print(f"{title} {kind} {file.name}:{number}: {before}⟦{value}⟧")
    share = masked / max(lines, 1)
    return f"{title}: {masked:,} of {lines:,} lines ({share:.4%}) in {count:,} files"


def files_in(folders: list[Path], *patterns: str) -> list[Path]:
    return [file for folder in folders for pattern in patterns for file in folder.rglob(pattern)]


folders = [Path(each) for each in sys.argv[1:] or [sysconfig.get_path("purelib")]]
library = Path(sysconfig.get_path("stdlib")).rglob("*.py")
totals = [
    measure("Python", (file for file in library if "site-packages" not in file.parts)),
    measure("TypeScript", files_in(folders, "*.ts")),
    measure("YAML", files_in(folders, "*.yaml", "*.yml")),
]
print(*totals, sep="\n")
