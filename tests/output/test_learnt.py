import json
import random
from urllib.parse import quote

import pytest

from cauce.output.learnt import MAX_VALUE_CHARS, MAX_VALUES, Learnt, values_shown_in
from cauce.output.redactor import Redactor
from cauce.output.scanner import MASK, Scanner, Span
from tests.support.samples import leaks
from tests.support.secret_shapes import ALNUM, password
from tests.support.work import calls_of

SECRET = password(random.Random(1))


def knowing(*values):
    return Scanner().knowing(Learnt(values))


@pytest.mark.parametrize(
    "shape",
    [
        "DB_PASSWORD={}",
        "postgres://app:{}@db/x",
        "X-Api-Key: {}",
        "user,password\nann,{}",
        "\x1b[36mpassword\x1b[0m=\x1b[32m{}\x1b[0m",
    ],
)
def test_a_value_under_a_secrets_name_is_learnt_once(shape):
    learnt = Learnt()
    assert learnt.learn(shape.format(SECRET)) and not learnt.learn(shape.format(SECRET))
    assert learnt.values == [SECRET]


@pytest.mark.parametrize(
    "value", [password(random.Random(1), ALNUM[:52]), f"/{SECRET}/{SECRET}", "Summer2024!"]
)
def test_what_is_neither_a_word_nor_a_path_is_learnt(value):
    learnt = Learnt()
    learnt.learn(f"DB_PASSWORD={value}")
    assert learnt.values == [value]


@pytest.mark.parametrize(
    "value",
    [
        SECRET[:7],
        "production",
        "Unfortunately",
        "force-push",
        "drop_all.tables",
        "/etc/shadow",
        "src/main2.py",
        f"'{SECRET} b'",
        SECRET * 80,
    ],
)
def test_a_model_cannot_hide_ordinary_text_by_echoing_it(value):
    assert not Learnt().learn(f"DB_PASSWORD={value}")


def test_the_unescaped_form_is_learnt_too():
    value = f'{SECRET}"\\/@x'
    for text in (json.dumps({"password": value}), f"postgres://app:{quote(value, '')}@db"):
        learnt = Learnt()
        learnt.learn(text)
        assert value in learnt.values


def test_the_oldest_values_give_way():
    learnt = Learnt(f"{SECRET}-{number:04}" for number in range(MAX_VALUES - 1))
    assert not learnt.full
    learnt.learn(f"token=1{SECRET}\ntoken=2{SECRET}")
    assert learnt.full and len(learnt.values) == MAX_VALUES
    assert learnt.values[-2:] == [f"1{SECRET}", f"2{SECRET}"]
    shown = Scanner().knowing(learnt).mask(f"{SECRET}-0000 {SECRET}-0001")
    assert shown == f"{SECRET}-0000 {MASK}"


def test_a_view_and_its_redactor_see_what_is_learnt_later():
    scanner, learnt = Scanner(), Learnt()
    view = scanner.knowing(learnt)
    redactor = Redactor(view)
    learnt.learn(f"DB_PASSWORD={SECRET}")
    assert (
        view.find(f"a {SECRET}") == list(view.as_written(f"a {SECRET}")) == [Span(2, 15, "learnt")]
    )
    assert redactor.feed(f"It is {SECRET}. ") == f"It is {MASK}. "
    assert not scanner.find(SECRET)


def test_the_longest_value_is_found_inside_a_word_and_through_markup():
    scanner = knowing(SECRET, f"{SECRET}abc", f"{SECRET}abd1")
    assert scanner.mask(f"x{SECRET}abcd x{SECRET}abd2") == f"x{MASK}d x{MASK}abd2"
    assert scanner.mask(f"{SECRET[:6]}**{SECRET[6:]}") == MASK


@pytest.mark.parametrize(
    "value", [SECRET, "Summertime2024", f"{SECRET}電池{SECRET}", "qzxjkvwqzxjk"]
)
def test_a_value_is_not_shown_streamed_or_cut_short(value):
    text = f"Well then here it is {value} now"
    for end in range(len(text) + 1):
        redactor = Redactor(knowing(value))
        shown = "".join(map(redactor.feed, text[:end])) + redactor.finish(cut_short=True)
        assert not leaks(value, shown, run=4)
    assert shown == text.replace(value, MASK)


def test_a_long_value_is_masked_across_two_narrations():
    value = password(random.Random(1), least=MAX_VALUE_CHARS, most=MAX_VALUE_CHARS)
    first = Redactor(scanner := knowing(value))
    one = first.feed(f"Here {value[:900]}") + first.finish(more_may_follow=True)
    second = Redactor(scanner, first.context)
    assert not leaks(value, one + second.feed(f"{value[900:]} on") + second.finish())


def test_a_scan_does_not_go_through_the_values():
    def work(count):
        scanner = Scanner().knowing(Learnt(f"{SECRET}-{number:04}" for number in range(count)))
        assert scanner.mask(f"Something like {SECRET}-0001") == f"Something like {MASK}"
        return calls_of(scanner.mask, f"Something like {SECRET}-0002")

    assert work(MAX_VALUES) < work(3) + 20


def test_no_more_values_are_handed_over_than_can_be_kept():
    text = "".join(f"password = {SECRET}{number:04}\n" for number in range(MAX_VALUES + 50))
    values = values_shown_in(text)
    assert (len(values), values[0]) == (MAX_VALUES, f"{SECRET}0050")
