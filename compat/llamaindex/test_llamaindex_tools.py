"""LlamaIndex's `FunctionTool`."""

from types import SimpleNamespace

from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.workflow import Context, Event
from pydantic import Field
from tool_battery import ToolBattery, check_binding, check_carries_no_function, check_crash, failure_of, send_later
from workflows.runtime.types.results import WaitingForEvent


class TestTools(ToolBattery):
    tool = staticmethod(FunctionTool.from_defaults)
    messages = (WaitingForEvent(SimpleNamespace(event_type=Event)),)


def test_a_context():
    async def whoami(ctx: Context, greeting: str) -> str:
        raise LookupError(ctx.user)

    check_binding(FunctionTool.from_defaults(whoami), your_ctx=SimpleNamespace(user="ada"))


def test_partial_params_and_the_defaults_of_fields_are_filled_in():
    def find(user: str, limit: int = Field(default=7)) -> str:
        raise LookupError(user, limit)

    tool = FunctionTool.from_defaults(find, partial_params={"user": "ada"})
    assert failure_of(tool).__cause__.args == ("ada", 7)


def test_of_two_functions_it_takes_the_one_that_an_agent_calls():
    metadata = FunctionTool.from_defaults(send_later).metadata
    check_crash(FunctionTool(lambda **_: "sent", metadata, async_fn=send_later))


def test_a_retriever_carries_no_function():
    check_carries_no_function(RetrieverTool.from_defaults(None))
