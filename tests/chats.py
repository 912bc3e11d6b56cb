"""Chats for a box office, as people write them. Each of the three here is sound, and a test overrides one step."""

import asyncio
import json
import textwrap

import openai
import pytest
from loopback import DEAD_URL
from openai import AsyncOpenAI, OpenAI

from callsheet import FuzzFailure, fuzz_conversation

client = OpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)
async_client = AsyncOpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)

MOST_ROUNDS = 4
SEAT = {"type": "string", "description": "As on the plan of the hall."}


def tool(name, /, **properties):
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "function", "name": name, "description": f"To {name} a seat.", "parameters": schema, "strict": True}


TOOLS = [tool("book", seat=SEAT), tool("quote", seat=SEAT)]


def book(seat):
    return {"booked": seat, "by": "post"}


def quote(seat):
    return {"seat": seat, "pounds": 10 + len(seat)}


async def book_online(seat):
    await asyncio.sleep(0)
    return {"booked": seat, "by": "post"}


async def quote_online(seat):
    await asyncio.sleep(0)
    return {"seat": seat, "pounds": 10 + len(seat)}


def calls_in(items):
    return [item for item in items if not isinstance(item, dict) and item.type == "function_call"]


def output_for(call, result):
    return {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)}


class _Chat:
    tools = TOOLS

    def __init__(self):
        self.items = []

    def open_calls(self):
        answered = {item.get("call_id") for item in self.items if isinstance(item, dict)}
        return [call for call in calls_in(self.items) if call.call_id not in answered]

    def tidy_up(self):
        self.items += [output_for(call, {"error": "stopped"}) for call in self.open_calls()]

    def hear(self, text):
        self.items.append({"role": "user", "content": text})

    def request(self, number):
        choice = "none" if number == MOST_ROUNDS else "auto"
        return {"model": "gpt-5.5", "tools": self.tools, "tool_choice": choice, "input": self.items}

    def keep(self, response):
        """Gives the calls to answer."""
        if response is None or response.status != "completed":
            return []
        self.items += response.output
        return calls_in(response.output)

    def dispatch(self, call):
        return self.handlers[call.name](**json.loads(call.arguments))


class Chat(_Chat):
    """It sends its whole history each time."""

    def __init__(self):
        super().__init__()
        self.handlers = {"book": book, "quote": quote}

    def say(self, text):
        self.tidy_up()
        self.hear(text)
        return self.loop()

    def loop(self):
        for number in range(MOST_ROUNDS + 1):
            response = self.create(self.request(number))
            if not (calls := self.keep(response)):
                return response and response.output_text
            self.answer(calls)
        return None

    def create(self, request):
        return client.responses.create(**request)

    def answer(self, calls):
        for call in calls:
            self.items.append(output_for(call, self.result_of(call)))

    def result_of(self, call):
        try:
            return self.dispatch(call)
        except Exception as error:
            return {"error": str(error)}


class ChainedChat(Chat):
    """It sends only what the server doesn't have."""

    latest = None
    known = 0

    def create(self, request):
        try:
            link = {"input": self.items[self.known :], "previous_response_id": self.latest}
            response = super().create(request | link)
        except openai.BadRequestError as error:
            if not self.recovers_from(error):
                raise
            response = super().create(request)
        if response.status == "completed":
            self.latest, self.known = response.id, len(self.items) + len(response.output)
        return response

    def recovers_from(self, error):
        return error.code == "previous_response_not_found"


class AsyncChat(_Chat):
    """It runs the calls of a turn side by side."""

    def __init__(self):
        super().__init__()
        self.handlers = {"book": book_online, "quote": quote_online}

    async def say(self, text):
        await self.catch_up()
        self.hear(text)
        for number in range(MOST_ROUNDS + 1):
            response = await self.create(self.request(number))
            if not (calls := self.keep(response)):
                return response and response.output_text
            await self.answer(calls)
        return None

    async def catch_up(self):
        self.tidy_up()

    async def create(self, request):
        return await async_client.responses.create(**request)

    async def answer(self, calls):
        self.items += map(output_for, calls, await asyncio.gather(*map(self.result_of, calls)))

    async def result_of(self, call):
        try:
            return await self.dispatch(call)
        except Exception as error:
            return {"error": str(error)}


def failure_of(chat, **options):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_conversation(lambda: chat().say, **{"max_examples": 0} | options)
    return caught.value


def pasted_test(failure, **names):
    """The test at the end of a report, in a module that has these names."""
    source = str(failure).partition("As a test:\n")[2].partition("\n\nThe same search")[0]
    exec(textwrap.dedent(source), names)
    return names["test_regression"]
