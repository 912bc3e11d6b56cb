"""LlamaIndex."""

import re
from itertools import product

import pytest
from battery import QUESTION, Battery, lookup_order
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAIResponses
from loopback import DEAD_URL

from callsheet import FuzzFailure, fuzz_conversation, fuzz_loop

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
    page = "llamaindex.md"
    forms = {"async": awaited, "unstreamed": unstreamed, "streamed": streamed}
    chats = {"context": with_a_context}
    findings = {
        **dict.fromkeys(product(("loop", "faults"), forms), DROPS_REASONING),
        ("faults", "unstreamed"): [*DROPS_REASONING, "ran-cut-call"],
    }
    tool = staticmethod(FunctionTool.from_defaults)

    def test_conversation(self, chat):
        """Which of the findings on its page a search meets depends on timing."""
        with pytest.raises(FuzzFailure) as caught:
            fuzz_conversation(
                self.chats[chat](DEAD_URL, lookup_order), allow=DROPS_REASONING, max_rounds=2, max_examples=0
            )
        for failure in (caught.value, *caught.value.others):
            assert re.search(f"{RESUMES}|missing-tool-output", str(failure).splitlines()[0])


def cancel_orders(customer: str = "everyone") -> str:
    """Cancel a customer's open orders."""
    return f"Cancelled for {customer}."


def test_the_fuzzer_finds_that_a_cut_call_is_run():
    app = unstreamed(DEAD_URL, cancel_orders)
    with pytest.raises(FuzzFailure, match=r"^ran-cut-call"):
        fuzz_loop(app, faults=["truncated"], allow=DROPS_REASONING, max_rounds=1, max_examples=0)
