"""An output shows a value only where that stands by itself."""

from types import SimpleNamespace

import pytest

from callsheet._rules.handlers.showing import Output


@pytest.mark.parametrize(
    ("text", "value", "is_shown"),
    [
        ("Seat A-1 is yours.", "a-1", True),
        ("It is A-1.", "a-1", True),
        ("Seat A-10 is yours.", "a-1", False),
        ("Seats A-10 and A-1 are yours.", "a-1", True),
        ("Seat AA-1 is yours.", "a-1", False),
        ("It costs 12.50 now.", "12", False),
        ("It costs 12.50 now.", "50", False),
        (r"Found: \"the caf\u00e9\" nearby.", "the café", True),
    ],
)
def test_a_part_of_a_word_or_a_number_is_not_shown(text, value, is_shown):
    output = Output(SimpleNamespace(item={"type": "function_call_output", "output": text}), [])
    assert output.shows(value) is is_shown
    assert output.shows_a_foreign_one({value}) is is_shown
