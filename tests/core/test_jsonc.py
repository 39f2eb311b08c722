import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from achaos.core import jsonc
from achaos.core.errors import UserError
from tests.support.commented_json import VALUES, spelled


@given(st.data(), VALUES)
def test_comments_spacing_and_trailing_commas_do_not_change_the_value(data, value):
    assert jsonc.parse(data.draw(spelled(value))).value == value


@given(st.text(alphabet='{}[]",:/*\\ \n\rtrue01-.ex', max_size=30))
def test_any_text_parses_or_is_refused_and_plain_json_always_parses(text):
    try:
        expected = json.loads(text)
    except ValueError:
        try:
            jsonc.parse(text)
        except UserError as error:
            assert str(error).startswith("<text>:")
    else:
        assert jsonc.parse(text).value == expected


@given(st.data(), st.lists(VALUES, max_size=3))
def test_remove_undoes_prepend(data, items):
    text = data.draw(spelled(items))
    longer = jsonc.parse(jsonc.prepend(jsonc.parse(text), ['"new"']))
    assert longer.value == ["new", *items]
    assert jsonc.remove(longer, longer.children[0]) == text


@given(st.data(), st.lists(VALUES, min_size=1, max_size=3))
def test_remove_takes_out_just_that_child(data, items):
    array = jsonc.parse(data.draw(spelled(items)))
    index = data.draw(st.integers(0, len(items) - 1))
    assert jsonc.parse(jsonc.remove(array, array.children[index])).value == items[:index] + items[index + 1 :]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: expected a value, found the end of the file"),
        ('{\r\n "a": 1\r\n "b": 2}', "3:2: expected ',' or '}', found '\"'"),
        ('{"a": "C:\\Users"}', "1:7: this string is not closed, or has a bad escape"),
        ("{'a': 1}", "1:2: expected a name in double quotes"),
        ('{"a": /* oops', "1:7: this comment is not closed"),
        ("[,]", "1:2: expected a value"),
        ("{} {}", "1:4: expected the end of the file"),
        ("[" * 100_000, "1:129: nested more than 128 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_place(text, message):
    with pytest.raises(UserError) as caught:
        jsonc.parse(text, "mcp.json")
    assert str(caught.value).startswith(f"mcp.json:{message}")


def test_a_number_of_any_length_has_a_value():
    assert jsonc.parse(f"[{'9' * 5000}]").value == [float("inf")]


def outcome(text, large):
    with mock.patch.object(jsonc, "_LARGE", large):
        try:
            return spans(jsonc.parse(text))
        except UserError as error:
            return str(error)


def spans(node):
    return node.kind, node.name, node.start, node.end, node.comma, list(map(spans, node.children))


@given(VALUES.flatmap(spelled), st.integers(0, 60), st.sampled_from(["", *'{}[]",:/1']))
def test_a_large_text_is_read_as_a_small_one_is(text, at, slip):
    for each in (text, text[:at] + slip + text[at + 1 :]):
        assert outcome(each, large=0) == outcome(each, large=len(each))


@pytest.mark.parametrize("large", [0, 1 << 20])
def test_the_depth_is_limited(large):
    assert outcome("[" * 128 + "]" * 128, large)[0] == "array"
    assert "nested more than 128 deep" in outcome("[" * 129 + "]" * 129, large)


def test_what_is_quoted_can_be_saved():
    assert json.loads(jsonc.quote("é\ud800").encode()) == "é\ud800"
