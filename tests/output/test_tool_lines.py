"""The paths in a tool's line, and what a pipe is given."""

import pytest

from cauce.core.events import CHECKLIST_TOOL, Final
from cauce.core.messages import PreExecutedToolCall
from cauce.output.gate import Gate
from cauce.output.policy import OutputPolicy
from cauce.output.scanner import Scanner
from cauce.output.shown import Status
from cauce.output.wording import tool_line
from tests.support.progress import checklist, ran
from tests.support.samples import leaks, secrets

DEEP = "/".join(["folder"] * 20)


def subject(folder="/work", **arguments):
    call = PreExecutedToolCall("1", "T", arguments)
    line = tool_line(call, OutputPolicy(Scanner()).redact_data, folder)
    return line.removeprefix("🔧 T `").removesuffix("`")


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/work/src/a.py", "src/a.py"),
        ("/work", "."),
        ("/work//etc/passwd", "etc/passwd"),
        ("/work/../x", "../x"),
        ("/work/~/x", "./~/x"),
        ("/work2/a.py", "/work2/a.py"),
        ("/work copy/a.py", "/work copy/a.py"),
        ("/other/work/a.py", "/other/work/a.py"),
    ],
)
def test_only_a_path_within_the_folder_is_relative(path, shown):
    assert subject(file_path=path) == subject("/work/", path=path) == shown


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("cd /work && pytest /work/tests", "pytest tests"),
        ('cd "/work" && ls', "ls"),
        ("cat '/work/a b' --out=/work/c >/work/d", "cat 'a b' --out=c >d"),
        ("cd /work/sub && rm /work/a", "cd sub && rm /work/a"),
        ("ls /work; cd /tmp; rm -r /work", "ls .; cd /tmp; rm -r /work"),
    ],
)
def test_paths_in_a_command_are_relative_until_it_goes_elsewhere(command, shown):
    assert subject(command=command) == shown


@pytest.mark.parametrize(
    "word",
    [
        "/work2/a",
        '"/work copy/a"',
        r"/work\ copy",
        '"$HOME"/work/a',
        "h:/work/a",
        "'/a /work/b'",
    ],
)
def test_a_word_that_only_holds_the_folders_name_stays(word):
    assert subject(command=f"rm {word}") == f"rm {word}"


@pytest.mark.parametrize("folder", ["", "/"])
def test_with_no_folder_nothing_is_relative(folder):
    assert subject(folder, path="/etc/a") == "/etc/a"
    assert subject(folder, command="cd . && ls /etc") == "cd . && ls /etc"


def test_a_long_path_keeps_its_start_and_its_file():
    alone = subject(file_path=f"/other/{DEEP}/name.py")
    assert alone.startswith("/other/") and alone.endswith("/name.py") and len(alone) == 100
    in_command = subject(command=f"diff /work/{DEEP}/one.py /work/{DEEP}/two.py")
    assert "/one.py folder/" in in_command and in_command.endswith("/two.py")


def test_a_path_is_masked_before_it_is_shortened():
    token, core = secrets()["GitHub"]
    assert not leaks(core, subject(path=f"/{token}/{DEEP}/{token}/{'x' * 60}"), 7)


async def test_a_pipe_gets_one_line_for_each_call_and_nothing_else():
    gate = Gate(OutputPolicy(None), "narration")
    gate.show_paths_from("/work")
    steps = [*ran("cat /work/a", is_error=True), *ran("b", CHECKLIST_TOOL), ran("c")[0]]
    events = [step for step in steps if step != 1]
    assert await gate.take([*events, checklist(0, "Read"), Final()]) == [
        Status("🔧 Bash `cat a`"),
        Status("🔧 TodoWrite `b`"),
        Status("🔧 Bash `c`"),
    ]
