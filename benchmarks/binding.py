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
PAIRS = 40
RULES = "Search before you answer, and name your sources. " * 40


def instructions_for_now():
    return f"It is {datetime.now().isoformat()}. {RULES}"


def tool_loop(client, stream, instructions, ids):
    """Each output has a new id, which `ids` gives."""
    items = [{"role": "user", "content": "Find everything about the late delivery."}]
    while True:
        request = {"model": "gpt-5.5", "instructions": instructions, "input": items, "tools": TOOLS, "store": False}
        response = client.responses.create(**request, stream=stream)
        if stream:
            *_, last = response
            response = last.response
        items += [item.to_dict() for item in response.output]
        if (call := response.output[-1]).type != "function_call":
            return len(items)
        output = json.dumps({"id": str(next(ids)), "matches": "x" * 240})
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


class BindingFloor(Floor):
    def __call__(self):
        self._pending = iter(self._replies)
        return tool_loop(self._client, self._stream, instructions_for_now(), iter(uuid.uuid4, None))


def compare(stream, is_echoed):
    """Gives replay's CPU over the floor's, and the share of the cassette that binding takes."""
    instructions, recorded_ids = instructions_for_now(), [uuid.uuid4() for _ in range(TURNS)]

    def with_echoes(number, body):
        if is_echoed and 0 < number < TURNS - 1:
            body["output"][-1]["arguments"] = json.dumps({"query": str(recorded_ids[number - 1]), "limit": 5})
        return body | {"instructions": instructions}

    bodies = replies(TURNS, stream, with_echoes)
    with tempfile.TemporaryDirectory() as folder, serving(bodies, stream) as url:
        path, client = Path(folder, "cassette.json"), client_for(url)

        def replay():
            with callsheet.use_cassette(path):
                tool_loop(client, stream, instructions_for_now(), iter(uuid.uuid4, None))

        with callsheet.use_cassette(path, "record"):
            tool_loop(client, stream, instructions, iter(recorded_ids))
        lines = path.read_bytes().splitlines(keepends=True)
        added = sum(len(line) for line in lines if line.lstrip().startswith((b'"sent":', b'"made":')))
        growth = added / (sum(map(len, lines)) - added)
        return paired(replay, BindingFloor(bodies, stream), PAIRS), growth


def cost_of_noting(make):
    def many(is_noted):
        watch.start() if is_noted else watch.stop_unless_needed()
        for _ in range(2000):
            make()

    return paired(partial(many, True), partial(many, False), PAIRS)


def main():
    print("| Maker | Noted, over not |\n| --- | --- |")
    print(f"| `uuid4()` | {cost_of_noting(uuid.uuid4)} |")
    print(f"| `NamedTemporaryFile()` | {cost_of_noting(lambda: tempfile.NamedTemporaryFile().close())} |")

    print(
        "\n| Replies | The model repeats each id | CPU, over the floor's | Growth of the cassette |\n"
        + "| --- " * 4
        + "|"
    )
    for stream in (False, True):
        for is_echoed in (False, True):
            ratio, growth = compare(stream, is_echoed)
            print(f"| {'streamed' if stream else 'JSON'} | {'yes' if is_echoed else 'no'} | {ratio} | {growth:.1%} |")


if __name__ == "__main__":
    main()
