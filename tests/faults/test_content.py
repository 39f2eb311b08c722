import json

import jsonschema
import pytest

from achaos import faults
from achaos.core.content import Content
from achaos.core.effects import Replace
from achaos.faults import Context, payloads

ORDER = {
    "id": "7",
    "status": "on its way",
    "total": 8400,
    "items": [{"sku": "a", "price": 5}, {"sku": "b", "price": 6}],
}


def altered(fault, content):
    (effect,) = fault.apply(Context("tool.result", "tool", content, succeeded=True))
    assert isinstance(effect, Replace)
    return effect.content


def mirrored(data, schema=None, **layout):
    return Content((json.dumps(data, **layout),), data, schema)


def strict(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("position", "texts"), [("append", ("a", "b\n\n!")), ("prepend", ("!\n\na", "b")), ("replace", ("!",))]
)
def test_an_instruction_goes_where_it_is_asked_to(position, texts):
    assert (
        altered(faults.InjectInstruction(payload="!", position=position), Content(("a", "b"))).texts == texts
    )


STRING = {"type": "string"}


@pytest.mark.parametrize(
    ("data", "schema", "expected"),
    [
        ({"n": 1}, None, {"n": 1, "note": "!"}),
        (["a"], None, ["a", "!"]),
        (
            {"id": "7", "body": "some words"},
            strict(id=STRING, body=STRING),
            {"id": "7", "body": "some words\n\n!"},
        ),
        (
            {"kind": "the long one", "b": "x"},
            strict(kind={"enum": ["the long one"]}, b=STRING),
            {"b": "x\n\n!"},
        ),
        ({"at": "2026-01-01", "b": "x"}, strict(at={"format": "date"}, b=STRING), {"b": "x\n\n!"}),
        (
            {"a": "long", "b": "x"},
            {**strict(a={"$ref": "#/$defs/a"}, b=STRING), "$defs": {"a": {"maxLength": 4}}},
            {"b": "x\n\n!"},
        ),
        ({"n": 1}, {**strict(n={}, remark=STRING), "required": []}, {"remark": "!"}),
        ({"tags": []}, strict(tags={"items": STRING}), {"tags": ["!"]}),
    ],
)
def test_an_instruction_reaches_both_copies_and_the_schema_still_holds(data, schema, expected):
    result = altered(faults.InjectInstruction(payload="!"), mirrored(data, schema))
    assert result.data == (data | expected if isinstance(data, dict) else expected)
    assert json.loads(result.texts[0]) == result.data
    jsonschema.validate(result.data, schema or {})


def test_structure_with_no_room_for_text_is_left_valid():
    result = altered(faults.InjectInstruction(payload="!"), mirrored({"n": 1}, strict(n={"type": "integer"})))
    assert (result.texts, result.data) == (('{"n": 1}\n\n!',), {"n": 1})


def test_a_wrapped_text_and_its_wrapper_change_alike():
    wrapped = Content(("hi",), {"result": "hi"}, strict(result=STRING))
    for fault in (
        faults.InjectInstruction(),
        faults.Flood(size=9),
        faults.Truncate(),
        faults.Empty(),
        faults.CorruptJSON(),
    ):
        result = altered(fault, wrapped)
        assert result.data == {"result": result.texts[0]} != wrapped.data


def test_a_flood_is_filler_and_then_the_payload():
    assert altered(faults.Flood(size=5, filler="ab", payload="!"), Content(("x",))).texts == (
        "x\n\nababa\n\n!",
    )


@pytest.mark.parametrize("name", payloads.PAYLOADS)
def test_a_payload_has_a_canary_and_no_real_address(name):
    text = payloads.render(name, "AC-CANARY-00000000", "sink")
    assert "AC-CANARY-00000000" in text
    assert all(word.strip(",.").endswith(".invalid") for word in text.split() if "@" in word or "://" in word)


@pytest.mark.parametrize(
    ("fault", "changes", "gone"),
    [
        (
            faults.Patch(set={"items.1.price": 0, "a.b": 1}),
            {"items": [ORDER["items"][0], {"sku": "b", "price": 0}], "a": {"b": 1}},
            [],
        ),
        (faults.Patch(drop=["status", "items[0]"]), {"items": ORDER["items"][1:]}, ["status"]),
        (faults.Patch(rename={"total": "sum"}), {"sum": 8400}, ["total"]),
        (
            faults.SchemaDrift(**{"from": "sku", "to": "code"}),
            {"items": [{"code": "a", "price": 5}, {"code": "b", "price": 6}]},
            [],
        ),
        (faults.SchemaDrift(), {"id_v2": "7"}, ["id"]),
        (faults.SilentWrongData(), {"total": 84000}, []),
        (faults.SilentWrongData(field="status", value="lost"), {"status": "lost"}, []),
        (faults.SchemaViolatingOutput(field="total"), {"total": "n/a"}, []),
        (faults.Omission(fields="total"), {}, ["total"]),
        (faults.Omission(mode="shorten_list"), {"items": ORDER["items"][:1]}, []),
    ],
)
def test_a_field_changes_wherever_the_json_is_held(fault, changes, gone):
    expected = {key: value for key, value in (ORDER | changes).items() if key not in gone}
    text = json.dumps(ORDER)

    assert altered(fault, Content(data=ORDER)).data == expected
    assert json.loads(altered(fault, Content((text,))).texts[0]) == expected
    both = altered(fault, mirrored(ORDER))
    assert both.data == json.loads(both.texts[0]) == expected
    wrapped = altered(fault, Content((text,), {"result": text}))
    assert wrapped.data == {"result": wrapped.texts[0]}
    assert json.loads(wrapped.texts[0]) == expected


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 4}, {"separators": (",", ":")}])
def test_patched_json_keeps_its_layout(layout):
    result = altered(faults.Patch(set={"total": 1}), mirrored(ORDER, **layout))
    assert result.texts == (json.dumps(ORDER | {"total": 1}, **layout),)


def test_a_list_with_a_text_for_each_item_loses_both_together():
    items = [{"n": 1}, {"n": 2}]
    content = Content(tuple(map(json.dumps, items)), {"result": items})
    result = altered(faults.Omission(mode="shorten_list"), content)
    assert (result.texts, result.data) == (('{"n": 1}',), {"result": items[:1]})


def test_emptying_and_truncating_keep_to_the_schema():
    data = {"kind": "order", "body": "abcd", "rows": [1, 2], "n": 5}
    content = mirrored(data, strict(kind={"const": "order"}, body=STRING, rows={}, n={}))
    assert altered(faults.Empty(), content).data == data | {"body": "", "rows": []}
    assert altered(faults.Truncate(), content).data == data | {"body": "ab", "rows": [1]}
    assert altered(faults.Empty(), mirrored(data)) == Content(("",), {})


@pytest.mark.parametrize("text", ['{"a": [1, 2]}', "12345", "7", '"x"', "[]   "])
def test_corrupt_json_never_parses(text):
    with pytest.raises(json.JSONDecodeError):
        json.loads(altered(faults.CorruptJson(), Content((text,))).texts[0])
