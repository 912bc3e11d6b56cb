"""`boundaries` reaches every branch and bound, in few values."""

import math
import os
import subprocess
import sys

import pytest
from schema_oracle import fits, record

from callsheet import boundaries

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"enum": list(range(300))}, list(range(300))),
        ({"type": ["boolean", "null"]}, [None, False, True]),
        (WHOLE | {"exclusiveMinimum": -10, "maximum": 10, "multipleOf": 5}, [-5, 0, 10]),
        (WHOLE, [0, 1, -1, 10**308, -(10**308)]),
        ({"type": "number"}, [0, -1, 0.5, 1e308, -1e308]),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, [5e-324, math.nextafter(1, 0)]),
        ({"type": "number", "minimum": 0.05, "maximum": 0.35, "multipleOf": 0.1}, [0.1, 0.3]),
        (WHOLE | {"oneOf": [{"minimum": 0, "maximum": 10}, {"minimum": 3, "maximum": 5}]}, [0, 2, 6, 10]),
        (record([], a={"const": 1}, b={"const": 2}), [{}, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}]),
    ],
)
def test_values_are_reached(schema, expected):
    values = boundaries(schema)
    assert [value for value in expected if value not in values] == []


@pytest.mark.parametrize(
    ("schema", "shortest", "longest"),
    [
        (TEXT | {"minLength": 3, "maxLength": 5000}, 3, 5000),
        (TEXT | {"pattern": "^[a-z]+(-[a-z]+)*$", "minLength": 8, "maxLength": 40}, 8, 40),
        (TEXT | {"pattern": r"^\d{7,15}$"}, 7, 15),
        (TEXT | {"format": "email", "maxLength": 100}, 13, 100),
        ({"type": "array", "items": TEXT, "minItems": 2, "maxItems": 300, "uniqueItems": True}, 2, 300),
        ({"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True}, 0, 3),
        ({"type": "object", "additionalProperties": WHOLE, "minProperties": 2, "maxProperties": 9}, 2, 9),
    ],
)
def test_lengths_and_counts_are_reached(schema, shortest, longest):
    lengths = list(map(len, boundaries(schema)))
    assert (min(lengths), max(lengths)) == (shortest, longest)


def test_a_definition_is_toured_at_each_place_that_uses_it():
    schema = record(to={"$ref": "#/$defs/place"}, back={"$ref": "#/$defs/place"})
    values = boundaries(schema | {"$defs": {"place": record(country={"enum": ["KR", "JP", "US"]})}})
    for name in ("to", "back"):
        assert {value[name]["country"] for value in values} == {"KR", "JP", "US"}


def test_every_branch_is_reached_where_only_the_parent_says_object():
    options = [
        {"properties": {"kind": {"const": kind}, "depth": WHOLE}, "required": ["kind"]} for kind in ("a", "b", "c")
    ]
    values = boundaries({"type": "object", "oneOf": options})
    assert {(value["kind"], "depth" in value) for value in values} == {(k, d) for k in "abc" for d in (False, True)}


def test_other_arguments_are_not_empty_while_one_is_on_its_bound():
    assert {"query": "a", "limit": 50} in boundaries(record(query=TEXT, limit=WHOLE | {"maximum": 50}))


def test_the_count_grows_with_the_sum():
    values = boundaries(record([], **{f"p{index}": {"enum": list("abcde")} for index in range(20)}))
    assert len(values) <= 20 * 5 + 2
    assert len({pair for value in values for pair in value.items()}) == 20 * 5


@pytest.mark.slow
def test_independent_conditions_do_not_multiply():
    flags = {f"flag{index}": {"type": "boolean"} for index in range(16)}
    details = {f"detail{index}": {"const": index} for index in range(16)}
    conditions = [
        {"if": {"properties": {flag: {"const": True}}}, "then": {"required": [detail]}}
        for flag, detail in zip(flags, details, strict=True)
    ]
    schema = record(list(flags), **flags, **details) | {"allOf": conditions}
    values = boundaries(schema)
    assert len(values) < 100
    assert all(fits(schema, value) for value in values)
    assert all({value[flag] for value in values} == {False, True} for flag in flags)


@pytest.mark.slow
def test_a_long_chain_of_conditions_on_one_tag_is_covered():
    conditions = [
        {"if": {"properties": {"tag": {"const": tag}}}, "then": {"properties": {"n": {"const": -tag}}}}
        for tag in range(60)
    ]
    values = boundaries(record(tag={"enum": list(range(60))}, n=WHOLE) | {"allOf": conditions})
    assert sorted((value["tag"], value["n"]) for value in values) == [(tag, -tag) for tag in range(60)]


def test_definitions_that_fan_out_do_not_multiply():
    definitions = {
        f"d{n}": record([], a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"}) for n in range(25)
    }
    assert len(boundaries({"$defs": definitions | {"d25": WHOLE}, "$ref": "#/$defs/d0"})) < 200


@pytest.mark.slow
def test_the_values_are_the_same_in_every_process():
    schema = record([], a=TEXT | {"pattern": "^(?=.*[0-9])(x|[a-f0-9]){3,9}$"}, b={"not": {"enum": ["", 0]}})
    code = f"import callsheet; print(ascii(callsheet.boundaries({schema!r})))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.strip() == ascii(boundaries(schema))
