"""Clients that we did not write, unchanged: under `fuzz_loop`, and recorded and replayed from loopback."""

import asyncio
import os

import pydantic
import pytest
from agent_runs import running
from loopback import DEAD_URL, KEY, Send, call, events, frames, message, response
from openai import AsyncOpenAI

from callsheet import Call, Reasoning, fuzz_loop, simulate, use_cassette

os.environ |= {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_BANNER": "1"}
agents = pytest.importorskip("agents", reason="needs the `frameworks` extra")
pydantic_ai = pytest.importorskip("pydantic_ai", reason="needs the `frameworks` extra")
langchain_openai = pytest.importorskip("langchain_openai", reason="needs the `frameworks` extra")


def lookup(order: str) -> str:
    """Find the status of an order.

    Args:
        order: As printed on the receipt.
    """
    return '{"status": "shipped"}'


def agents_sdk(url, *, stream=False):
    model = agents.OpenAIResponsesModel("gpt-5.5", AsyncOpenAI(base_url=url, api_key=KEY))
    orders = agents.Agent(name="orders", instructions="Look it up.", tools=[agents.function_tool(lookup)], model=model)
    triage = agents.Agent(name="triage", instructions="Hand over.", handoffs=[orders], model=model)
    return running(triage, "Where is A?", stream=stream)


class Status(pydantic.BaseModel):
    status: str


def with_pydantic_ai(url):
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(base_url=url, api_key=KEY))
    agent = pydantic_ai.Agent(model, tools=[lookup], output_type=Status)

    async def app():
        return (await agent.run("Where is A?")).output.status

    return app


def langchain(url):
    from langchain_core.tools import tool

    lookup_tool = tool(lookup, parse_docstring=True)
    chat = langchain_openai.ChatOpenAI(model="gpt-5.5", base_url=url, api_key=KEY, use_responses_api=True)
    chat = chat.bind_tools([lookup_tool], strict=True)

    async def app():
        messages = [("user", "Where is A?")]
        while (reply := await chat.ainvoke(messages)).tool_calls:
            messages += [reply, *map(lookup_tool.invoke, reply.tool_calls)]
        return reply.text

    return app


HANDOFF = [call(1) | {"name": "transfer_to_orders", "arguments": "{}"}, call(2), message("shipped")]
FINAL_RESULT = call(2) | {"name": "final_result", "arguments": '{"status": "shipped"}'}
FRAMEWORKS = {
    "agents": (agents_sdk, HANDOFF),
    "agents-streamed": (lambda url: agents_sdk(url, stream=True), HANDOFF),
    "pydantic-ai": (with_pydantic_ai, [call(1), FINAL_RESULT]),
    "langchain": (langchain, [call(1), message("shipped")]),
}
each_framework = pytest.mark.parametrize(("make", "items"), FRAMEWORKS.values(), ids=FRAMEWORKS)


@each_framework
@pytest.mark.slow
def test_under_fuzz_loop(make, items):
    called = set()
    # Pydantic AI drops an empty message and keeps its reasoning, which a random script may meet.
    allow = ["unpaired-reasoning"] if make is with_pydantic_ai else []
    fuzz_loop(make(DEAD_URL), invariant=lambda history, _: called.update(c.name for c in history.calls), allow=allow)
    assert called == {item["name"] for item in items if "name" in item}


@pytest.mark.slow
@each_framework
def test_record_and_replay(server, cassette, make, items):
    def respond(received):
        body = response(len(server.received), [items[len(server.received) - 1]])
        # Nobody closes these clients. One that kept its connection would fail in its finalizer, in some later test.
        return Send(frames(events(body)) if received.body.get("stream") else body, headers={"connection": "close"})

    server.respond = respond
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert asyncio.run(make(server.url)()) == "shipped"
    assert len(server.received) == len(items)


@pytest.mark.slow
def test_the_agents_sdk_uploads_no_trace_then_or_later(server):
    from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor

    processor = BatchTraceProcessor(BackendSpanExporter(api_key=KEY, endpoint=f"{server.url}/traces/ingest"))
    agents.set_trace_processors([processor])
    agents.set_tracing_disabled(False)
    try:
        fuzz_loop(agents_sdk(DEAD_URL), max_examples=5, max_rounds=1)
        processor.force_flush()
        assert server.received == []
        server.respond = lambda received: {}
        with agents.trace("outside any block"):
            pass
        processor.force_flush()
        assert len(server.received) == 1
    finally:
        agents.set_tracing_disabled(True)
        agents.set_trace_processors([])
        processor.shutdown()


def test_the_agents_sdks_session_in_a_conversation_is_not_blamed():
    client = AsyncOpenAI(base_url=DEAD_URL, api_key=KEY)
    agent = agents.Agent(
        name="a", tools=[agents.function_tool(lookup)], model=agents.OpenAIResponsesModel("gpt-5.5", client)
    )

    async def app():
        session = agents.OpenAIConversationsSession(openai_client=client)
        return [(await agents.Runner.run(agent, question, session=session)).final_output for question in "AB"]

    with simulate([[Reasoning(), Call("lookup", {"order": "A"})], [Reasoning(), "First."], "Second."]):
        assert asyncio.run(app()) == ["First.", "Second."]
