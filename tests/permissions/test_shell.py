"""The reading of a command line, held against bash itself."""

import random
import subprocess

import pytest

from cauce.permissions.shell import MAX_BARS, MAX_CHARS, simple_commands
from tests.support.waiting import program
from tests.support.work import calls_of

PIECES = [
    *(" ", " ", " ", " ", "a", "a", "b", "-x", "1", "é", "=", "x=1", ".", "%", "^", "@", ":"),
    *("; c", " && c", "\nc", "\nc", ";", "\n", "&", "#", " #", "!", "2>&1", " 2>&1", ">", "<"),
    *("'", "'", '"', '"', "''", "'a b'", '"a b"', "\\", "\\\n", " \\\n", "\\ ", "\\;", '"\\$"'),
    *("$", "$a", "`", "(", ")", "{", "}", "{}", ",", "..", "\t", "\r", "\u00a0", "\u2028", "=="),
]
# With no PATH, every command lands here. It prints its words, and runs nothing.
RECORDER = r"""
PATH=/nowhere
command_not_found_handle() { printf '%s\1' "$@" >&3; printf '\2' >&3; }
while IFS= read -r -d '' line; do (eval "$line") 3>&1 >/dev/null 2>&1; printf '\0'; done
"""


def test_bash_runs_exactly_the_words_that_were_read(tmp_path):
    rng, read = random.Random(1), {}
    for _ in range(6000):
        line = "c " + "".join(rng.choices(PIECES, k=rng.randint(1, 7)))
        commands = simple_commands(line)
        if commands and all(command[0].text.startswith("c") for command in commands):
            read[line] = [[word.text for word in command] for command in commands]
    read = {line: words for line, words in read.items() if "=" not in str([w[0] for w in words])}
    done = subprocess.run(
        [program("bash"), "-c", RECORDER],
        input="".join(f"{line}\0" for line in read).encode(),
        cwd=tmp_path,
        env={},
        capture_output=True,
        check=True,
    )
    ran = [
        [command.split("\1")[:-1] for command in each.split("\2")[:-1]]
        for each in done.stdout.decode().split("\0")[:-1]
    ]
    # A line that bash finds malformed runs nothing, or only its first lines.
    wrong = {
        line: (words, really)
        for (line, words), really in zip(read.items(), ran, strict=True)
        if really != words[: len(really)]
    }
    assert not wrong and sum(map(bool, ran)) > 500 and not list(tmp_path.iterdir())


def test_a_long_list_is_read_and_a_longer_line_is_not():
    assert len(simple_commands(" && ".join(["ls"] * 1500))) == 1500
    assert simple_commands("ls " + "a" * MAX_CHARS) is None
    assert simple_commands("ls" + " | ls" * (MAX_BARS + 1)) is None


@pytest.mark.parametrize("piece", [";if ", "&&]&&", "export ?2>&1", ";[[é"])
def test_a_line_that_the_parser_would_read_over_and_over_is_given_up(piece):
    def work(count):
        line = "a" + piece * count + "||="
        assert simple_commands(line + " ") is None
        return calls_of(simple_commands, line)

    assert work(800) < 5 * work(200)


def test_giving_up_in_the_middle_of_a_character_does_not_crash_the_parser():
    for count in range(1200, 1260):
        assert simple_commands("printf *[[éé" + ";[[é" * count + "=" * count) is None


@pytest.mark.parametrize("start", ["2>&1#", "a\\ #"])
def test_what_only_looks_like_a_comment_is_not_given_to_the_parser(start):
    simple_commands("ls # A first parse loads the grammar.")
    assert calls_of(simple_commands, start + "2>&1  `" * 1000) < 20
