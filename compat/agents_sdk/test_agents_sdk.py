"""The OpenAI Agents SDK."""

from agents import Agent, OpenAIResponsesModel, Runner, SQLiteSession, function_tool
from battery import QUESTION, Battery
from openai import AsyncOpenAI


def agent_at(url, handler):
    model = OpenAIResponsesModel("gpt-5.5", AsyncOpenAI(base_url=url))
    return Agent(name="orders", tools=[function_tool(handler)], model=model)


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await Runner.run(agent, QUESTION)).final_output

    return app


def blocking(url, handler):
    agent = agent_at(url, handler)
    return lambda: Runner.run_sync(agent, QUESTION).final_output


def streamed(url, handler):
    agent = agent_at(url, handler)

    async def app():
        result = Runner.run_streamed(agent, QUESTION)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return app


def with_a_session(url, handler):
    agent = agent_at(url, handler)

    def start():
        session = SQLiteSession("visit")
        return lambda text: Runner.run(agent, text, session=session)

    return start


class TestAgentsSdk(Battery):
    page = "agents-sdk.md"
    forms = {"async": awaited, "sync": blocking, "streamed": streamed}
    chats = {"session": with_a_session}
    tool = staticmethod(function_tool)
