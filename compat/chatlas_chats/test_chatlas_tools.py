"""chatlas's `Tool`, which is also what `chat.register_tool` makes."""

import pytest
from chatlas import ChatOpenAI, Tool, ToolRejectError
from loopback import DEAD_URL
from tool_battery import ToolBattery, check_crash, failure_of, send

from callsheet import UnsupportedSchema, fuzz_handler


class TestTools(ToolBattery):
    tool = staticmethod(Tool.from_func)
    messages = (ToolRejectError("not now"),)


@pytest.mark.filterwarnings("ignore:ChatOpenAI")
def test_a_chat_holds_tools():
    chat = ChatOpenAI(model="gpt-5", base_url=DEAD_URL)
    chat.register_tool(send)
    with pytest.raises(UnsupportedSchema, match=r"chat\.get_tools\(\)"):
        fuzz_handler(chat)
    check_crash(*chat.get_tools())


def test_a_generator_is_read():
    def count(item: str):
        yield "counting"
        raise LookupError(item)

    assert type(failure_of(Tool.from_func(count)).__cause__) is LookupError
