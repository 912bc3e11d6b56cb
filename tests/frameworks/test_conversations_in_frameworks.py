"""Frameworks with their own memory, unchanged, under `fuzz_conversation`."""

import asyncio
import os
import uuid

import pytest
from chats import pasted_test
from loopback import DEAD_URL, KEY
from openai import AsyncOpenAI

from callsheet import FuzzFailure, LoopViolation, fuzz_conversation

os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_BANNER": "1"}
agents = pytest.importorskip("agents", reason="needs the `frameworks` extra")
pydantic_ai = pytest.importorskip("pydantic_ai", reason="needs the `frameworks` extra")
langchain_agents = pytest.importorskip("langchain.agents", reason="needs the `frameworks` extra")

pytestmark = pytest.mark.slow

QUICKLY = {"max_examples": 0, "max_rounds": 1}


def book(seat: str) -> str:
    """Book one seat for tonight."""
    return f"{seat} is booked"


async def quote(seat: str) -> str:
    """Say what one seat costs."""
    await asyncio.sleep(0)
    return f"{seat} costs ten pounds"


@pytest.mark.parametrize(("fault", "method"), [("tool-error", "invoke"), ("interrupt", "ainvoke")])
def test_langchain_with_a_checkpointer_sends_a_call_with_no_output(fault, method):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    model = ChatOpenAI(model="gpt-5.5", base_url=DEAD_URL, api_key=KEY, use_responses_api=True)
    agent = langchain_agents.create_agent(model, [book], checkpointer=InMemorySaver())

    def start():
        thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
        return lambda text: getattr(agent, method)({"messages": [("user", text)]}, thread)

    with pytest.raises(FuzzFailure, match=r"^missing-tool-output: turn 2 sends no output for book") as caught:
        fuzz_conversation(start, faults=[fault], **QUICKLY)
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        pasted_test(caught.value, start=start)()


def agents_sdk_with_a_session():
    model = agents.OpenAIResponsesModel("gpt-5.5", AsyncOpenAI(base_url=DEAD_URL, api_key=KEY))
    agent = agents.Agent(name="office", model=model, tools=[agents.function_tool(book), agents.function_tool(quote)])

    def start():
        session = agents.SQLiteSession("visit")
        return lambda text: agents.Runner.run(agent, text, session=session)

    return start


def pydantic_ai_with_a_history():
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(base_url=DEAD_URL, api_key=KEY))
    agent = pydantic_ai.Agent(model, tools=[book, quote])

    def start():
        history = []

        async def send(text):
            history[:] = (await agent.run(text, message_history=history)).all_messages()

        return send

    return start


@pytest.mark.parametrize("make", [agents_sdk_with_a_session, pydantic_ai_with_a_history])
def test_a_framework_bears_the_apps_faults(make):
    reach = fuzz_conversation(make(), faults=["tool-error", "interrupt", "reorder"], **QUICKLY)
    assert str(reach).endswith("reached every line.")  # So each function was found, and each fault was played.
