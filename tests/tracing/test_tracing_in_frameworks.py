"""Handlers are found and traced beneath the frameworks that call them."""

import os

import pytest
from loopback import DEAD_URL, KEY
from traced_apps import assert_watched, async_client, hidden, never, quick_loop

os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_BANNER": "1"}
agents = pytest.importorskip("agents", reason="needs the `frameworks` extra")
pydantic_ai = pytest.importorskip("pydantic_ai", reason="needs the `frameworks` extra")
langchain_openai = pytest.importorskip("langchain_openai", reason="needs the `frameworks` extra")


def on_a_worker(input: str) -> str:
    """The frameworks have functions with this parameter, and with the name `run`."""
    if input != hidden("ORD"):
        return "no such order"
    if never():
        return "never sync"
    return "refunded"


async def on_the_loop(parcel: str) -> str:
    """Where a parcel is."""
    if parcel != hidden("PK"):
        return "no such parcel"
    if never():
        return "never async"
    return "on its way"


def in_the_agents_sdk():
    tools = [agents.function_tool(on_a_worker, name_override="run"), agents.function_tool(on_the_loop)]
    agent = agents.Agent(name="shop", tools=tools, model=agents.OpenAIResponsesModel("gpt-5.5", async_client))
    return lambda: agents.Runner.run(agent, "Hello")


def in_pydantic_ai():
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(openai_client=async_client))
    agent = pydantic_ai.Agent(model, tools=[pydantic_ai.Tool(on_a_worker, name="run"), on_the_loop])
    return lambda: agent.run("Hello")


def in_langchain():
    from langchain_core.tools import tool

    tools = {"run": tool("run")(on_a_worker), "on_the_loop": tool(on_the_loop)}
    chat = langchain_openai.ChatOpenAI(model="gpt-5.5", base_url=DEAD_URL, api_key=KEY, use_responses_api=True)
    chat = chat.bind_tools(list(tools.values()), strict=True)

    async def app():
        messages = [("user", "Hello")]
        while (reply := await chat.ainvoke(messages)).tool_calls:
            messages += [reply, *[await tools[call["name"]].ainvoke(call) for call in reply.tool_calls]]

    return app


@pytest.mark.slow
@pytest.mark.parametrize("build", [in_the_agents_sdk, in_pydantic_ai, in_langchain])
def test_an_agent_that_is_built_in_each_run_from_watched_functions(build):
    async def app():
        await build()()

    assert_watched(quick_loop(app), "sync", "async")
