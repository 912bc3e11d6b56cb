import json

import pytest
from notes import SEARCH_NOTES, ask, search_notes

from callsheet import fuzz_handler, fuzz_loop


@pytest.mark.callsheet
def test_sourdough(callsheet_run):
    assert "sourdough" in ask("Find my notes on sourdough").lower()
    [call] = callsheet_run.history.calls
    assert "Sourdough starter" in json.loads(call.output)["titles"]


def test_handler_stays_small_and_hints_at_a_next_step():
    def small_with_a_hint(arguments, result):
        assert len(result["titles"]) <= arguments["max_results"]
        assert result["next"]

    fuzz_handler(SEARCH_NOTES, search_notes, invariant=small_with_a_hint)


def test_loop_survives_a_failing_server_and_a_model_that_never_stops():
    faults = ["rate-limit", "server-error", "disconnect", "endless-calls"]
    fuzz_loop(lambda: ask("Find my notes on sourdough"), faults=faults)
