"""A table stays a table, with every cell whole, whatever its code holds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cauce.output.fences import code_span
from cauce.output.markdown import Meter, TooCostly, parse, parse_metered
from tests.support.readers import READERS, inked, on_a_terminal, seen
from tests.support.work import calls_of

HEADER = "| a | b |\n|---|---|\n"


def rows(tokens):
    """The source of each cell."""
    found = []
    for at, token in enumerate(tokens):
        if token.type == "tr_open":
            found.append([])
        elif token.type in ("th_open", "td_open"):
            found[-1].append(tokens[at + 1].content)
    return found


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `x | y` | z |", ["`x | y`", "z"]),
        ("`||` | `|`", ["`||`", "`|`"]),
        ("| `` `x` | y `` | z |", ["`` `x` | y ``", "z"]),
        (r"| `x \| y` | z \| w |", ["`x | y`", "z | w"]),
        (r"| `grep 'x\|y' | wc` | z |", [r"`grep 'x\|y' | wc`", "z"]),
        ("| `x|y` |", ["`x|y`", ""]),
        ("| ` x|y ` ` z|w ` |", ["` x|y ` ` z|w `", ""]),
        ("| ` x `|` y ` |", ["` x `", "` y `"]),
        ("| ` | a lone ` |", ["`", "a lone `"]),
        ("| '`' | '`' |", ["'`'", "'`'"]),
        ("| `x | `y` |", ["`x", "`y`"]),
        ("| ` | `x|y` |", ["`", "`x|y`"]),
        (r"| \` `x|y` | z |", [r"\` `x|y`", "z"]),
    ],
)
def test_a_pipe_in_code_is_no_border_and_a_lone_backtick_hides_none(row, cells):
    assert rows(parse(f"{HEADER}{row}\n| c | d |")) == [["a", "b"], cells, ["c", "d"]]


def test_a_header_is_read_so_that_it_has_the_tables_width():
    assert rows(parse("Above\n| `a|b` | c |\n|-|-|")) == [["`a|b`", "c"]]
    assert rows(parse("|`|`|\n|-|-|")) == [["`", "`"]]
    assert not rows(parse("| a | b | c |\n|-|-|"))


@pytest.mark.parametrize("channel", READERS)
def test_every_channel_shows_the_code_whole(channel):
    shown = seen(channel, HEADER + r"| `x | y` | `grep 'v\|w' | wc` |" + "\n")
    assert "x|y" in shown and r"grep'v\|w'|wc" in shown
    assert channel == "discord" or ("`" not in shown and "---" not in shown)


def test_a_draft_stays_a_table_while_its_code_arrives():
    row = "| x | `y | z || w` |"
    for end in range(3, len(row) + 1):
        _, cells = rows(parse(HEADER + row[:end]))
        assert inked("".join(cells)).strip("|") == inked(row[:end].replace("|", "", 2)).strip("|")


def test_only_a_row_that_is_too_wide_undoes_a_table():
    assert not rows(parse(HEADER + "| 1 | 2 | 3 |"))
    assert not rows(parse(HEADER + "| 1 | `2 | 3 |\n| 4 | 5 |"))
    assert not rows(parse(HEADER + "| 1 | \\`2 | 3` |"))
    assert rows(parse(HEADER + "```\n1 | 2 | 3\n```")) == [["a", "b"]]


def test_a_last_row_reads_the_same_whatever_follows_the_table():
    text = HEADER + "| x | `y | z"
    assert rows(parse(text + "\n\nMore")) == rows(parse(text)) == [["a", "b"], ["x", "`y | z"]]


def test_any_list_ends_a_table_that_follows_a_paragraph():
    assert rows(parse(f"Above\n{HEADER}2. x | y | z")) == [["a", "b"]]


@pytest.mark.parametrize("text", ["Heading\n---", "    a|b\n-|-"])
def test_a_heading_or_code_is_no_header(text):
    assert not rows(parse(text))


def test_a_terminal_aligns_a_column():
    shown = "".join(piece for piece, _ in on_a_terminal("|long header|\n|-:|\n|x|"))
    assert " " * 10 + "x" in shown


CODE = st.text("a|` ", min_size=1).map(str.strip).filter(bool).map(code_span)
ROW = st.lists(st.one_of(CODE, st.sampled_from(["a", "**b** c"])), min_size=3, max_size=3)


@given(st.lists(ROW, min_size=1, max_size=4), st.sampled_from(["", "> ", "  "]))
def test_any_code_comes_back_in_its_cell(table, margin):
    header, *body = (f"| {' | '.join(row)} |" for row in table)
    text = "".join(f"{margin}{line}\n" for line in [header, "|-|-|-|", *body])
    assert rows(parse(f"- item\n\n{text}")) == table


@given(st.lists(st.sampled_from([*"|`\\ x\n", "``", "\\|", "\n|-|-|\n"]), max_size=40))
def test_no_letter_of_a_broken_table_is_lost(pieces):
    assert seen("web", HEADER + "".join(pieces)).count("x") == pieces.count("x")


LINES = ["a|b", "|a|b|", "|a|", "a", "-|-", "|:-|-:|", "|-|", "- | -", "-||-", ":|-", "", "# a"]
MARGINS = ["", "", "", "  ", "    ", "> ", "- ", "2. "]


@given(st.lists(st.tuples(st.sampled_from(MARGINS), st.sampled_from(LINES)).map("".join)))
def test_without_code_a_table_begins_and_ends_as_on_github(lines):
    github = MarkdownIt("commonmark").enable("table")
    for above in ("", "a|b\n", HEADER, "- a|b\n  -|-\n"):
        text = above + "\n".join(line.replace("|-|", "|-|-|") for line in lines[:5])
        if all(len(row) > 1 for row in rows(github.parse(text))) and "||" not in text:
            assert rows(parse(text)) == rows(github.parse(text))


@pytest.mark.parametrize(
    "text_of",
    [
        lambda count: HEADER + "`|` " * count,
        lambda count: HEADER + "` | " * count,
        lambda count: "-|-\n" * count + "1|2|3",
    ],
)
def test_the_work_is_linear_and_is_metered(text_of):
    def work_and_cost(count):
        meter = Meter(10**9)
        return calls_of(parse_metered, text_of(count), meter), meter.spent

    (small, _), (large, cost) = work_and_cost(200), work_and_cost(800)
    assert large < 5 * small and large < 10 * cost


def test_the_cells_that_fill_short_rows_are_paid_for():
    with pytest.raises(TooCostly):
        parse_metered("|a" * 50 + "\n" + "|-" * 50 + "\na" * 50, Meter(20_000))


def test_the_search_for_code_in_a_row_is_paid_for():
    def cost_of_trying(words):
        """What a line costs more when it is tried as a header, and refused."""
        tried, untried = Meter(10**9), Meter(10**9)
        parse_metered(f"{words * 100} | b | c\n-|-", tried)
        parse_metered(f"{words * 100} | b | c\nx|x", untried)
        return tried.spent - untried.spent

    assert cost_of_trying("`a` ") > cost_of_trying("'a' ") + 200
