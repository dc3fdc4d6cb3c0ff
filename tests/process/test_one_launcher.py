"""Only the launcher starts a process, so that each one is watched and can be sandboxed."""

import ast
import re
from pathlib import Path

import pytest

import cauce

SOURCE = Path(cauce.__file__).parent
STARTS_A_PROCESS = re.compile(
    r"subprocess|multiprocessing|pty|webbrowser|Popen|ProcessPoolExecutor"
    r"|(create_)?subprocess_(exec|shell)|(open|run)_process|stdio_client|StdioServerParameters"
    r"|os\.(system|popen|fork\w*|exec[lv]\w*|spawn\w+|posix_spawnp?)"
)


def ways_to_start_a_process(code):
    names = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= set((node.module or "").split("."))
            names |= {alias.name for alias in node.names}
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute):
            names |= {node.attr, ast.unparse(node)}
    return set(filter(STARTS_A_PROCESS.fullmatch, names))


def test_nothing_but_the_launcher_starts_a_process():
    files = [file for file in SOURCE.rglob("*.py") if ways_to_start_a_process(file.read_text())]
    # The starter is what the launcher starts in a sandbox. It only becomes the command.
    assert sorted(files) == [SOURCE / "process/launcher.py", SOURCE / "sandbox/starter.py"]


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess",
        "from asyncio.subprocess import PIPE",
        "asyncio.create_subprocess_shell(line)",
        "loop.subprocess_exec(protocol)",
        "os.system(line)",
        "from os import execvp",
        "from mcp.client.stdio import stdio_client",
    ],
)
def test_the_search_knows_the_usual_ways(code):
    assert ways_to_start_a_process(code)
