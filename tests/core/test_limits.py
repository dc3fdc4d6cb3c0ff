"""The limits of `core`, at edges that ordinary use does not reach."""

from ipaddress import ip_address
from pathlib import Path

import pytest

from cauce.core.background import Background
from cauce.core.hosts import is_public
from cauce.core.lines import Lines, LineTooLong
from cauce.core.requests import ask_to_change
from cauce.core.rules import Ruling
from cauce.core.shortening import start_of


def test_a_text_is_not_cut_inside_a_word_that_may_be_a_secret():
    assert start_of(f"{'k' * 40} more", 10) == "k" * 40
    unspaced = f"{'k' * 39}," * 100
    assert start_of(unspaced, 100) == unspaced[:80]


def test_a_line_that_never_ends_is_not_held(monkeypatch):
    monkeypatch.setattr("cauce.core.lines.MAX_LINE_BYTES", 4)
    with pytest.raises(LineTooLong):
        Lines().feed(b"12345")


def test_a_site_local_address_is_not_public():
    assert not is_public(ip_address("fec0::1"))


def test_no_task_starts_where_nobody_would_hear_of_its_end():
    assert "foreground" in Background().refusal


def test_the_prompt_for_a_long_file_holds_every_change_in_one_hunk():
    old = "\n".join(f"line {number}" for number in range(1, 4001))
    new = old.replace("line 10\n", "first\n").replace("line 90\n", "last\n")
    request = ask_to_change("1", "Edit", Path("/a"), Path("/"), old, new, Ruling("ask"))
    _, _, place, *lines = request.detail.splitlines()
    assert place == "@@ -10,81 +10,81 @@" and (lines[81], lines[-1]) == ("+first", "+last")
