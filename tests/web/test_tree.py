"""What the page is told of links, columns and tasks."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cauce.channels.web import tree
from cauce.output.addresses import bare_addresses
from cauce.output.fences import literal
from tests.support.readers import seen


def elements(text, *tags):
    def within(nodes):
        for node in nodes:
            if not isinstance(node, str):
                if node[0] in tags:
                    yield node
                yield from within(node[2:])

    return [node for block in tree.blocks(text) for node in within(block)]


def link(address):
    return ["a", {"href": address}, address]


@pytest.mark.parametrize(
    "address",
    [
        "https://a.example",
        "HTTP://localhost:8080/a?b[]=1&c=%20#d",
        "http://[::1]:80/{id}",
        "https://a.example/São_Paulo_(a_(b))",
        "https://a.example/it's/__init__.py/_x_",
        "https://a.example/हिन्दी",
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        *("§", "See §.", "§, §?!", "(§)", "(see §).", "[§]", "(§),(§)", "§(so", "'§','§'", '"§"'),
        *("“§”", "«§»", "见§。", "§🎉", "§\u202e", "**§**", "# §", "- §", "|§|\n|-|", "§<br>"),
    ],
)
def test_a_bare_address_is_a_link_without_what_stands_around_it(address, form):
    assert elements(form.replace("§", address), "a") == [link(address)] * form.count("§")


@pytest.mark.parametrize(
    "text",
    [
        *("`https://a.b`", "```\nhttps://a.b\n```", "https://", "https://...", "http:///a"),
        *("xhttps://a.b", "httpſ://a.b", "javascript://a.b", "ftp://a.b", "www.a.b", "http://["),
    ],
)
def test_code_and_what_is_no_web_address_stay_text(text):
    assert not elements(text, "a")


def test_a_link_holds_no_other():
    assert elements("[**https://a.b**](https://c.d) <https://e.f> https://g.h", "a") == [
        ["a", {"href": "https://c.d"}, ["strong", {}, "https://a.b"]],
        link("https://e.f"),
        link("https://g.h"),
    ]


@pytest.mark.parametrize("piece", ["http://a(", "http://a[()", "http://a)", "http://a{[( "])
def test_brackets_that_never_close_hide_no_later_address(piece):
    """At this length, a search that is not linear would never end."""
    assert len(list(bare_addresses(piece * 100_000))) == 100_000


@given(st.lists(st.sampled_from([*"a.,()[]{}'/ é。|", "https://", "http://a.b"])).map("".join))
def test_making_links_loses_nothing(text):
    text = f"x{text}x"
    assert seen("web", literal(text)) == "".join(text.split())
    for node in elements(literal(text), "a"):
        assert node == link(node[2]) and re.match(r"https?://[^/\s]", node[2])


def test_cells_have_their_columns_alignment():
    cells = elements("|a|b|c|d|\n|:-|:-:|-:|-|\n|1|2|", "th", "td")
    expected = [{"align": "left"}, {"align": "center"}, {"align": "right"}, {}]
    assert [cell[1] for cell in cells] == expected * 2


@pytest.mark.parametrize(
    ("text", "item"),
    [
        ("- [ ] a", ["li", {"checked": False}, "a"]),
        ("1. [x] a [x] b", ["li", {"checked": True}, "a [x] b"]),
        ("> * [X]  **a**", ["li", {"checked": True}, ["strong", {}, "a"]]),
        ("- [ ] a\n\n  b", ["li", {"checked": False}, ["p", {}, "a"], ["p", {}, "b"]]),
        ("- a\n  - [x] https://a.b", ["li", {"checked": True}, link("https://a.b")]),
        ("- [x] \n  a", ["li", {"checked": True}, ["br", {}], "a"]),
        ("- [x]a", ["li", {}, "[x]a"]),
        ("- [y] a", ["li", {}, "[y] a"]),
        ("- `[x] ` a", ["li", {}, ["code", {}, "[x] "], " a"]),
        ("- # [x] a", ["li", {}, ["h1", {}, "[x] a"]]),
        (f"- {literal('[x] a')}", ["li", {}, "[x] a"]),
        ("-\n\n[x] a", ["li", {}]),
    ],
)
def test_an_item_that_begins_with_a_checkbox_is_a_task(text, item):
    assert elements(text, "li")[-1] == item


@given(st.lists(st.sampled_from(["\n- ", "\n  - ", "[x] ", "[ ] ", "\n", "\n\n", "`", "a", "> "])))
def test_each_checkbox_is_either_a_task_or_text(pieces):
    text = "".join(pieces)
    ticked = [item for item in elements(text, "li") if item[1].get("checked")]
    assert len(ticked) + seen("web", text).count("[x]") == text.count("[x]")
