import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cauce.core.events import Final, TextDelta
from cauce.output.gate import Gate
from cauce.output.policy import OutputPolicy
from cauce.output.redactor import Redactor
from cauce.output.scanner import MASK, Scanner
from cauce.output.secret_rules import FORMATS
from tests.support.samples import leaks, secrets

PHRASE = "Zq1 horse 電池 Xw9staple"
SCANNER = Scanner([PHRASE, "Kj4mN8pQ2rT6"], [r"ACME-\d{6}"])
SECRETS = secrets() | {
    "phrase": (PHRASE, PHRASE),
    "configured": ("Kj4mN8pQ2rT6",) * 2,
    "own pattern": ("ACME-918273", "918273"),
}
ORDINARY = [
    "token = get_token(request)",
    "password = self.password",
    "def f(password: str, token: Optional[str] = None): return g(password=password)",
    'api_key = os.environ["API_KEY"]',
    "PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} password: <yours> max_tokens: 4096",
    "/var/lib/app/3f786850e387550fdab836ed7e6dc881de23001b/task-list.json",
    "550e8400-e29b-41d4-a716-446655440000 https://example.org:8443/a?b=c@d",
    "aGVsbG8gd29ybGQgaGVsbG8gd29ybGQgaGVsbG8gd29ybGQ= risk-assessment-of-the-whole-thing",
    "It opens with -----BEGIN " + "RSA PRIVATE KEY----- and then comes the body of it.",
    "The password: must be long. Use a Bearer authentication-scheme.",
    "日本語の文章です。",
    'token = "identifier"; token = next_token+1; password: required-field',
    '{"password": "Please enter your password"}',
]


def streamed(text, cuts, **ending):
    redactor = Redactor(SCANNER)
    at = [0, *sorted(int(cut * len(text)) for cut in cuts), len(text)]
    pieces = [redactor.feed(text[a:b]) for a, b in zip(at, at[1:], strict=False)]  # noqa: RUF007
    return "".join(pieces) + redactor.finish(**ending)


def test_every_format_has_a_sample():
    assert FORMATS.keys() <= SECRETS.keys()


@pytest.mark.parametrize("kind", SECRETS)
def test_a_character_at_a_time_and_cut_short_anywhere(kind):
    secret, core = SECRETS[kind]
    text = f"Use {secret}. Then go on."
    shown = streamed(text, [at / len(text) for at in range(len(text))])
    assert not leaks(core, shown) and MASK in shown and shown.endswith(". Then go on.")
    for end in range(len(text)):
        assert not leaks(core, streamed(text[:end], [0.5], cut_short=True)), text[:end]


@pytest.mark.parametrize("kind", [*FORMATS, "configured", "phrase", "key"])
def test_across_two_narrations(kind):
    secret, core = SECRETS[kind]
    for at in range(1, len(secret)):
        first = Redactor(SCANNER)
        one = first.feed(f"Here {secret[:at]}") + first.finish(more_may_follow=True)
        second = Redactor(SCANNER, first.context)
        other = second.feed(f"{secret[at:]} and so on") + second.finish()
        assert not leaks(core, f"{one}|{other}", run=8) and other.endswith(" and so on"), at


def test_an_earlier_mask_is_not_flagged_again():
    first = Redactor(SCANNER)
    first.feed(SECRETS["GitHub"][0])
    assert first.finish(more_may_follow=True) == MASK
    assert Redactor(SCANNER, first.context).feed("Done. ") == "Done. "


@pytest.mark.parametrize("join", ["**", "`", "\u200b", "\\", "<b>", "[](https://a.b)"])
def test_markup_inside_a_token_does_not_hide_it(join):
    secret, core = SECRETS["GitHub"]
    assert not leaks(core, SCANNER.mask(secret[:12] + join + secret[12:]))
    assert not leaks(core, SCANNER.mask(f"{secret[:12]}&#{ord(secret[12])};{secret[13:]}"))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_untouched(text):
    assert streamed(text, [at / len(text) for at in range(len(text))]) == text


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*(text for text, _ in SECRETS.values()), *ORDINARY]), max_size=6),
    st.sampled_from([" ", "\n", ". ", "\n\n"]),
    st.lists(st.floats(0, 1), max_size=30),
)
def test_any_cutting_equals_one_scan(parts, gap, cuts):
    assert streamed(text := gap.join(parts), cuts) == SCANNER.mask(text)


def test_prose_lags_by_at_most_the_current_word():
    redactor, shown = Redactor(SCANNER), ""
    for at, char in enumerate(text := 'It\'s "plain" prose, 日本語 too.\nNext line '):
        shown += redactor.feed(char)
        assert " " not in text[len(shown) : at + 1]


@pytest.mark.parametrize(
    "unit", ["eyJ", "some prose ", 'password="', "-----BEGIN ", "*", f"{SECRETS['key'][1][:64]}\n"]
)
def test_each_character_is_scanned_a_bounded_number_of_times(unit, monkeypatch):
    scanner, scanned = Scanner(), []
    scan = scanner.scan
    monkeypatch.setattr(scanner, "scan", lambda *args: scanned.append(len(args[0])) or scan(*args))
    redactor = Redactor(scanner)
    for _ in range(100):
        redactor.feed(unit * 20)
    redactor.finish()
    assert 0 < sum(scanned) < 8 * 2000 * len(unit)


@pytest.mark.parametrize(
    "shape",
    [
        'os.environ["API_KEY"] = "{}"',
        'password: str = "{}"',
        'password = b"{}"',
        "SECRET_KEY_BASE={}",
        'password: "a\\"{}"',
        '**password**: "{} b c"',
        "https://u:{}密码x@h/x",
    ],
)
def test_the_ways_in_which_a_value_is_assigned(shape):
    text = shape.format(core := SECRETS["assigned"][1])
    assert not leaks(core, streamed(text, [at / len(text) for at in range(len(text))]))


@pytest.mark.parametrize("margin", ["-", "# ", "12\t", "k.pem:2: ", '" + "'])
def test_a_private_key_with_something_before_each_line(margin):
    key, core = SECRETS["key"]
    text = margin + key.replace("\n", f"\n{margin}")
    assert not leaks(core, streamed(text, [at / len(text) for at in range(len(text))]))


@pytest.mark.parametrize(
    "word",
    [
        "`http://localhost:3000`",
        "hf_hub",
        "MDTranslator.java",
        "token = f(x)",
        "the token in README",
        "the token v2:",
    ],
)
def test_an_ordinary_last_word_before_a_tool_call_stands(word):
    assert streamed(f"See {word}", [], more_may_follow=True) == f"See {word}"


def test_a_configured_secret_is_found_as_cauce_would_quote_it():
    scanner = Scanner([secret := 'it\'s "mine" 9'])
    assert all("mine" not in scanner.mask(form(secret)) for form in (shlex.quote, json.dumps))


@pytest.mark.parametrize("way", ["answer", "notice"])
async def test_a_pattern_of_several_words_is_not_cut_by_a_slice(way):
    policy = OutputPolicy(Scanner(patterns=[r"\d{4} \d{4} \d{4}"]))
    for offset in range(20):
        text = "é" * offset + " word" * 596 + " 4111 2222 3333 end."
        if way == "notice":
            shown = await policy.redact_paced(text)
        else:
            events = [TextDelta(text), Final()]
            shown = "".join(each.text for each in await Gate(policy, "paragraph").take(events))
        assert shown.endswith(f" word {MASK} end.")
