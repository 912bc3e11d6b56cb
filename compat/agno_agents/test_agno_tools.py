"""Agno's `Function`, which is also what `@tool` makes and what a `Toolkit` holds."""

from datetime import date
from types import SimpleNamespace

import pytest
from agno.exceptions import RetryAgentRun, StopAgentRun
from agno.run import RunContext
from agno.tools import Function, Toolkit, tool
from hypothesis import strategies as st
from tool_battery import Address, Speed, ToolBattery, check_binding, check_crash, failure_of, send

from callsheet import UnsupportedSchema, boundaries, fuzz_handler


class TestTools(ToolBattery):
    tool = staticmethod(tool)
    given = (Address, Speed)
    validates = True
    messages = (RetryAgentRun("try again"), StopAgentRun("stop"))

    def test_a_date(self):
        """Agno shows the model a date as an object, and then turns every object down."""

        def book(day: date) -> str:
            return "booked"

        assert "never called" in str(failure_of(self.tool(book)))


class TestToolsOfAToolkit(TestTools):
    @staticmethod
    def tool(function):
        (held,) = Toolkit(tools=[function]).get_async_functions().values()
        return held


class Courier(Toolkit):
    def __init__(self):
        super().__init__(tools=[self.ship])

    @tool
    def ship(self, to: Address, speed: Speed) -> str:
        """Send a parcel."""
        assert (type(self), type(to)) == (Courier, Address)
        return send(to, speed)


def test_a_toolkits_decorated_method():
    check_crash(Courier().functions["ship"])


@pytest.mark.parametrize("read", [fuzz_handler, boundaries])
def test_a_toolkit_holds_tools(read):
    with pytest.raises(UnsupportedSchema, match=r"toolkit\.get_async_functions\(\)\.values\(\)"):
        read(Courier())


def test_a_context():
    @tool
    def whoami(run_context: RunContext, greeting: str, images=()) -> str:
        assert images is None
        raise LookupError(run_context.user_id)

    check_binding(whoami, Function=Function, your_run_context=RunContext("run", "session", user_id="ada"))


def test_a_function_that_takes_the_agent_gets_plain_values():
    @tool
    def whoami(agent, to: Address) -> str:
        assert type(to) is dict
        raise LookupError(agent.name)

    check_binding(whoami, Function=Function, your_agent=SimpleNamespace(name="ada"))


def test_the_text_none_arrives_as_none():
    @tool
    def shout(text: str | None) -> str:
        return text.upper()

    assert type(failure_of(shout, values={"text": st.just("none")}).__cause__) is AttributeError


def test_a_generator_is_read():
    @tool
    async def count(item: str):
        yield "counting"
        raise LookupError(item)

    assert type(failure_of(count).__cause__) is LookupError


def test_a_plain_function_may_speak_to_the_model():
    def refuse(item: str) -> str:
        raise RetryAgentRun("try again")

    fuzz_handler(refuse, max_examples=1)
