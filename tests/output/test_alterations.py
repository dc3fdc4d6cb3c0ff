import pytest

from cauce.output.alterations import altered_lines


@pytest.mark.parametrize(
    ("sent", "lines"),
    [
        ("a\nb\nc\nd", []),
        ("x\nb\nc\nx", [1, 4]),
        ("c\nd", [1, 2]),
        ("a\nd", [2, 3]),
        ("x\na\nb\nc\nd", [1]),
    ],
)
def test_the_lines_that_a_hook_changed_or_removed_are_named(sent, lines):
    assert altered_lines("a\nb\nc\nd", sent) == lines
