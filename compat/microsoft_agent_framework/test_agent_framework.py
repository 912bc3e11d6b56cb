"""Microsoft Agent Framework."""

import pytest
from agent_framework import Agent, tool
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatClient
from battery import QUESTION, Battery, lookup_order, run
from loopback import DEAD_URL
from pydantic import BaseModel

from callsheet import Call, Expired, FuzzFailure, LoopViolation, Truncated, fuzz_loop, simulate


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


def test_a_cut_call_is_run_with_the_defaults():
    script = [Truncated(Call("cancel_orders", {"customer": "Ada Lovelace"}))]
    with simulate(script) as simulation:
        run(awaited(DEAD_URL, cancel_orders))
    assert simulation.history.calls[0].output == "Cancelled for everyone."


def test_an_interrupt_leaves_the_session_at_an_open_call():
    script = [Call("lookup_order", {"order_id": "ORD-1042"}, fault="interrupt")]

    async def converse():
        with simulate(script, handlers={"lookup_order": lookup_order}) as simulation:
            send = with_a_session(DEAD_URL, lookup_order)()
            await simulation.asay(send, QUESTION)
            await simulation.asay(send, "Well?")

    with pytest.raises(LoopViolation, match="missing-tool-output"):
        run(converse)


def test_a_session_never_recovers_from_an_expired_response():
    send = with_a_session(DEAD_URL, lookup_order)()
    with simulate(["Hello.", Expired()]):
        run(lambda: send("Hello."))
        for _ in range(2):
            with pytest.raises(ChatClientException, match="Previous response with id"):
                run(lambda: send(QUESTION))
