"""What Strands' `@tool` makes."""

from types import SimpleNamespace

from strands import ToolContext, tool
from strands.interrupt import Interrupt, InterruptException
from strands.tools import PythonAgentTool
from tool_battery import Address, Speed, ToolBattery, check_binding, check_carries_no_function, failure_of, stock


class TestTools(ToolBattery):
    tool = staticmethod(tool)
    given = (dict, Speed)  # It validates with a model, and then dumps that.
    validates = True
    messages = (InterruptException(Interrupt("1", "approval")),)


class TestToolsWithTypedInput(TestTools):
    tool = staticmethod(tool(typed_input=True))
    given = (Address, Speed)


def test_a_context():
    @tool(context="context")
    def whoami(greeting: str, context: ToolContext) -> str:
        raise LookupError(context.invocation_state["user"])

    check_binding(whoami, your_context=SimpleNamespace(invocation_state={"user": "ada"}))


def test_the_agent():
    @tool
    def whoami(greeting: str, agent=None) -> str:
        raise LookupError(agent.name)

    check_binding(whoami, your_agent=SimpleNamespace(name="ada"))


def test_a_method_gets_its_instance():
    class Shop:
        @tool
        def find(self, item: str) -> str:
            raise LookupError(self)

    shop = Shop()
    assert failure_of(shop.find).__cause__.args == (shop,)


def test_a_generators_error_is_its_own():
    @tool
    async def count(item: str):
        yield "counting"
        raise LookupError(item) from OSError()

    assert type(failure_of(count).__cause__) is LookupError


def test_a_modules_tool_carries_no_function():
    check_carries_no_function(PythonAgentTool("stock", tool(stock).tool_spec, lambda use, **_: None))
