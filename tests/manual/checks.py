"""How each code block of the manual is checked. One that has no place here fails `test_pages.py`.

A `yaml` block needs no entry: it is loaded. Nor does a `cauce` command: it is parsed, and run.
"""

import re
import shlex
from itertools import takewhile

import typer

from cauce.cli.commands import app
from tests.manual.pages import PAGES, TUTORIAL, blocks

PLAYED = [
    *(TUTORIAL.block(step, "console") for step in ("2.", "3.", "4.", "8.", "With no account")),
    *(TUTORIAL.block(step, "text") for step in "5678"),
]
"""By `test_tutorial.py`."""

NGINX = PAGES["docs/channels/web.md"].block("On a phone", "nginx")

PYTHON = {
    "service": PAGES["docs/library.md"].block("The Python library", "python"),
    "model": PAGES["docs/library.md"].block("Any model", "python"),
    "claude": PAGES["docs/library.md"].block("Claude Code as it is", "python"),
    "provider": PAGES["docs/architecture.md"].block("Adding a provider", "python"),
}
"""Each is run by `test_commands.py`."""

SAMPLES = {
    ("docs/delivery.md", "Tool calls"): "🔧 … steps (…) · ❌ … failed: … 🚫 … denied: …",
    ("docs/delivery.md", "The checklist"): "📋 … of … done … ☑️ … ▶️ … ⬜",
    ("docs/operation.md", "Reload"): "Reloaded. … changed … connected anew … Needs a restart",
    ("docs/voice.md", "Voice notes"): "🎤",
}
"""Of each `text` block outside the tutorial: the parts that are cauce's own words."""

NOT_RUN = {
    "make install": "it installs packages",
    "make chat": "it installs packages; `cauce chat` is run",
    "make test": "it is what runs this",
    'make bench ARGS="claude matrix"': "it installs the peers, and needs a quiet machine",
    "source .venv/bin/activate": "the tests put `cauce` on the PATH themselves",
    "pip install '.[voice]'": "it installs packages",
    "echo 'voice: true' >> cauce.yaml": "`cauce doctor` would then download a model",
    "cauce chat --model local": "it downloads a model",
}


def is_cauce(line):
    return bool(re.search(r"(^|[|&] )cauce( |$)", line))


def is_the_webhook(line):
    return line.startswith("curl ") and line.endswith("https://YOUR-HOST/hooks/ci")


def command_lines(played=True):
    """Those of the blocks, and the `cauce` commands in the prose without their [optional] marks."""
    shell = [each for each in blocks("sh", "console") if played or each not in PLAYED]
    lines = [line for each in shell for line, _ in each.commands]
    spans = [span for page in PAGES.values() for span in page.spans if is_cauce(span)]
    lines += [re.sub(r"[\[\]…]", "", span) for span in spans]
    return list(dict.fromkeys(re.sub(r"\b(N|DAYS)\b", "30", line) for line in lines))


def parse(line):
    """Parse the `cauce` command of a line as the real one does, and run nothing."""
    words = shlex.split(line)
    arguments = list(takewhile(lambda word: word != ">", words[words.index("cauce") + 1 :]))
    command = typer.main.get_command(app)
    while arguments and arguments[0] in getattr(command, "commands", {}):
        command = command.commands[arguments.pop(0)]
    if hasattr(command, "commands"):  # Options such as --install-completion act as they are parsed.
        options = {name for each in command.params for name in each.opts}
        assert set(arguments) <= options, line
    else:
        command.make_context("cauce", arguments)


def is_only_a_name(line):
    """As the prose says "`cauce send` posts…", with none of the arguments that it needs."""
    try:
        parse(line)
    except Exception as error:
        if type(error).__name__ != "MissingParameter":  # typer does not export that class.
            raise
        return True
    return False
