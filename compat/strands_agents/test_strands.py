"""Strands Agents."""

from battery import QUESTION, Battery
from pydantic import BaseModel
from strands import Agent, tool
from strands.models.openai_responses import OpenAIResponsesModel


class Status(BaseModel):
    status: str


def agent_at(url, handler):
    """An agent keeps its conversation, so each question needs a new one."""
    model = OpenAIResponsesModel(model_id="gpt-5.5", client_args={"base_url": url})
    return Agent(model=model, tools=[tool(handler)], callback_handler=None)


def blocking(url, handler):
    return lambda: agent_at(url, handler)(QUESTION)


def awaited(url, handler):
    return lambda: agent_at(url, handler).invoke_async(QUESTION)


def streamed(url, handler):
    async def app():
        return "".join([event.get("data", "") async for event in agent_at(url, handler).stream_async(QUESTION)])

    return app


def structured(url, handler):
    return lambda: agent_at(url, handler)(QUESTION, structured_output_model=Status).structured_output


def with_its_messages(url, handler):
    return lambda: agent_at(url, handler)


class TestStrands(Battery):
    page = "strands.md"
    forms = {"sync": blocking, "async": awaited, "streamed": streamed, "structured": structured}
    chats = {"agent": with_its_messages}
    findings = {("faults", form): ["runaway-loop"] for form in forms} | {("conversation", "agent"): ["runaway-loop"]}
    tool = staticmethod(tool)
    runs_away = True
