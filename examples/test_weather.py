import json

import pytest
from hypothesis import strategies as st
from weather import GET_WEATHER, ask, get_weather

from callsheet import fuzz_handler


@pytest.mark.callsheet
def test_tokyo_is_streamed(callsheet_run):
    pieces = []
    answer = ask("What's the weather in Tokyo?", on_text=pieces.append)
    [call] = callsheet_run.history.calls
    assert call.arguments["location"] == "Tokyo"
    assert f"{json.loads(call.output)['temperature']:g}" in answer
    assert len(pieces) > 1
    assert "".join(pieces) == answer


def test_handler():
    fuzz_handler(GET_WEATHER, get_weather)


def test_known_cities_always_name_their_units():
    def names_its_units(arguments, result):
        assert result["units"] in ("celsius", "fahrenheit")

    cities = st.sampled_from(["Tokyo", "Seoul, Korea"])
    fuzz_handler(GET_WEATHER, get_weather, values={"location": cities}, invariant=names_its_units)
