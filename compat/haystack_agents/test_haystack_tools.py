"""Haystack's `Tool`, which is also what `@tool` makes and what a `Toolset` holds."""

import asyncio

import pytest
from haystack import component
from haystack.components.agents import State
from haystack.tools import ComponentTool, Tool, Toolset, tool
from tool_battery import ToolBattery, check_binding, failure_of, send, stock

from callsheet import FuzzFailure, UnsupportedSchema, afuzz_handler, fuzz_handler


class TestTools(ToolBattery):
    tool = staticmethod(tool)


def test_a_toolset_holds_tools():
    with pytest.raises(UnsupportedSchema, match=r"list\(toolset\)"):
        fuzz_handler(Toolset([tool(send)]))


def test_the_state():
    @tool
    async def whoami(greeting: str, state: State) -> str:
        raise LookupError(state.get("user"))

    check_binding(whoami, Tool=Tool, your_state=State({"user": {"type": str}}, {"user": "ada"}))


def test_an_input_from_the_state():
    @tool(inputs_from_state={"customer": "user", "language": "language"})
    def whoami(greeting: str, user: str, language: str = "en") -> str:
        raise LookupError(user)

    check_binding(whoami, Tool=Tool, your_user="ada")


def test_of_two_functions_an_async_test_takes_the_async_one():
    async def count(item):
        raise LookupError(item)

    both = Tool(**tool(stock).tool_spec, function=stock, async_function=count)
    fuzz_handler(both, max_examples=1)
    with pytest.raises(FuzzFailure, match="LookupError"):
        asyncio.run(afuzz_handler(both, max_examples=1))


def test_a_component_is_warmed_up():
    @component
    class Finder:
        def warm_up(self):
            self.index = {}

        @component.output_types(found=str)
        def run(self, item: str):
            return {"found": self.index[item]}

    assert type(failure_of(ComponentTool(Finder())).__cause__) is KeyError
