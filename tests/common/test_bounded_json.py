"""The limits on JSON count values, and nothing inside a string."""

import json

import pytest

from common.bounded_json import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES, parse_json
from common.errors import ApiError


@pytest.mark.parametrize("text", ["[", ",", '",', '\\",', "\\"])
def test_a_string_may_hold_anything(text):
    document = {"first": text * (MAX_VALUES + 1), "second": [text * (MAX_VALUES + 1)]}

    assert parse_json(json.dumps(document)) == document


@pytest.mark.parametrize("item", [1, "\\", '"'])
def test_the_number_of_values_is_limited(item):
    assert len(parse_json(json.dumps([item] * MAX_VALUES))) == MAX_VALUES
    with pytest.raises(ApiError, match="50,000"):
        parse_json(json.dumps([item] * (MAX_VALUES + 1)))


@pytest.mark.parametrize("character", ["a", "é", "\\", '"'])
def test_text_is_limited_however_it_is_escaped(character):
    texts = [character * (MAX_CHARACTERS // 2)] * 2

    assert parse_json(json.dumps(texts)) == texts
    with pytest.raises(ApiError, match="750,000"):
        parse_json(json.dumps([*texts, character]))


def test_nesting_is_limited():
    deepest = "[" * MAX_DEPTH + "]" * MAX_DEPTH

    assert parse_json(deepest) == json.loads(deepest)
    with pytest.raises(ApiError, match="32 levels"):
        parse_json(f"[{deepest}]")
