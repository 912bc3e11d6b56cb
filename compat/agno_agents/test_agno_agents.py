"""Agno."""

from functools import partial
from uuid import uuid4

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIResponses
from agno.tools import tool
from battery import QUESTION, Battery


def agent_at(url, handler, **options):
    return Agent(model=OpenAIResponses(id="gpt-5.5", base_url=url), tools=[handler], **options)


def blocking(url, handler):
    agent = agent_at(url, handler)
    return lambda: agent.run(QUESTION).content


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.arun(QUESTION)).content

    return app


def streamed(url, handler):
    agent = agent_at(url, handler)
    return lambda: "".join(event.content or "" for event in agent.run(QUESTION, stream=True))


def with_history(url, handler):
    agent = agent_at(url, handler, db=InMemoryDb(), add_history_to_context=True)
    return lambda: partial(agent.run, session_id=str(uuid4()))


class TestAgno(Battery):
    page = "agno.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed}
    chats = {"history": with_history}
    findings = {
        **{("faults", form): ["runaway-loop"] for form in forms},
        ("conversation", "history"): ["runaway-loop"],
    }
    tool = staticmethod(tool)
    runs_away = True
