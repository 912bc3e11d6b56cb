"""The Agents SDK over its WebSocket transport, which keeps one socket from run to run."""

import asyncio
import os

import pytest
from agent_runs import running
from loopback import DEAD_URL, KEY
from socket_apps import serving_sockets, socket_model

from callsheet import fuzz_loop, load, use_cassette

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
agents = pytest.importorskip("agents", reason="needs the `frameworks` extra")


def lookup(order: str) -> str:
    """Find the status of an order."""
    return "shipped"


def app_at(url, *, stream=False):
    provider = agents.OpenAIProvider(base_url=url, api_key=KEY, use_responses_websocket=True)
    agent = agents.Agent(name="orders", tools=[agents.function_tool(lookup)], model=provider.get_model("gpt-5.5"))
    return running(agent, "A", stream=stream)


@pytest.mark.parametrize("stream", [False, True])
def test_it_is_recorded_and_replayed(cassette, stream):
    with serving_sockets(socket_model()) as server, use_cassette(cassette, "record"):
        assert asyncio.run(app_at(server.url, stream=stream)()) == "Answer: shipped"
    with use_cassette(cassette):
        assert asyncio.run(app_at(DEAD_URL, stream=stream)()) == "Answer: shipped"
    assert [each.connection for each in load(cassette).exchanges] == [1, 1]


@pytest.mark.slow
def test_it_is_fuzzed_with_the_faults_of_a_socket():
    faults = ["hang-up", "socket-limit", "disconnect", "rate-limit"]
    reach = fuzz_loop(app_at(DEAD_URL), faults=faults, max_rounds=2, max_examples=5)
    assert reach.calls["lookup"] > 0
    assert str(reach).endswith("reached every line.")
