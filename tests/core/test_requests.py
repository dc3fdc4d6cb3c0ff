"""What a person is shown of a change that waits for approval."""

from pathlib import Path

import pytest

from cauce.core.requests import ask_to_change
from cauce.core.rules import Ruling


@pytest.mark.parametrize(
    ("old", "new", "hunk"),
    [
        ("", "a\n", ["@@ -0,0 +1 @@", "+a"]),
        ("a\n", "", ["@@ -1 +0,0 @@", "-a"]),
        ("a\n", "b\n", ["@@ -1 +1 @@", "-a", "+b"]),
        ("", "\n", ["@@ -0,0 +1 @@", "+"]),
        ("a\n", "a\n\n", ["@@ -1 +1,2 @@", " a", "+"]),
        ("a", "a\n", ["@@ -1 +1,2 @@", " a", "+"]),
        ("a\n", "a", ["@@ -1,2 +1 @@", " a", "-"]),
    ],
)
def test_the_last_line_break_shows_only_if_it_changes(old, new, hunk):
    request = ask_to_change("1", "Edit", Path("/a"), Path("/"), old, new, Ruling("ask"))
    assert request.detail.split("\n")[2:] == hunk
