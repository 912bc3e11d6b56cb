"""Microsoft Agent Framework."""

import pytest
from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatClient
from battery import QUESTION, Battery
from loopback import DEAD_URL
from pydantic import BaseModel

from callsheet import FuzzFailure, fuzz_loop


class Status(BaseModel):
    status: str


def agent_at(url, handler):
    return Agent(client=OpenAIChatClient(model="gpt-5.5", base_url=url), tools=[handler])


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.run(QUESTION)).text

    return app


def streamed(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return "".join([update.text async for update in agent.run(QUESTION, stream=True)])

    return app


def structured(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.run(QUESTION, options={"response_format": Status})).value

    return app


def with_a_session(url, handler):
    agent = agent_at(url, handler)

    def start():
        session = agent.create_session()
        return lambda text: agent.run(text, session=session)

    return start


class TestAgentFramework(Battery):
    page = "agent-framework.md"
    forms = {"async": awaited, "streamed": streamed, "structured": structured}
    chats = {"session": with_a_session}
    findings = {("conversation", "session"): ["missing-tool-output", "Previous response with id"]}
    tool = staticmethod(tool)


def cancel_orders(customer: str = "everyone") -> str:
    """Cancel a customer's open orders."""
    return f"Cancelled for {customer}."


def test_the_fuzzer_finds_that_a_cut_call_is_run():
    with pytest.raises(FuzzFailure, match="ran-cut-call"):
        fuzz_loop(awaited(DEAD_URL, cancel_orders), faults=["truncated"], max_rounds=1, max_examples=0)
