"""A schema that can't be used is refused at once, with its path."""

import socket

import pytest
from schema_oracle import record

from callsheet import UnsupportedSchema, boundaries, from_schema

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def nested(levels):
    return record(a=nested(levels - 1)) if levels else WHOLE


def chained(count, link):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(count)}
    return {"$defs": definitions | {f"d{count}": WHOLE}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize("function", [from_schema, boundaries])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"type": "str"}, "/type: must be one of null, boolean"),
        ("string", ": a schema must be an object or a boolean"),
        ({"minimum": "1"}, "/minimum: must be a finite number"),
        ({"maximum": float("nan")}, "/maximum: must be a finite number"),
        ({"multipleOf": 0}, "/multipleOf: must be a number above 0"),
        ({"maxLength": -1}, "/maxLength: must be a whole number"),
        ({"required": "b"}, "/required: must be a list of names"),
        ({"anyOf": []}, "/anyOf: must be a list of schemas"),
        ({"enum": [{1}]}, "/enum: must hold only JSON values"),
        ({"const": "\ud800"}, "/const: must hold only JSON values"),
        ({"items": [{"type": 3}]}, "/items/0/type: must be"),
        ({"pattern": "(?P<n>a)"}, "/pattern: '(?P<n>a)' is not an ECMA-262 regular expression"),
        ({"$ref": "#/$defs/missing"}, "/$ref: '#/$defs/missing' points to nothing"),
        ({"$ref": "#/properties/a"}, ": refers to itself"),
        ({"$ref": "#"}, ": no value satisfies it, because it requires itself"),
        (False, ": no value was found"),
        (WHOLE | {"minimum": 0.2, "maximum": 0.8}, ": no value was found that satisfies these keywords together: max"),
        (TEXT | {"pattern": "^(aa)+$", "minLength": 3, "maxLength": 3}, ": no value was found"),
        (TEXT | {"format": "uuid", "maxLength": 10}, ": no value was found"),
        (TEXT | {"enum": [1]}, ": no value was found"),
        ({"oneOf": [TEXT, TEXT]}, ": no value was found"),
        ({"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3}, ": no value was found"),
        ({"type": "array", "minItems": 1, "items": record(b=False)}, "/items/properties/b: no value was found"),
        (TEXT | {"minLength": 10**9}, "/minLength: is past the limit of 100,000"),
        ({"minItems": 10**9}, "/minItems: is past the limit of 10,000"),
        ({"pattern": "(" * 100 + ")" * 100}, "/pattern: '(((("),
        ({"pattern": "a" * 20_000}, "/pattern: 'aaaa"),
    ],
)
def test_the_refusal_names_the_path(function, rule, message):
    with pytest.raises(UnsupportedSchema) as refusal:
        function(record(a=rule))
    assert str(refusal.value).startswith("#/properties/a" + message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "limit"),
    [
        (nested(40), "nested deeper than the limit of 32 levels"),
        (nested(300), "nested deeper than the limit of 128 levels"),
        ({"enum": list(range(250_000))}, "limit of 200,000 values"),
        (chained(2000, lambda ref: ref), "limit of 48 levels"),
        (chained(20, lambda ref: {"allOf": [ref, ref]}), "limit of 10,000 subschemas"),
        (chained(30, lambda ref: record(a=ref, b=ref)), "limit of 1,000,000 values and characters"),
        (TEXT | {"pattern": "^(a{1000}){1000}$"}, "limit of steps"),
    ],
    ids=["value depth", "schema depth", "size", "reference chain", "combinators", "value size", "pattern"],
)
def test_limits(schema, limit):
    with pytest.raises(UnsupportedSchema, match=limit):
        from_schema(schema)


def test_a_dict_that_holds_itself_is_refused():
    schema = {"type": "array"}
    schema["items"] = schema
    with pytest.raises(UnsupportedSchema, match="nested deeper"):
        from_schema(schema)


def test_a_remote_reference_is_not_fetched_and_its_secrets_are_not_printed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}/a.json"
        with pytest.raises(UnsupportedSchema, match=r"#/properties/a/\$ref: .* remote") as refusal:
            from_schema(record([], a={"$ref": f"http://user:secret@{address}?key=secret"}))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "secret" not in str(refusal.value)


def test_an_impossible_optional_property_is_just_left_out():
    assert boundaries(record([], a=TEXT | {"minLength": 2, "maxLength": 1})) == [{}]


def test_a_name_cannot_write_to_the_terminal():
    with pytest.raises(UnsupportedSchema) as refusal:
        from_schema(record(**{"\x1b[2J": False}))
    assert str(refusal.value).isprintable()
