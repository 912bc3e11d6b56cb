"""What the strategies reach, and what they shrink to."""

import subprocess
import sys
from random import Random

import pytest
from hypothesis import find, settings
from schema_oracle import record, sample

from callsheet import from_schema

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


@pytest.mark.slow
def test_text_has_what_models_send():
    texts = sample(from_schema(TEXT), 400)
    kinds = {
        "empty": lambda text: not text,
        "blank": str.isspace,
        "long": lambda text: len(text) > 1000,
        "Korean": lambda text: any("가" <= char <= "힣" for char in text),
        "emoji": lambda text: "😀" in text,
        **{char: lambda text, char=char: char in text for char in "\"'\\\n/.*(["},
    }
    assert [kind for kind, holds in kinds.items() if not any(map(holds, texts))] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["integer", "number"])
def test_unbounded_numbers_reach_zero_negatives_and_huge_magnitudes(kind):
    numbers = sample(from_schema({"type": kind}), 300)
    assert 0 in numbers
    assert min(numbers) < -1e18
    assert 1e18 < max(map(abs, numbers)) <= 1e308


@pytest.mark.slow
def test_text_never_comes_from_literals_in_the_users_source(pytester):
    denied = [f"fire rockets {number}" for number in range(200)]
    pytester.makepyfile(
        app=f"DENIED = {denied + [text.encode() for text in denied]}",
        probe="""
        import app
        from hypothesis import given, seed, settings, strategies as st
        from callsheet import from_schema

        def leaks(strategy):
            seen = []

            @seed(0)
            @settings(max_examples=300, database=None, deadline=None)
            @given(strategy)
            def collect(value):
                seen.append(value)

            collect()
            return "rockets" in repr(seen)

        text = {"type": "string"}
        places = {"prefixItems": [text, text | {"pattern": "^[a-z ]+$"}, {"additionalProperties": text}], "minItems": 3}
        print(leaks(st.tuples(st.text(), st.text(), st.text())), leaks(from_schema(places)))
        """,
    )
    assert pytester.runpython(pytester.path / "probe.py").outlines == ["True False"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "condition", "simplest"),
    [
        (record(["a"], a=TEXT, b=WHOLE), lambda value: True, {"a": ""}),
        ({"type": ["string", "null"]}, lambda value: True, None),
        ({"enum": ["first", "b"]}, lambda value: True, "first"),
        (WHOLE | {"maximum": -5}, lambda value: True, -5),
        (WHOLE, lambda value: value > 4, 5),
        (WHOLE | {"minimum": 0, "maximum": 10**6}, lambda value: value >= 777, 777),
        ({"type": "number"}, lambda value: value > 100, 101),
        (TEXT, lambda value: len(value) >= 3, "aaa"),
        (TEXT, lambda value: '"' in value, '"'),
        (TEXT | {"pattern": r"^ORD-\d{4}$"}, lambda value: True, "ORD-0000"),
        ({"type": "array", "items": record(a=WHOLE)}, lambda value: any(item["a"] < 0 for item in value), [{"a": -1}]),
        ({"type": "array", "items": WHOLE, "uniqueItems": True}, lambda value: len(value) > 1, [0, 1]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_values_shrink_to_the_simplest(schema, condition, simplest, seed):
    options = settings(database=None, max_examples=1000)
    assert find(from_schema(schema), condition, settings=options, random=Random(seed)) == simplest


@pytest.mark.slow
@pytest.mark.parametrize(
    "schema",
    [
        record(**{f"p{index}": TEXT for index in range(2000)}),
        TEXT | {"minLength": 50_000},
        {"type": "array", "items": TEXT | {"format": "uuid"}, "minItems": 500},
        {"anyOf": [WHOLE, record(**{name: {"$ref": "#"} for name in "abcde"})]},
    ],
    ids=["wide", "long", "many", "bushy"],
)
def test_large_values_trip_no_health_check_and_still_vary(schema):
    assert len(set(map(repr, sample(from_schema(schema), 12)))) > 3


@pytest.mark.slow
def test_importing_the_generator_loads_neither_openai_nor_pytest(monkeypatch):
    monkeypatch.setenv("HYPOTHESIS_NO_PLUGINS", "1")  # trio's plugin for Hypothesis imports pytest.
    code = "import sys, callsheet._schema; print({'openai', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
