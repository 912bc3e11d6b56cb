"""LangChain's `create_agent`, which runs on LangGraph."""

from uuid import uuid4

import pytest
from battery import QUESTION, Battery, fragile_lookup, lookup_order
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from loopback import DEAD_URL
from pydantic import BaseModel

from callsheet import Call, FuzzFailure, LoopViolation, fuzz_loop, simulate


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


def test_only_a_limit_of_ones_own_stops_endless_calls_in_time():
    agent = agent_at(DEAD_URL, lookup_order)
    assert agent.config["recursion_limit"] == 9999
    with simulate([Call("lookup_order", {"order_id": "ORD-1042"}, forever=True)]), pytest.raises(GraphRecursionError):
        agent.invoke(asking(QUESTION), {"recursion_limit": 10})


def test_a_malformed_call_ends_the_run_with_no_answer():
    with pytest.raises(LoopViolation, match="unanswered-call"), simulate([Call("lookup_order", '{"order_id":')]):
        assert structured(DEAD_URL, lookup_order)() is None


def test_a_tools_error_spoils_the_thread():
    send = with_a_checkpointer(DEAD_URL, fragile_lookup)()
    script = [Call("fragile_lookup", {"order_id": "ORD-1"})]

    def visit():
        with pytest.raises(KeyError):
            send(QUESTION)
        send("Hello?")

    with pytest.raises(LoopViolation, match="missing-tool-output"), simulate(script):
        visit()


def refund(order_id: str = "latest", percent: int = 100) -> str:
    """Refund an order, or a part of it."""
    return "{}"


def test_a_streamed_call_that_was_cut_short_is_run():
    with pytest.raises(FuzzFailure, match="ran-cut-call"):
        fuzz_loop(streamed(DEAD_URL, refund), faults=["truncated"], max_rounds=1, max_examples=0)
