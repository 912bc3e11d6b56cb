"""What watching handlers adds to a simulated run, and what a conversation's search costs beside a loop's."""

import json
import statistics
from functools import partial

from hypothesis import settings
from workload import client_for, cpu_seconds, paired

from callsheet import Call, fuzz_conversation, fuzz_loop, simulate

REPEATS = 5
MOST_ROUNDS = 60
SEAT = {"type": "object", "properties": {"seat": {"type": "string"}}, "required": ["seat"]}
CLIENT = client_for()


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
            self.items += map(self._answer, calls)
        return "Sorry."

    def _create(self, choice):
        request = {"model": "gpt-5.5", "input": self.items, "tools": TOOLS, "tool_choice": choice}
        if self.stream:
            return list(CLIENT.responses.create(**request, stream=True))[-1].response
        return CLIENT.responses.create(**request)

    def _answer(self, call):
        try:
            result = HANDLERS[call.name](**json.loads(call.arguments))
        except Exception as error:
            result = {"error": str(error)}
        return {"type": "function_call_output", "call_id": call.call_id, "output": self.spell(result)}


def in_words(result):
    """The rules have more to do where an output is not just its handler's result."""
    return f"Seat {result['seat']} is yours. Collect it at {result['collect_at']}."


def cost_of_watching(rounds, calls, stream, spell):
    script = [[Call("book", {"seat": f"R{row}-{seat}"}) for seat in range(calls)] for row in range(rounds)]

    def simulated(handlers):
        with simulate(script, handlers=handlers):
            Chat(stream=stream, most_rounds=MOST_ROUNDS, spell=spell).say("A seat, please.")

    return paired(partial(simulated, HANDLERS), partial(simulated, None), max(2400 // rounds, 40))


def cost_of_a_conversation(stream):
    chat = partial(Chat, stream=stream, most_rounds=8)
    ratios = []
    for _ in range(REPEATS):
        loop = cpu_seconds(lambda: fuzz_loop(lambda: chat().say("A seat, please.")))
        ratios.append(cpu_seconds(lambda: fuzz_conversation(lambda: chat().say)) / loop)
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main():
    print(
        "| Rounds | Calls in each | Replies | Results sent as they are | Results put into words |\n"
        + "| --- " * 5
        + "|"
    )
    for stream in (False, True):
        for rounds, calls in ((1, 1), (4, 1), (4, 3), (50, 1)):
            kind = "streamed" if stream else "JSON"
            plain, reworded = (cost_of_watching(rounds, calls, stream, spell) for spell in (json.dumps, in_words))
            print(f"| {rounds} | {calls} | {kind} | {plain} | {reworded} |")

    settings.register_profile("benchmark", settings.get_profile("default"), database=None)
    settings.load_profile("benchmark")
    print("\n| Replies | `fuzz_conversation`, over `fuzz_loop` |\n| --- | --- |")
    for stream in (False, True):
        print(f"| {'streamed' if stream else 'JSON'} | {cost_of_a_conversation(stream)} |")


if __name__ == "__main__":
    main()
