"""What can be checked of the manual without starting a process."""

import json
import re
import tomllib
from functools import cache

import pytest
from ruamel.yaml import YAML

from cauce.app.setup import read_config
from cauce.cli.schema import config_schema
from cauce.core.errors import ConfigError
from cauce.gateway.commands import COMMANDS
from tests.manual import checks
from tests.manual.pages import PAGES, ROOT, Block, blocks, shows
from tests.support.platforms.slack import MANIFEST

AGENT = "agents:\n  - name: shop\n    model: claude-code\n"
CHANNEL = "channels:\n  - {type: telegram, token_env: TELEGRAM_TOKEN, allow_from: [123456789]}\n"
NOT_CHAT_COMMANDS = {
    *("/newbot", "/setprivacy", "/me"),  # The platforms' own.
    *("/healthz", "/metrics", "/tmp", "/command"),
}
REPORTS = {"README.md", "docs/architecture.md", "docs/performance.md", "docs/reliability.md"}
"""The pages that are no guide to one topic."""


def completed(text):
    """`model_config` goes into an agent. A part with no agent gets one, and triggers a channel."""
    keys = YAML(typ="safe").load(text).keys()
    if "model_config" in keys:
        return AGENT + "".join(f"    {line}\n" for line in text.splitlines())
    if "agents" not in keys:
        text += AGENT
    if "triggers" in keys and "channels" not in keys:
        text += CHANNEL
    return text


def load(text, folder):
    (folder / "cauce.yaml").write_text(completed(text))
    return read_config(folder / "cauce.yaml", environ={})


def is_known(block):
    match block.language:
        case "yaml":
            return True
        case "sh" | "console" if block not in checks.PLAYED:
            return all(
                checks.is_cauce(line) or checks.is_the_webhook(line) or line in checks.NOT_RUN
                for line, _ in block.commands
            )
        case "text" if block not in checks.PLAYED:
            same_place = [each for each in blocks("text") if place(each) == place(block)]
            return place(block) in checks.SAMPLES and same_place == [block]
    return block in (*checks.PLAYED, *checks.PYTHON.values(), checks.NGINX)


def place(block):
    return block.page, block.heading


@cache
def messages():
    """The lines of cauce's source that hold a text, with one that is split over lines joined."""
    source = "\n".join(file.read_text() for file in (ROOT / "src/cauce").rglob("*.py"))
    source = re.sub(r'(?s)""".*?"""|\s# [^\n]*', "", source)
    return [line for line in re.sub(r'"\n\s*f?"', "", source).splitlines() if '"' in line]


def test_every_code_block_is_checked_somewhere():
    unknown = [str(each) for page in PAGES.values() for each in page.blocks if not is_known(each)]
    assert not unknown, "say in tests/manual/checks.py how these are checked"


@pytest.mark.parametrize("language", ["", "sh", "python", "text", "nginx", "toml"])
def test_a_new_block_is_not_taken_for_known(language):
    assert not is_known(Block("docs/voice.md", 1, "Voice notes", language, "ls\n"))


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_a_config_loads_with_no_warning(block, tmp_path, caplog):
    if YAML(typ="safe").load(block.text) == MANIFEST:  # The fake Slack holds the app to it.
        assert block.page == "docs/channels/slack.md"
    else:
        assert load(block.text, tmp_path).agents and not caplog.records


@pytest.mark.parametrize("text", ["model_config:\n  sandbx: true\n", "channels: [{type: irc}]\n"])
def test_a_wrong_part_does_not_load(text, tmp_path):
    with pytest.raises(ConfigError):
        load(text, tmp_path)


def test_a_setting_in_the_prose_has_a_real_key():
    keys = set(re.findall(r'"(\w+)": \{', json.dumps(config_schema())))
    spans = [span for name, page in PAGES.items() if name not in REPORTS for span in page.spans]
    named = {found[1] for span in spans if (found := re.match(r"([a-z_]+): ", span))}
    assert named - keys == {"context", "event"}  # Of a skill's front matter, and of a payload.


def test_every_cauce_command_parses():
    in_blocks = {line for each in blocks("sh", "console") for line, _ in each.commands}
    lines = list(filter(checks.is_cauce, checks.command_lines()))
    assert len(lines) > 30
    assert not in_blocks.intersection(filter(checks.is_only_a_name, lines))


@pytest.mark.parametrize("line", ["cauce srve", "cauce run --fast hi", "cauce history list all"])
def test_a_wrong_command_does_not_parse(line):
    with pytest.raises(Exception, match=r"srve|--fast|all"):
        checks.is_only_a_name(line)


def test_the_make_targets_and_the_extras_exist():
    lines = [line for line in checks.NOT_RUN if line.startswith("make ")]
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert {line.split()[1] for line in lines} <= set(targets)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    manual = " ".join(page.text for page in PAGES.values())
    named = re.findall(r"'\.\[(\w+)\]'", manual) + re.findall(r"`(\w+)`\s+\[extra\]", manual)
    assert named and set(named) <= extras.keys()


def test_every_chat_command_exists():
    spans = [span for page in PAGES.values() for span in page.spans]
    named = {found[1] for span in spans if (found := re.match(r"[/!]([a-z]+)( |$)", span))}
    assert {f"/{name}" for name in named - COMMANDS.keys()} <= NOT_CHAT_COMMANDS
    assert COMMANDS.keys() <= named


def test_every_link_leads_to_its_file_and_heading():
    broken = []
    for page in PAGES.values():
        for link in page.links:
            file, _, anchor = link.partition("#")
            target = (page.path.parent / file).resolve() if file else page.path
            if re.match(r"https?:", link):
                continue
            if not target.exists() or (
                anchor and anchor not in PAGES[str(target.relative_to(ROOT))].anchors
            ):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in PAGES["README.md"].links}
    assert PAGES.keys() - linked == {"README.md"}


@pytest.mark.parametrize("name", sorted(PAGES.keys() - REPORTS))
def test_a_page_opens_with_an_example_and_says_what_was_tested(name):
    after_the_title = PAGES[name].tokens[3]
    assert after_the_title.type in ("fence", "blockquote_open", "table_open")
    assert "what-was-tested" in PAGES[name].anchors


def test_troubleshooting_quotes_real_messages():
    _, _, cures = PAGES["docs/troubleshooting.md"].text.partition("\n## ")
    quoted = re.findall(r"“(.+?)”", cures)
    assert len(quoted) > 20
    for words in quoted:
        start = words.partition("…")[0].strip()
        assert any(start in line and shows(words, line) for line in messages()), words


def test_a_sample_of_output_has_cauces_own_words():
    source = "\n".join(messages())
    for (page, heading), words in checks.SAMPLES.items():
        assert shows(words, PAGES[page].block(heading, "text").text)
        assert not [each for each in re.findall(r"[^\s…():·]+", words) if each not in source]
