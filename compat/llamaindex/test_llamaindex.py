"""LlamaIndex."""

import re
from itertools import product

import pytest
from battery import QUESTION, Battery, lookup_order, run
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAIResponses
from loopback import DEAD_URL

from callsheet import Call, FuzzFailure, LoopViolation, Reasoning, Truncated, fuzz_conversation, fuzz_loop, simulate

DROPS_REASONING = ["dropped-output-item"]
RESUMES = "repeated-run|Path 'memory' not found in state"


def agent_at(url, handler, **options):
    return FunctionAgent(tools=[handler], llm=OpenAIResponses(model="gpt-5.5", api_base=url), **options)


def awaited(url, handler, **options):
    agent = agent_at(url, handler, **options)

    async def app():
        return str(await agent.run(QUESTION))

    return app


def unstreamed(url, handler):
    return awaited(url, handler, streaming=False)


def streamed(url, handler):
    agent = agent_at(url, handler)

    async def app():
        run = agent.run(QUESTION)
        deltas = [event.delta async for event in run.stream_events() if isinstance(event, AgentStream)]
        await run
        return "".join(deltas)

    return app


def with_a_context(url, handler):
    agent = agent_at(url, handler)

    def start():
        context = Context(agent)

        async def send(text):
            return str(await agent.run(text, ctx=context))

        return send

    return start


class TestLlamaIndex(Battery):
    forms = {"async": awaited, "unstreamed": unstreamed, "streamed": streamed}
    chats = {"context": with_a_context}
    findings = dict.fromkeys(product(("loop", "faults"), forms), DROPS_REASONING)
    tool = staticmethod(FunctionTool.from_defaults)

    def test_conversation(self, chat):
        """Which of the findings below a search meets depends on timing."""
        with pytest.raises(FuzzFailure) as caught:
            fuzz_conversation(
                self.chats[chat](DEAD_URL, lookup_order), allow=DROPS_REASONING, max_rounds=2, max_examples=0
            )
        for failure in (caught.value, *caught.value.others):
            assert re.search(f"{RESUMES}|missing-tool-output", str(failure).splitlines()[0])


def test_reasoning_is_never_sent_back():
    script = [[Reasoning(), Call("lookup_order", {"order_id": "ORD-1042"})]]
    with pytest.raises(LoopViolation, match="dropped-output-item"), simulate(script, deny=DROPS_REASONING):
        run(awaited(DEAD_URL, lookup_order))


def test_the_message_after_an_interrupt_resumes_the_stopped_run():
    script = [Call("lookup_order", {"order_id": "ORD-1042"}, fault="interrupt")]

    async def converse():
        with simulate(script, handlers={"lookup_order": lookup_order}) as simulation:
            send = with_a_context(DEAD_URL, lookup_order)()
            await simulation.asay(send, QUESTION)
            await simulation.asay(send, "Well?")

    with pytest.raises((LoopViolation, ValueError), match=RESUMES):
        run(converse)


def test_the_cap_leaves_a_call_open_in_the_context():
    async def converse():
        with simulate([Call("lookup_order", {"order_id": "ORD-1042"}, forever=True)]) as simulation:
            send = with_a_context(DEAD_URL, lookup_order)()
            await simulation.asay(send, QUESTION)
            await simulation.asay(send, "Well?")

    with pytest.raises(LoopViolation, match="missing-tool-output"):
        run(converse)


def cancel_orders(customer: str = "everyone") -> str:
    """Cancel a customer's open orders."""
    return f"Cancelled for {customer}."


def test_the_fuzzer_finds_that_a_cut_call_is_run():
    app = unstreamed(DEAD_URL, cancel_orders)
    with pytest.raises(FuzzFailure, match=r"^ran-cut-call"):
        fuzz_loop(app, faults=["truncated"], allow=DROPS_REASONING, max_rounds=1, max_examples=0)


def test_a_cut_call_is_run_with_what_arrived():
    script = [Truncated(Call("cancel_orders", {"customer": "Ada Lovelace"}))]
    with simulate(script) as simulation:
        run(unstreamed(DEAD_URL, cancel_orders))
    assert simulation.history.calls[0].output == "Cancelled for None."
