"""Every value is valid, and is one that a model could send."""

import ipaddress
import random
import uuid
from datetime import date, datetime, time, timedelta
from itertools import product

import pytest
from pydantic import TypeAdapter
from random_schemas import POOL, random_pattern, random_schema
from schema_oracle import ecma_finds, fits, record, sample

from callsheet import UnsupportedSchema, boundaries, from_schema
from callsheet._schema.by_type.base import Tour
from callsheet._schema.choices import Choices
from callsheet._schema.generator import Generator
from callsheet._schema.limits import MAX_VALUE_DEPTH

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def built(schema, draws=20):
    """Values as the generators build them, before the validator has had the chance to hide a bad one."""
    generator = Generator.of_schema(schema)._values
    edges = [
        *generator.edges(Tour(), MAX_VALUE_DEPTH),
        *list(generator.edges(Tour(thorough=True), MAX_VALUE_DEPTH))[-40:],
    ]
    return edges + [generator.draw(Choices(seed), MAX_VALUE_DEPTH) for seed in range(draws)]


SCHEMAS = {
    "type list": {"type": ["string", "null", "integer"], "minLength": 2, "minimum": 5},
    "enum narrowed by its siblings": {"type": "string", "enum": ["a", "bb", None, 3], "minLength": 2},
    "overlapping oneOf": {"type": "integer", "oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]},
    "allOf": {"allOf": [{"type": "number", "multipleOf": 0.3}, {"multipleOf": 0.2}, {"exclusiveMinimum": 0}]},
    "not": {"type": "string", "not": {"anyOf": [{"enum": ["", "a"]}, {"pattern": "^[a-z]"}]}},
    "if": record(["kind"], kind={"enum": ["a", "b"]}, size=WHOLE)
    | {"if": {"properties": {"kind": {"const": "a"}}}, "then": {"required": ["size"]}},
    "tree": record(name=TEXT, children={"type": "array", "items": {"$ref": "#"}}),
    "tuple": {"type": "array", "prefixItems": [TEXT, WHOLE], "items": False, "minItems": 1},
    "full set": {"type": "array", "items": WHOLE | {"minimum": 1, "maximum": 40}, "uniqueItems": True, "minItems": 40},
    "set of records": {"type": "array", "items": record(on={"type": "boolean"}), "uniqueItems": True, "minItems": 2},
    "contains": {"type": "array", "items": WHOLE, "contains": {"const": 7}, "minContains": 2, "maxContains": 2},
    "map": {"type": "object", "patternProperties": {"^x-": WHOLE}, "additionalProperties": False, "minProperties": 3},
    "property names": {"type": "object", "propertyNames": {"maxLength": 2}, "additionalProperties": WHOLE},
    "unevaluated": {"allOf": [{"properties": {"a": TEXT}}], "unevaluatedProperties": False, "minProperties": 1},
    "narrow range": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1e-300},
    "cents": {"type": "number", "multipleOf": 0.01, "exclusiveMinimum": 0},
    "whole multiples of a fraction": {"type": "integer", "multipleOf": 0.123456789},
    "password": TEXT | {"pattern": r"^(?=.*[A-Z])(?=.*\d)(?=.*[!@#])\S+$", "minLength": 12, "maxLength": 14},
    "pattern with gaps in its lengths": TEXT | {"pattern": "^(abc)+$", "minLength": 100, "maxLength": 104},
    "two patterns": {"allOf": [TEXT | {"pattern": "^[a-f]{8}$"}, {"pattern": "cafe"}]},
    "backreference": TEXT | {"pattern": r"^(['\"])\w+\1$"},
    "lookbehind": TEXT | {"pattern": "^[a-z-]+(?<!-)$"},
    "unicode property": TEXT | {"pattern": r"^\p{Script=Thai}{2}[😀-😎]$"},
    "format and pattern": TEXT | {"format": "date", "pattern": "^17..-02-29"},
    "anchor": {"$defs": {"n": WHOLE | {"$anchor": "n"}}, "type": "array", "items": {"$ref": "#n"}},
    "anything": {},
}


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_values_are_valid(schema):
    values = [*built(schema), *sample(from_schema(schema), 15)]
    assert [value for value in values if not fits(schema, value)] == []


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(4))
def test_random_schemas_get_valid_values_and_are_refused_only_when_none_is_known(batch):
    for seed in range(batch * 100, batch * 100 + 100):
        schema = random_schema(random.Random(seed))
        try:
            values = built(schema, draws=5)
        except UnsupportedSchema:
            assert not [value for value in POOL if fits(schema, value)], schema
        else:
            assert not [value for value in values[:20] + values[-15:] if not fits(schema, value)], schema


@pytest.mark.slow
def test_random_patterns_reach_exactly_the_lengths_that_match():
    texts = ["".join(chars) for length in range(4) for chars in product("ab 1", repeat=length)]
    for seed in range(120):
        pattern = random_pattern(random.Random(seed))
        for length in range(4):
            schema = TEXT | {"pattern": pattern, "minLength": length, "maxLength": length}
            try:
                values = built(schema, draws=3)
            except UnsupportedSchema:
                assert not [text for text in texts if len(text) == length and ecma_finds(pattern, text)], schema
            else:
                assert all(len(text) == length and ecma_finds(pattern, text) for text in values), schema


def test_patterns_are_ecma_and_not_python():
    values = built(TEXT | {"pattern": r"^\d\w$"}, draws=200)
    assert all(value.isascii() and len(value) == 2 for value in values)


def test_a_pattern_that_backtracks_for_ever_is_no_trouble():
    schema = TEXT | {"pattern": "^(([a-z]+)*x|[a-z]+y)$", "minLength": 200}
    assert {value[-1] for value in sample(from_schema(schema))} == {"x", "y"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parse"),
    [
        ("date-time", datetime.fromisoformat),
        ("date", date.fromisoformat),
        ("time", time.fromisoformat),
        ("duration", TypeAdapter(timedelta).validate_python),
        ("ipv4", ipaddress.IPv4Address),
        ("ipv6", ipaddress.IPv6Address),
        ("uuid", uuid.UUID),
        ("hostname", lambda host: host.encode("idna")),
        ("email", lambda address: address.split("@")[1].encode("idna")),
    ],
)
def test_python_parses_every_formatted_value(name, parse):
    schema = TEXT | {"format": name}
    values = set(built(schema, draws=300))
    assert len({parse(value) for value in values}) > 50
    assert all(map(Generator.of_schema(schema)._root.accepts, values))


def test_timestamps_take_their_awkward_forms():
    stamps = boundaries(TEXT | {"format": "date-time"})
    assert all(any(form in stamp for stamp in stamps) for form in ("Z", "+05:45", "-08:00", ".999999", "-02-29"))


@pytest.mark.parametrize("extra", [{}, {"additionalProperties": True}, {"additionalProperties": {}}])
def test_undeclared_keys_are_not_sent_just_because_they_are_allowed(extra):
    schema = {"type": "object", "properties": {"a": TEXT}, **extra}
    assert {key for value in built(schema) for key in value} == {"a"}


def test_a_branch_of_one_of_does_not_borrow_keys_to_fail_the_others():
    options = [{"type": "object", "properties": {name: TEXT}, "required": [name]} for name in "abc"]
    assert {tuple(value) for value in built({"oneOf": options})} == {("a",), ("b",), ("c",)}


@pytest.mark.parametrize("rule", [True, WHOLE])
def test_a_map_gets_keys(rule):
    assert len({key for value in built({"type": "object", "additionalProperties": rule}) for key in value}) > 10


def test_without_a_type_the_keywords_say_which_was_meant():
    assert {type(value) for value in built({"properties": {"a": TEXT}})} == {dict}


@pytest.mark.parametrize("schema", [WHOLE, WHOLE | {"minimum": 1.0, "maximum": 1e3}, WHOLE | {"enum": [1.0, 2]}])
def test_integers_are_ints(schema):
    assert {type(value) for value in built(schema)} == {int}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"type": "array", "items": [TEXT], "additionalItems": WHOLE}, {"prefixItems": [TEXT], "items": WHOLE}),
        (WHOLE | {"minimum": 1, "exclusiveMinimum": True}, WHOLE | {"exclusiveMinimum": 1}),
        (WHOLE | {"maximum": 1, "exclusiveMaximum": False}, WHOLE | {"maximum": 1}),
        ({"definitions": {"a": WHOLE}, "$ref": "#/definitions/a"}, WHOLE),
        ({"definitions": {"a": WHOLE | {"id": "#a"}}, "$ref": "#a"}, WHOLE),
        ({"properties": {"a": TEXT | {"required": True}}}, {"properties": {"a": TEXT}, "required": ["a"]}),
        (WHOLE | {"divisibleBy": 3}, WHOLE | {"multipleOf": 3}),
        (
            record([], a=TEXT, b=TEXT) | {"dependencies": {"a": ["b"], "b": {"required": ["a"]}}},
            record([], a=TEXT, b=TEXT)
            | {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"b": {"required": ["a"]}}},
        ),
    ],
)
def test_older_drafts_mean_the_same(old, new):
    assert boundaries(old) == boundaries(new)


def test_values_share_nothing_with_the_schema_or_each_other():
    schema = record(a={"const": []}, b={"type": "boolean"})
    first, second = boundaries(schema)
    first["a"].append(1)
    assert second["a"] == schema["properties"]["a"]["const"] == []
