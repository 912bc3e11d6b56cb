import pytest
from hypothesis import given
from orders import LOOKUP_ORDER, ask, lookup_order

from callsheet import from_tool, fuzz_handler, fuzz_loop


@pytest.mark.callsheet
def test_order_status(callsheet_run):
    assert "shipped" in ask("Where is ORD-1042?")
    [call] = callsheet_run.history.calls
    assert (call.name, call.arguments) == ("lookup_order", {"order_id": "ORD-1042"})


@pytest.mark.callsheet
def test_two_orders_at_once(callsheet_run):
    answer = ask("Where are ORD-1 and ORD-2?")
    calls = callsheet_run.history.calls
    assert [(call.turn, call.arguments["order_id"]) for call in calls] == [(1, "ORD-1"), (1, "ORD-2")]
    assert "processing" in answer


def test_handler():
    fuzz_handler(LOOKUP_ORDER, lookup_order)


@given(from_tool(LOOKUP_ORDER))
def test_handler_echoes_the_id(arguments):
    assert lookup_order(**arguments)["order_id"] == arguments["order_id"]


def test_loop():
    fuzz_loop(lambda: ask("Where is ORD-1042?"))
