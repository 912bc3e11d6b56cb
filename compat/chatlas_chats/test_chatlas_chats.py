"""chatlas."""

from functools import partial

import pytest
from battery import QUESTION, Battery
from chatlas import ChatOpenAI, Tool

pytestmark = pytest.mark.filterwarnings("ignore:ChatOpenAI.. uses OpenAI's Responses API")


def new_chats(url, handler):
    """A chat keeps its turns, and its clients are slow to build. So each run empties the same one."""
    chat = ChatOpenAI(model="gpt-5.5", base_url=url)
    chat.register_tool(handler)

    def new_chat():
        chat.set_turns([])
        return chat

    return new_chat


def blocking(url, handler):
    new_chat = new_chats(url, handler)
    return lambda: new_chat().chat(QUESTION, echo="none", stream=False).get_content()


def awaited(url, handler):
    new_chat = new_chats(url, handler)

    async def app():
        return await (await new_chat().chat_async(QUESTION, echo="none")).get_content()

    return app


def streamed(url, handler):
    new_chat = new_chats(url, handler)
    return lambda: "".join(new_chat().stream(QUESTION))


def with_its_turns(url, handler):
    new_chat = new_chats(url, handler)
    return lambda: partial(new_chat().chat, echo="none")


class TestChatlas(Battery):
    page = "chatlas.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed}
    chats = {"turns": with_its_turns}
    findings = {
        **{("faults", form): ["runaway-loop"] for form in forms},
        ("conversation", "turns"): ["runaway-loop"],
    }
    tool = staticmethod(Tool.from_func)
    runs_away = True
