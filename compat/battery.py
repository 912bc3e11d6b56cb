"""What every framework must pass. Each framework's module has a subclass, which says how its apps are built."""

import asyncio
import inspect
import json
import re
from itertools import count
from pathlib import Path

import pytest
from loopback import DEAD_URL, Send, events, frames, message, response, serving

from callsheet import FuzzFailure, fuzz_conversation, fuzz_handler, fuzz_loop, use_cassette

PAGES = Path(__file__).parents[1] / "docs" / "frameworks"
QUESTION = "Where is ORD-1042?"
ORDERS = {"ORD-1042": "shipped"}


def lookup_order(order_id: str) -> str:
    """Look up the shipping status of one order.

    Args:
        order_id: As printed on the receipt.
    """
    return json.dumps({"order_id": order_id, "status": ORDERS.get(order_id, "unknown")})


def fragile_lookup(order_id: str) -> str:
    """Look up the shipping status of one order.

    Args:
        order_id: As printed on the receipt.
    """
    return ORDERS[order_id]


def scripted_model():
    """It calls the first tool once, and then answers: as text, as JSON, or through the last tool if it must."""
    numbers = count(1)

    def respond(received):
        request, number = received.body, next(numbers)
        tools = [tool["name"] for tool in request.get("tools") or ()]
        answer = json.dumps({"status": "shipped"})
        call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "status": "completed"}
        if "lookup_order" in tools and "function_call_output" not in json.dumps(request["input"]):
            item = call | {"name": "lookup_order", "arguments": json.dumps({"order_id": "ORD-1042"})}
        elif others := [name for name in tools if name != "lookup_order"]:
            item = call | {"name": others[-1], "arguments": answer}
        else:
            item = message(answer, f"msg_{number}")
        body = response(number, [item], request)
        body["usage"] |= {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return Send(frames(events(body)) if request.get("stream") else body)

    return respond


def run(app):
    result = app()
    return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result


async def _awaited(awaitable):
    return await awaitable


class Battery:
    """A form is a function of a base URL and a handler. It builds the agent, and returns the app."""

    page: str
    """Its page in the manual, which has a test of each true finding."""
    forms: dict
    """The usual ways to ask one question. The app's result holds the answer."""
    chats: dict
    """The usual ways to keep a conversation. The app starts one, and returns the function that sends a message."""
    findings: dict = {}
    """By test and form: what the first line of each true finding against the framework holds."""
    hides_errors = True
    """Whether it hands a handler's exception to the model."""
    runs_away = False
    """Whether it has no cap on its rounds, or one in the thousands."""

    @pytest.fixture(autouse=True)
    def short_runaways(self, monkeypatch):
        """The usual 512 requests, each with the whole history, take minutes."""
        if self.runs_away:
            monkeypatch.setattr("callsheet._simulator.runaway.MOST", 45)

    @staticmethod
    def tool(handler):
        """The framework's own tool object."""
        raise NotImplementedError

    def pytest_generate_tests(self, metafunc):
        for name, choices in (("form", self.forms), ("chat", self.chats)):
            if name in metafunc.fixturenames:
                metafunc.parametrize(name, choices)

    def check(self, test, form, fuzz):
        """The fuzzer passes, or else finds just what is known."""
        expected = self.findings.get((test, form), [])
        if not expected:
            assert fuzz().calls["lookup_order"] > 0
            return
        with pytest.raises(FuzzFailure) as caught:
            fuzz()
        headlines = [str(each).partition("\n")[0] for each in (caught.value, *caught.value.others)]
        assert [line for line in headlines if not any(part in line for part in expected)] == []
        assert [part for part in expected if not any(part in line for line in headlines)] == []

    def test_record_and_replay(self, tmp_path, form):
        with serving(scripted_model()) as server, use_cassette(tmp_path / "cassette.json", "record"):
            assert "shipped" in str(run(self.forms[form](server.url, lookup_order)))
        with use_cassette(tmp_path / "cassette.json") as replay:
            assert "shipped" in str(run(self.forms[form](DEAD_URL, lookup_order)))
        assert "shipped" in str(replay.history.calls[0].output)
        assert len(replay.history.exchanges) == len(server.received)

    def test_loop(self, form):
        self.check("loop", form, lambda: fuzz_loop(self.forms[form](DEAD_URL, lookup_order), max_examples=5))

    def test_faults(self, form):
        app = self.forms[form](DEAD_URL, lookup_order)
        self.check("faults", form, lambda: fuzz_loop(app, faults=True, max_rounds=2, max_examples=0))

    def test_conversation(self, chat):
        start = self.chats[chat](DEAD_URL, lookup_order)
        self.check("conversation", chat, lambda: fuzz_conversation(start, max_rounds=2, max_examples=0))

    def test_a_handlers_exception_is_heard_of(self):
        app = next(iter(self.forms.values()))(DEAD_URL, fragile_lookup)
        try:
            report = str(fuzz_loop(app, max_rounds=1, max_examples=0))
        except FuzzFailure as failure:
            report = str(failure)
        assert "KeyError" in report
        assert ("fragile_lookup: the framework caught" in report) == self.hides_errors

    def test_handler(self):
        assert fuzz_handler(self.tool(lookup_order), max_examples=20).missed == []
        with pytest.raises(FuzzFailure, match="KeyError"):
            fuzz_handler(self.tool(fragile_lookup))

    def test_its_page(self, pytester):
        blocks = re.findall(r"```python\n(.*?)```", (PAGES / self.page).read_text(encoding="utf-8"), re.DOTALL)
        pytester.makepyfile(test_page="\n\n".join(blocks))
        assert pytester.runpytest_subprocess().ret == pytest.ExitCode.OK
