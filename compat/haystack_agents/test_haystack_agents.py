"""Haystack."""

from battery import QUESTION, Battery, lookup_order
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIResponsesChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import tool
from loopback import DEAD_URL

from callsheet import Call, simulate


def agent_at(url, handler):
    return Agent(chat_generator=OpenAIResponsesChatGenerator(model="gpt-5.5", api_base_url=url), tools=[tool(handler)])


def blocking(url, handler):
    agent = agent_at(url, handler)
    return lambda: agent.run(messages=[ChatMessage.from_user(QUESTION)])["last_message"].text


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.run_async(messages=[ChatMessage.from_user(QUESTION)]))["last_message"].text

    return app


def streamed(url, handler):
    agent = agent_at(url, handler)

    def app():
        chunks = []
        agent.run(messages=[ChatMessage.from_user(QUESTION)], streaming_callback=chunks.append)
        return "".join(chunk.content for chunk in chunks)

    return app


def with_its_messages(url, handler):
    agent = agent_at(url, handler)

    def start():
        messages = []

        def send(text):
            messages[:] = agent.run(messages=[*messages, ChatMessage.from_user(text)])["messages"]

        return send

    return start


class TestHaystack(Battery):
    page = "haystack.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed}
    chats = {"messages": with_its_messages}
    findings = {
        **{(test, form): ["unpaired-reasoning"] for form in forms for test in ("loop", "faults")},
        ("conversation", "messages"): ["unpaired-reasoning"],
    }
    tool = staticmethod(tool)


def test_it_may_drop_a_malformed_call_and_ask_again():
    with simulate([Call("lookup_order", '{"order_id":'), "Which order?"]):
        assert blocking(DEAD_URL, lookup_order)() == "Which order?"
