"""The CPU time of a simulated loop, beside the SDK's over a bare mock transport that sends the same bytes."""

from contextlib import nullcontext
from functools import partial

import httpx2
import vcr
from workload import TOOLS, Floor, client_for, paired, tool_loop

from callsheet import Call, Reasoning, simulate

# Turns, tools, whether the replies are streamed, and whether the block is inside another, as a fuzzer's trials are.
SHAPES = [
    *((turns, 8, stream, False) for stream in (False, True) for turns in (2, 5, 50)),
    (2, 8, False, True),
    (2, 128, False, True),
]
BLOCKS = 50


def many_tools(count):
    more = [TOOLS[n % len(TOOLS)] | {"name": f"search_{n}"} for n in range(len(TOOLS), count)]
    return TOOLS + more


def compare(turns, tools, stream):
    calls = (Call(TOOLS[n % len(TOOLS)]["name"], {"query": f"late delivery {n}", "limit": 5}) for n in range(turns - 1))
    script = [[Reasoning(), call] for call in calls]

    def simulated(client):
        with simulate(script):
            tool_loop(client, stream, tools)

    bodies = []
    copying = httpx2.Client(event_hooks={"response": [lambda response: bodies.append(response.read())]})
    simulated(client_for(http_client=copying))
    return paired(partial(simulated, client_for()), Floor(bodies, stream, tools), max(1200 // turns, 40))


def empty_blocks(open_block):
    """Many in a row, so that each kind pays for collecting its own garbage."""
    for _ in range(BLOCKS):
        with open_block():
            pass


def vcrpy_block():
    """With only the patchers that callsheet has vcrpy apply."""
    skipped = ("aiohttp", "boto3", "httpx", "httpx2", "requests", "tornado")
    return vcr.use_cassette("absent.yaml", skip_patchers=skipped)


def main():
    print("| Turns | Tools | Replies | Block | Floor, ms a turn | Ratio |\n" + "| --- " * 6 + "|")
    for turns, tools, stream, is_inner in SHAPES:
        with simulate() if is_inner else nullcontext():
            ratio = compare(turns, many_tools(tools), stream)
        kind, block = "streamed" if stream else "JSON", "inner" if is_inner else "outermost"
        print(f"| {turns} | {tools} | {kind} | {block} | {ratio.floor_seconds * 1e3 / turns:.1f} | {ratio} |")
    empty = paired(partial(empty_blocks, simulate), partial(empty_blocks, vcrpy_block), 40)
    print(f"\nAn empty block costs {empty} times vcrpy's, which takes {empty.floor_seconds * 1e3 / BLOCKS:.2f} ms.")


if __name__ == "__main__":
    main()
