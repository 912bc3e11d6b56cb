"""Microsoft Agent Framework's `FunctionTool`, which is also what `@tool` makes."""

from types import SimpleNamespace

import pytest
from agent_framework import Agent, FunctionInvocationContext, FunctionTool, tool
from agent_framework.exceptions import UserInputRequiredException
from agent_framework.openai import OpenAIChatClient
from loopback import DEAD_URL
from tool_battery import Speed, ToolBattery, check_binding, check_carries_no_function, check_crash, failure_of, send

from callsheet import FuzzFailure, fuzz_handler


class TestTools(ToolBattery):
    tool = staticmethod(tool)
    given = (dict, Speed)  # It validates with a model, and then dumps that.
    validates = True
    messages = (UserInputRequiredException([]),)


def test_a_context():
    @tool
    def whoami(greeting: str, context: FunctionInvocationContext) -> str:
        raise LookupError(context.kwargs["user"])

    check_binding(whoami, your_context=SimpleNamespace(kwargs={"user": "ada"}))


def test_a_method_gets_its_instance():
    class Shop:
        @tool
        def find(self, item: str) -> str:
            raise LookupError(self)

    shop = Shop()
    assert failure_of(shop.find).__cause__.args == (shop,)


def test_a_limit_on_invocations_does_not_end_the_search():
    limited = tool(send, max_invocations=1)
    check_crash(limited)
    assert limited.invocation_count == 0


def test_the_result_parser_runs():
    parsed = FunctionTool(name="count", func=lambda: 3, result_parser=lambda result: result["count"])
    with pytest.raises(FuzzFailure, match="serialising it raised TypeError"):
        fuzz_handler(parsed, max_examples=1)


def test_a_declaration_and_an_agent_carry_no_function():
    check_carries_no_function(FunctionTool(name="ask"))
    agent = Agent(client=OpenAIChatClient(model="gpt-5", base_url=DEAD_URL), name="clerk")
    check_carries_no_function(agent.as_tool())
