"""Schemas that lie exactly on a limit or a bound, and the candidates that shrinking tries."""

import pytest
from hypothesis import strategies as st
from schema_oracle import record

from callsheet import UnsupportedSchema, boundaries, from_schema
from callsheet._schema.generator import Generator

TEXT = {"type": "string"}
WHOLE = {"type": "integer"}


@pytest.mark.parametrize(("name", "step"), [("a/b", "a~1b"), ("a~b", "a~0b"), ("~1", "~01"), ("a b", "a%20b")])
def test_a_reference_may_escape_its_name(name, step):
    assert boundaries({"$defs": {name: {"const": 7}}, "$ref": f"#/$defs/{step}"}) == [7]


def test_a_length_is_refused_only_past_the_limit():
    assert boundaries(TEXT | {"minLength": 100_000}) == ["a" * 100_000]
    with pytest.raises(UnsupportedSchema, match="past the limit of 100,000"):
        from_schema(TEXT | {"minLength": 100_001})


def test_a_branch_whose_bounds_meet_has_its_one_value():
    assert set(boundaries({"anyOf": [WHOLE | {"minimum": 5, "maximum": 5}, {"type": "null"}]})) == {None, 5}


def test_a_negated_minimum_is_reached_from_just_below():
    assert max(map(len, boundaries(TEXT | {"not": {"minLength": 5}}))) == 4


def test_the_middle_of_an_open_range_is_tried():
    schema = WHOLE | {"exclusiveMinimum": 20, "exclusiveMaximum": 40}
    generator = Generator.of_schema(schema)
    assert set(generator.boundaries() + generator.awkward()) == {21, 22, 30, 38, 39}


def test_a_pattern_may_forbid_a_word_boundary():
    assert set(boundaries(TEXT | {"pattern": r"^a\B[b ]$"})) == {"ab"}


def test_shrinking_keeps_a_steered_argument_to_its_strategy():
    generator = Generator.of_schema(record(city=TEXT, days=WHOLE), {"city": st.sampled_from(["Oslo", "Seoul"])})
    candidates = list(generator.simpler({"city": "Seoul", "days": 9}))
    assert {candidate["city"] for candidate in candidates} == {"Oslo", "Seoul"}
    assert {"city": "Seoul", "days": 0} in candidates


def test_cautious_shrinking_tries_no_number_that_would_fill_the_memory():
    generator = Generator.of_schema(WHOLE)
    assert max(generator.simpler(2**63, cautious=True)) == 10**6
    assert 2**62 in generator.simpler(2**63)
