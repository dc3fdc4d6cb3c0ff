"""The scanner and the redactor on what real tools print."""

import json
import random

import pytest

from cauce.output.redactor import Redactor
from cauce.output.scanner import MASK, Scanner
from cauce.output.scanning import values
from tests.support import secret_shapes as shapes
from tests.support.samples import leaks, secrets

SCANNER = Scanner()
SECRET = shapes.password(random.Random(1))
NO_DIGITS = shapes.password(random.Random(1), shapes.ALNUM[:52])
KEY, KEY_BODY = secrets()["key"]


def in_pieces(text, sizes, **ending):
    redactor, shown, at = Redactor(SCANNER), [], 0
    while at < len(text):
        size = sizes()
        shown.append(redactor.feed(text[at : at + size]))
        at += size
    return "".join(shown) + redactor.finish(**ending)


@pytest.mark.parametrize("shape", shapes.every_shape())
def test_a_shape_is_masked_whole_streamed_and_cut_short(shape):
    for secret in (NO_DIGITS, SECRET):
        text = shape.replace("§", secret)
        assert not leaks(secret, SCANNER.mask(text))
    assert in_pieces(text, lambda: 1) == SCANNER.mask(text)
    for end in range(text.index(SECRET) + 5, len(text)):
        assert not leaks(SECRET, in_pieces(text[:end], lambda: 9, cut_short=True)), text[:end]


@pytest.mark.parametrize(
    "shape",
    [
        "DB_PASSWORD=§ make",
        '{"password":"§","user":"me"}',
        r'{"log":"{\"password\":\"§\"}"}',
        r'{"stdout":"DB_PASSWORD=§\nPORT=1"}',
        '["DB_PASSWORD=§","A=b"]',
        "Server=db;Password=§;Encrypt=true",
        "/items?api_key=§&page=2",
        "<password>§</password>",
        "| DB_PASSWORD | `§` |",
        "user,password,role\nann,§,dev",
        "curl -u 'me:§' example.org",
        "postgres://app:§@db/x?user=a@b",
        "The password is §.",
    ],
)
def test_only_the_value_is_masked(shape):
    assert SCANNER.mask(shape.replace("§", SECRET)) == shape.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "POSTGRES_PASSWORD=⟦postgres⟧",
        "POSTGRES_PASSWORD: ⟦changeme⟧",
        "password: ⟦hunter2⟧",
        'password = "⟦swordfish⟧"',
        '"passphrase": "⟦correct horse battery staple⟧"',
        "The password is ⟦Summer2024!⟧",
        "mysql://root:⟦toor⟧@db",
    ],
)
def test_a_password_that_a_person_chose_is_masked(text):
    before, _, rest = text.partition("⟦")
    password, _, after = rest.partition("⟧")
    assert SCANNER.mask(before + password + after) == before + MASK + after


@pytest.mark.parametrize(("shape", "escape", "barred"), shapes.WITH_SYMBOLS)
def test_under_one_in_a_hundred_passwords_with_symbols_shows(shape, escape, barred):
    rng = random.Random(2)
    alphabet = "".join(each for each in shapes.PRINTABLE if each not in barred)
    shown = []
    for _ in range(500):
        secret = shapes.password(rng, alphabet, 12, 24)
        text = shape.replace("§", escape(secret))
        if shapes.shows(secret, text, SCANNER.mask(text), shape):
            shown.append(text)
    assert len(shown) < 5, shown


def test_under_one_in_a_hundred_base64_passwords_in_urls_shows():
    rng = random.Random(2)
    drawn = [shapes.password(rng, shapes.BASE64, 12, 44) for _ in range(500)]
    assert sum(leaks(each, SCANNER.mask(f"postgres://app:{each}@db/x")) for each in drawn) < 5


@pytest.mark.parametrize("text", shapes.ORDINARY)
def test_ordinary_code_is_left_alone(text):
    assert SCANNER.mask(text) == text == in_pieces(text, lambda: 1)


@pytest.mark.parametrize("margin", shapes.MARGINS)
@pytest.mark.parametrize("lines", [slice(None), slice(3, None), slice(-2, None), slice(None, 5)])
def test_a_private_key_or_one_end_of_it_under_any_margin(margin, lines):
    text = shapes.with_margin("\n".join(KEY.split("\n")[lines]), margin)
    assert not leaks(KEY_BODY, SCANNER.mask(text))
    assert in_pieces(text, lambda: 1) == SCANNER.mask(text)


def test_a_private_key_in_a_log_of_json():
    text = "\n".join(json.dumps({"log": f"{line}\n", "stream": "out"}) for line in KEY.split("\n"))
    assert not leaks(KEY_BODY, SCANNER.mask(text))


def test_a_certificate_is_shown():
    text = KEY.replace("RSA PRIVATE KEY", "CERTIFICATE")
    assert in_pieces(text, lambda: 7) == text


def test_the_data_of_a_kubernetes_secret_is_masked_whatever_its_keys():
    text, encoded = shapes.kubernetes_secret(SECRET)
    assert SCANNER.mask(text) == text.replace(encoded, MASK)


def test_a_quoted_value_of_several_lines_is_masked():
    text = f'private_key: "{KEY_BODY}"'
    assert SCANNER.mask(text) == f'private_key: "{MASK}"' == in_pieces(text, lambda: 3)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("user,note,password\n", "ann," + "a long note " * 50 + ",§\n"),
        ("| user | token |\n|---|---|\n", "| ann | § |\n"),
        ("USER   PASSWORD\n", "ann    §\n"),
        ("api_keys:\n", "  - §\n"),
        ("password: |\n", "  §\n"),
    ],
)
def test_a_heading_holds_for_any_number_of_rows(heading, row):
    text = f"{heading}{row * 60}\nThen {NO_DIGITS} is no row."
    assert in_pieces(text.replace("§", SECRET), lambda: 11) == text.replace("§", MASK)


def test_a_row_that_reads_as_a_heading_is_still_a_row():
    text = f"| user | password |\n| ann | {SECRET} | a.csv:1:password,user\n"
    assert SCANNER.mask(text) == text.replace(SECRET, MASK) == in_pieces(text, lambda: 1)


def test_how_a_value_is_read_does_not_depend_on_an_escape_further_on():
    text = json.dumps({"token": f'{SECRET}"]4"x'}) + " and then " + json.dumps("a\nb")
    assert SCANNER.mask(text).startswith(f'{{"token": "{MASK}"}}')
    assert in_pieces(text, lambda: 1) == SCANNER.mask(text)


def random_part(rng):
    symbols, escape, _ = rng.choice(shapes.WITH_SYMBOLS)
    part = rng.choice(
        [
            rng.choice(shapes.every_shape()).replace("§", shapes.password(rng)),
            rng.choice(shapes.every_shape()).replace("§", shapes.password(rng)),
            symbols.replace("§", escape(shapes.password(rng, shapes.PRINTABLE, 12, 24))),
            rng.choice(shapes.ORDINARY),
            rng.choice([KEY, KEY[rng.randrange(len(KEY)) :], KEY[: rng.randrange(len(KEY))]]),
            "some plain words " * rng.randrange(40) + rng.choice(["", "日本語", SECRET]),
        ]
    )
    if rng.random() < 0.2:
        part = shapes.with_margin(part, rng.choice(shapes.MARGINS))
    return json.dumps(part) if rng.random() < 0.1 else part


@pytest.mark.parametrize("seed", range(10))
def test_any_cutting_of_any_shapes_equals_one_scan(seed):
    rng = random.Random(seed)
    for _ in range(30):
        gap = rng.choice([" ", "\n", ". ", "\n\n", "\r\n"])
        text = gap.join(random_part(rng) for _ in range(rng.randint(1, 6)))
        assert in_pieces(text, lambda: rng.randint(1, 30)) == SCANNER.mask(text), text


def test_prose_about_secrets_lags_by_at_most_the_current_word():
    text = (
        "The password is wrong, so the token: expired.\nSet the `API_KEY` and the secret "
        '"as the docs say", then run curl or echo the value: it works.\nPassword:\nNext line '
    )
    redactor, shown = Redactor(SCANNER), ""
    for at, char in enumerate(text):
        shown += redactor.feed(char)
        assert not any(map(str.isspace, text[len(shown) : at + 1]))
    assert shown == text


@pytest.mark.parametrize(
    "unit", ["password=", 'password="', f"token={SECRET}", "pw ", "user,password\n", "a,token,"]
)
def test_repeated_names_take_linear_work(unit, monkeypatch):
    read, word_at = [], values.Reader.word_at

    def counted(reader, at, most):
        read.append(len(word := word_at(reader, at, most)) + 1)
        return word

    def work(count):
        read.clear()
        return len(SCANNER.find(f"password: {SECRET} {unit * count}")) + sum(read)

    monkeypatch.setattr(values.Reader, "word_at", counted)
    assert work(2000) < 2.2 * work(1000)


@pytest.mark.parametrize(
    ("shape", "password"),
    [
        ("DB_PASSWORD: {}", "Charles1"),
        ("Server=x;Password={};", "Lakers32"),
        ("DB_PASSWORD: {}", "Summer.2024"),
        ("password: {}", "correct-horse-battery-staple"),
        ('"password": "{}"', "Password1"),
        ('password = "{}"', "SuperSecret"),
        ("USER ann\nPASS {}", "a1b2C3d4e5F6g"),
        ("PASS = {}", "a1b2C3d4e5F6g"),
        ("FB_PAGE_TOKEN={}", "a1b2c3d4e5f6g"),
    ],
)
def test_a_value_that_a_person_chose(shape, password):
    assert Scanner().mask(shape.format(password)) == shape.format("[redacted]")
