"""A tool that a `configuration_update` brings counts like one of the request's own."""

from loopback import TOOL

from callsheet import History, check


def history_with(tools, added):
    update = {"type": "configuration_update", "tools": {"add": [{"definition": added}]}}
    request = {"model": "gpt-5.5", "tools": tools, "input": [update, {"role": "user", "content": "Hi."}]}
    return History.from_exchanges([{"method": "POST", "url": "/v1/responses", "request": request}])


def test_it_is_among_the_tools_of_the_history():
    assert history_with([], TOOL).tools == [TOOL]


def test_a_search_that_it_adds_finds_a_deferred_tool():
    assert check(history_with([TOOL | {"defer_loading": True}], {"type": "tool_search"})) == []
