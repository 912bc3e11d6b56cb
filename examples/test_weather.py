import json

import pytest
from hypothesis import strategies as st
from weather import GET_WEATHER, ask, ask_chained, get_weather

from callsheet import Call, fuzz_handler, fuzz_loop, simulate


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


@pytest.mark.parametrize("loop", [ask, ask_chained])
def test_loop(loop):
    fuzz_loop(lambda: loop("What's the weather in Tokyo?", on_text=lambda text: None))


def test_the_chained_loop_sends_only_the_outputs():
    with simulate([Call("get_weather", {"location": "Tokyo", "units": None}), "It is 18 degrees."]) as run:
        assert ask_chained("What's the weather in Tokyo?") == "It is 18 degrees."
    first, second = run.history.exchanges
    assert second.request["previous_response_id"] == first.response["id"]
    [sent] = second.request["input"]
    assert json.loads(sent["output"]) == {"location": "Tokyo", "temperature": 18, "units": "celsius"}
