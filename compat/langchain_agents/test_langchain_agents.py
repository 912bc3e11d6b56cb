"""LangChain's `create_agent`, which runs on LangGraph."""

from uuid import uuid4

from battery import QUESTION, Battery
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel


class Status(BaseModel):
    status: str


def agent_at(url, handler, **options):
    return create_agent(ChatOpenAI(model="gpt-5.5", base_url=url, use_responses_api=True), [handler], **options)


def asking(text):
    return {"messages": [{"role": "user", "content": text}]}


def blocking(url, handler):
    agent = agent_at(url, handler)
    return lambda: agent.invoke(asking(QUESTION))["messages"][-1].text


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.ainvoke(asking(QUESTION)))["messages"][-1].text

    return app


def streamed(url, handler):
    agent = agent_at(url, handler)
    return lambda: "".join(token.text for token, _ in agent.stream(asking(QUESTION), stream_mode="messages"))


def structured(url, handler):
    agent = agent_at(url, handler, response_format=ToolStrategy(Status))
    return lambda: agent.invoke(asking(QUESTION)).get("structured_response")


def with_a_checkpointer(url, handler):
    agent = agent_at(url, handler, checkpointer=InMemorySaver())

    def start():
        config = {"configurable": {"thread_id": str(uuid4())}}
        return lambda text: agent.invoke(asking(text), config)

    return start


class TestLangChain(Battery):
    page = "langchain.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed, "structured": structured}
    chats = {"checkpointer": with_a_checkpointer}
    findings = {
        **{("faults", form): ["runaway-loop", "unanswered-call"] for form in forms},
        ("faults", "streamed"): ["runaway-loop", "ran-cut-call"],
        ("conversation", "checkpointer"): ["runaway-loop", "missing-tool-output"],
    }
    hides_errors = False
    tool = staticmethod(tool)
    runs_away = True
