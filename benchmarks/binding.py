"""What binding adds to replay and to a cassette, and what noting new values adds to their makers."""

import json
import tempfile
import uuid
from datetime import datetime
from functools import partial
from pathlib import Path

from workload import TOOLS, Floor, client_for, paired, replies, serving

import callsheet
from callsheet._origins.makers import watch

TURNS = 50
PAIRS = 60
RULES = "Search before you answer, and name your sources. " * 40


def new_values(new_ids):
    """The instructions, and an id for each output. With no new ids, nothing varies at all."""
    ids = [str(uuid.uuid4()) if number < new_ids else f"order {number}".ljust(36) for number in range(TURNS)]
    return f"It is {datetime.now().isoformat() if new_ids else 'late'}. {RULES}", ids


def tool_loop(client, stream, instructions, ids):
    items = [{"role": "user", "content": "Find everything about the late delivery."}]
    for output_id in ids:
        request = {"model": "gpt-5.5", "instructions": instructions, "input": items, "tools": TOOLS, "store": False}
        response = client.responses.create(**request, stream=stream)
        if stream:
            *_, last = response
            response = last.response
        items += [item.to_dict() for item in response.output]
        if (call := response.output[-1]).type == "function_call":
            output = json.dumps({"id": output_id, "matches": "x" * 240})
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


class BindingFloor(Floor):
    def __call__(self):
        self._pending = iter(self._replies)
        tool_loop(self._client, self._stream, *new_values(TURNS))


def compare(stream, new_ids):
    """Gives replay's CPU over the floor's, and the share by which binding makes the cassette grow."""
    instructions, recorded_ids = new_values(new_ids)

    def with_echoes(number, body):
        if 0 < number < TURNS - 1:
            body["output"][-1]["arguments"] = json.dumps({"query": recorded_ids[number - 1], "limit": 5})
        return body | {"instructions": instructions}

    bodies = replies(TURNS, stream, with_echoes)
    with tempfile.TemporaryDirectory() as folder, serving(bodies, stream) as url:
        path, client = Path(folder, "cassette.json"), client_for(url)

        def replay():
            with callsheet.use_cassette(path):
                tool_loop(client, stream, *new_values(new_ids))

        with callsheet.use_cassette(path, "record"):
            tool_loop(client, stream, instructions, recorded_ids)
        lines = path.read_bytes().splitlines(keepends=True)
        added = sum(len(line) for line in lines if line.lstrip().startswith((b'"sent":', b'"made":')))
        return paired(replay, BindingFloor(bodies, stream), PAIRS), added / (sum(map(len, lines)) - added)


def cost_of_noting(make):
    def many(set_up):
        set_up()
        for _ in range(2000):
            make()

    return paired(partial(many, watch.start), partial(many, watch.stop_unless_needed), PAIRS)


def main():
    print("| Maker | Noted, over not |\n| --- | --- |")
    print(f"| `uuid4()` | {cost_of_noting(uuid.uuid4)} |")
    print(f"| `NamedTemporaryFile()` | {cost_of_noting(lambda: tempfile.NamedTemporaryFile().close())} |")

    print("\n| Replies | What varies | CPU, over the floor's | Growth of the cassette |\n" + "| --- " * 4 + "|")
    for stream in (False, True):
        for new_ids, what in ((0, "Nothing"), (1, "The time, and one id"), (TURNS, "The time, and every id")):
            ratio, growth = compare(stream, new_ids)
            print(f"| {'streamed' if stream else 'JSON'} | {what} | {ratio} | {growth:.1%} |")


if __name__ == "__main__":
    main()
