"""What watching handlers adds to a simulated run, and what a conversation's search costs beside a loop's."""

import asyncio
import gc
import json
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hypothesis import settings
from openai import AsyncOpenAI
from workload import client_for, cpu_seconds, paired

from callsheet import Call, fuzz_conversation, fuzz_loop, simulate

REPEATS = 5
MOST_ROUNDS = 60
SEAT = {"type": "object", "properties": {"seat": {"type": "string"}}, "required": ["seat"]}
CLIENT = client_for()
ASYNC_CLIENT = AsyncOpenAI(base_url=CLIENT.base_url, api_key="unused")


def book(seat):
    return {"seat": seat, "booked": True, "collect_at": "the door"}


def quote(seat):
    return {"seat": seat, "pounds": 10 + len(seat), "view": "clear"}


HANDLERS = {"book": book, "quote": quote}
TOOLS = [
    {"type": "function", "name": name, "strict": True, "parameters": SEAT | {"additionalProperties": False}}
    for name in HANDLERS
]


class Chat:
    """It is sound under every fault, so that each search runs to its end."""

    def __init__(self, *, stream, most_rounds, spell=json.dumps):
        self.items = []
        self.stream = stream
        self.most_rounds = most_rounds
        self.spell = spell

    def say(self, text):
        before = len(self.items)
        self.items.append({"role": "user", "content": text})
        try:
            return self._loop()
        except BaseException:
            del self.items[before:]
            raise

    def _loop(self):
        for choice in ["auto"] * self.most_rounds + ["none"]:
            response = self._create(choice)
            if response.status != "completed":
                break
            self.items += response.output
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response.output_text
            self.items += self._answers(calls)
        return "Sorry."

    def _create(self, choice):
        request = {"model": "gpt-5.5", "input": self.items, "tools": TOOLS, "tool_choice": choice}
        if self.stream:
            return list(CLIENT.responses.create(**request, stream=True))[-1].response
        return CLIENT.responses.create(**request)

    def _answers(self, calls):
        return map(self._answer, calls)

    def _answer(self, call):
        try:
            result = self._run(HANDLERS[call.name], json.loads(call.arguments))
        except Exception as error:
            result = {"error": str(error)}
        return {"type": "function_call_output", "call_id": call.call_id, "output": self.spell(result)}

    def _run(self, handler, arguments):
        return handler(**arguments)


def in_words(result):
    return f"Seat {result['seat']} is yours. Collect it at {result['collect_at']}."


def without_the_result(result):
    return "Booked, and all is well."


SPELLINGS = {"Results as they are": json.dumps, "Put into words": in_words, "Left out": without_the_result}


class Respelling(Chat):
    """No run has its call's values, so the rules must search for what each was for."""

    def _run(self, handler, arguments):
        return handler(arguments["seat"].replace("-", " "))


class LastFirst(Chat):
    def _answers(self, calls):
        return reversed([self._answer(call) for call in reversed(calls)])


class OnAPool(Chat):
    def _answers(self, calls):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self._answer, calls))


class InTasks(Chat):
    """It has only what a healthy script needs."""

    def _loop(self):
        return asyncio.run(self._loop_async())

    async def _loop_async(self):
        while True:
            request = {"model": "gpt-5.5", "input": self.items, "tools": TOOLS, "tool_choice": "auto"}
            response = await ASYNC_CLIENT.responses.create(**request, stream=self.stream)
            if self.stream:
                response = [event async for event in response][-1].response
            self.items += response.output
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response.output_text
            self.items += await asyncio.gather(*map(self._answer_async, calls))

    async def _answer_async(self, call):
        return self._answer(call)


CHATS = {
    "in turn": Chat,
    "last first": LastFirst,
    "on a pool": OnAPool,
    "in tasks": InTasks,
    "with other values": Respelling,
}
SHAPES = [
    (1, 1, "in turn"),
    (1, 3, "on a pool"),
    (4, 1, "in turn"),
    *((4, 3, way) for way in CHATS),
    (50, 1, "in turn"),
    (1, 12, "in turn"),
]
"""Rounds, calls in each, and how their handlers are run."""


def cpu_seconds_amid_other_work(rng, run):
    """Starts the run at any point of the garbage collector's cycle, as a test in a suite starts.

    Runs that are back to back all start at one point. If the floor then stays just under the collector's threshold, a
    few more objects cost a whole collection every time. If both are over it, they cost none.
    """
    threshold, *_ = gc.get_threshold()
    other_work = [set() for _ in range(rng.randrange(threshold))]
    seconds = cpu_seconds(run)
    other_work.clear()
    return seconds


def cost_of_watching(rounds, calls, chat, *, stream, spell):
    script = [[Call("book", {"seat": f"R{row}-{seat}"}) for seat in range(calls)] for row in range(rounds)]

    def simulated(handlers):
        with simulate(script, handlers=handlers):
            chat(stream=stream, most_rounds=MOST_ROUNDS, spell=spell).say("A seat, please.")

    timed = partial(cpu_seconds_amid_other_work, random.Random(0))
    return paired(partial(simulated, HANDLERS), partial(simulated, None), max(2400 // rounds, 40), timed)


def cost_of_a_conversation(stream):
    chat = partial(Chat, stream=stream, most_rounds=8)
    ratios = []
    for _ in range(REPEATS):
        loop = cpu_seconds(lambda: fuzz_loop(lambda: chat().say("A seat, please.")))
        ratios.append(cpu_seconds(lambda: fuzz_conversation(lambda: chat().say)) / loop)
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main():
    columns = ["Rounds", "Calls in each", "Handlers run", "Replies", *SPELLINGS]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for stream in (False, True):
        for rounds, calls, way in SHAPES:
            cost = partial(cost_of_watching, rounds, calls, CHATS[way], stream=stream)
            ratios = " | ".join(str(cost(spell=spell)) for spell in SPELLINGS.values())
            print(f"| {rounds} | {calls} | {way} | {'streamed' if stream else 'JSON'} | {ratios} |")

    settings.register_profile("benchmark", settings.get_profile("default"), database=None)
    settings.load_profile("benchmark")
    print("\n| Replies | `fuzz_conversation`, over `fuzz_loop` |\n| --- | --- |")
    for stream in (False, True):
        print(f"| {'streamed' if stream else 'JSON'} | {cost_of_a_conversation(stream)} |")


if __name__ == "__main__":
    main()
