"""The text of a `.env` file, as people paste it into a form."""

import pytest

from common.errors import ApiError
from sandboxes.commands.variables import MAX_DOTENV_CHARACTERS, parse_variables


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff# Keys\r\nexport A='x y'\r\n\r\nB = c=d\n", {"A": "x y", "B": "c=d"}),
        ('A=1  # The first\nB="2" # The second\nC=a#b\nD=', {"A": "1", "B": "2", "C": "a#b", "D": ""}),
        ('KEY="first\r\nsecond"\r\nNEXT="a\\nb"', {"KEY": "first\nsecond", "NEXT": "a\nb"}),
        ('A=1\nB=${A}\nC="${PATH}"', {"A": "1", "B": "${A}", "C": "${PATH}"}),
    ],
    ids=["saved on Windows", "comments", "several lines", "no expansion"],
)
def test_variables_are_read_as_a_dot_env_file_has_them(text, expected):
    assert parse_variables(text) == expected


@pytest.mark.parametrize(
    "line", ["sk-secret", "secret", "sk-secret==", 'B="secret', "B='secret' more", "=secret"]
)
@pytest.mark.parametrize(("before", "number"), [("A=1\n", 2), ("A='1\r\n2'\r\n\r\n  \r\n", 5)])
def test_an_error_names_the_line_and_repeats_nothing(before, number, line):
    with pytest.raises(ApiError, match=rf"^Line {number} of the variables is not like NAME=value\.$"):
        parse_variables(f"{before}{line}\nC=3")


def test_text_that_would_take_much_memory_is_refused():
    with pytest.raises(ApiError, match="at most 131,072 characters"):
        parse_variables(f'A="{"x" * MAX_DOTENV_CHARACTERS}"')
