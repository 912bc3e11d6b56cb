"""What every framework's tool objects must pass. Each framework has a subclass, which says how a tool is made."""

import asyncio
import functools
import textwrap
from datetime import date
from enum import Enum

import pytest
from hypothesis import find
from loopback import DEAD_URL
from openai import OpenAI
from pydantic import BaseModel, field_validator

from callsheet import Call, FuzzFailure, afuzz_handler, boundaries, from_tool, fuzz_handler, scripts, simulate


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str
    floor: int


class Closed(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def refuse(cls, city):
        raise ValueError("we deliver nowhere")


def send(to: Address, speed: Speed, boxes: int = 1) -> str:
    """Send a parcel."""
    if Speed(speed) is Speed.FAST:
        raise LookupError("no courier")
    return "sent"


async def send_later(to: Address, speed: Speed, boxes: int = 1) -> str:
    """Send a parcel."""
    await asyncio.sleep(0)
    return send(to, speed, boxes)


def stock(item: str) -> str:
    """Count an item."""
    return "3"


def failure_of(tool, values=None):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(tool, values=values, max_examples=5)
    return caught.value


def run_source(source, **names):
    """Runs what callsheet printed, with the names that a test would have."""
    exec(source, {**globals(), "functools": functools, **names})


def regression_test(failure):
    return textwrap.dedent(str(failure).partition("  Regression test:\n")[2])


def check_crash(tool, error=LookupError):
    """The function's own error is found, and the printed call raises it again."""
    failure = failure_of(tool)
    assert type(failure.__cause__) is error
    with pytest.raises(error):
        run_source(regression_test(failure), tool=tool)


def check_binding(tool, **names):
    """For a tool that raises `LookupError` with what its context holds, which is "ada"."""
    with pytest.raises(TypeError, match="only your app can supply") as refusal:
        fuzz_handler(tool)
    bound = []
    line = str(refusal.value).splitlines()[-1].strip()
    run_source(line, tool=tool, fuzz_handler=bound.append, **names)
    failure = failure_of(bound[0])
    assert repr(failure.__cause__) == "LookupError('ada')"
    with pytest.raises((LookupError, FuzzFailure), match="ada"):
        run_source(regression_test(failure), tool=bound[0])


def check_carries_no_function(tool):
    assert boundaries(tool)
    with pytest.raises(TypeError, match="carries no function"):
        fuzz_handler(tool)


class ToolBattery:
    given = (dict, str)
    """The types in which a function gets a model and an enum."""
    validates = False
    """Whether Pydantic sees the arguments first."""
    messages = ()
    """Errors that are meant for the model."""

    @staticmethod
    def tool(function):
        """The framework's own tool object."""
        raise NotImplementedError

    def test_the_function_gets_what_the_framework_would_give(self):
        seen = set()

        def book(to: Address, speed: Speed, boxes: int = 1) -> str:
            """Book a courier."""
            seen.add((type(to), type(speed), type(boxes)))
            return "booked"

        fuzz_handler(self.tool(book), max_examples=5)
        assert seen == {(*self.given, int)}

    def test_a_date(self):
        def book(day: date) -> str:
            """Book a courier."""
            raise LookupError(type(day))

        assert failure_of(self.tool(book)).__cause__.args == (date if self.validates else str,)

    @pytest.mark.parametrize("function", [send, send_later])
    def test_a_crash_is_found_and_its_test_reproduces_it(self, function):
        check_crash(self.tool(function))

    @pytest.mark.parametrize("function", [send, send_later])
    def test_in_an_async_test(self, function):
        with pytest.raises(FuzzFailure, match="raised LookupError: no courier"):
            asyncio.run(afuzz_handler(self.tool(function), max_examples=5))

    def test_validation_is_a_rejection(self):
        def deliver(to: Closed) -> str:
            """Deliver a parcel."""
            raise LookupError("entered")

        expected = "never called(?s:.*)we deliver nowhere" if self.validates else "entered"
        with pytest.raises(FuzzFailure, match=expected):
            fuzz_handler(self.tool(deliver), max_examples=5)

    def test_errors_for_the_model_are_no_failure(self):
        def refuse(item: str) -> str:
            """Refuse an item."""
            raise error

        for error in self.messages:  # noqa: B007
            fuzz_handler(self.tool(refuse), max_examples=5)
        error = ValueError("not for the model")
        assert failure_of(self.tool(refuse)).__cause__ is error

    def test_a_result_that_cannot_be_sent(self):
        def broken(item: str) -> str:
            """Return half of a character."""
            return "\ud800"

        assert "can't be sent" in str(failure_of(self.tool(broken)))

    def test_the_schema_is_read_everywhere(self):
        tool = self.tool(send)
        assert {arguments["speed"] for arguments in boundaries(tool)} == {"slow", "fast"}
        assert find(from_tool(tool), lambda arguments: True)["to"].keys() == {"city", "floor"}
        assert find(scripts([tool]), lambda script: "'send'" in repr(script))

    def test_handlers_takes_the_tool(self):
        client = OpenAI(base_url=DEAD_URL)
        schema = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
        tools = [{"type": "function", "name": "stock", "parameters": schema, "strict": False}]
        script = [Call("stock", {"item": "pen"}, fault="error")]
        with simulate(script, handlers={"stock": self.tool(stock)}, allow=["unanswered-call"]):
            client.responses.create(model="gpt-5", input="How many pens?", tools=tools)
            with pytest.raises(RuntimeError, match="simulated failure of stock"):
                stock("pen")
