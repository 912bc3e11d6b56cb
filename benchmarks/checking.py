"""How the cost of checking grows: `python benchmarks/checking.py`.

Builds the ledger and runs every rule on a loop with eight strict tools, and a reasoning item, a call and a 300-byte
output in each turn. Exits with 1 if ten times the turns cost more than `MAX_GROWTH` times the CPU or the memory.
"""

import gc
import json
import sys
import time
import tracemalloc

from callsheet import History, check

SHORT, LONG = 50, 500
MAX_GROWTH = 15

TOOLS = [
    {
        "type": "function",
        "name": f"lookup_{number}",
        "description": "Find one record by its key. Not for searching.",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {"key": {"type": "string", "description": "As printed on the record, such as K-12."}},
            "required": ["key"],
            "additionalProperties": False,
        },
    }
    for number in range(8)
]


def loop(turns, name="a", chained=False):
    items, previous = [{"role": "user", "content": f"Follow the records from {name}."}], None
    for turn in range(turns):
        key = f"{name}{turn:024}"
        call = {"type": "function_call", "id": f"fc_{key}", "call_id": f"call_{key}", "name": f"lookup_{turn % 8}"}
        output = [
            {"type": "reasoning", "id": f"rs_{key}", "summary": [], "encrypted_content": key * 48},
            {**call, "arguments": json.dumps({"key": f"K-{turn}"}), "status": "completed"},
        ]
        if turn == turns - 1:
            output = [{"type": "message", "id": f"msg_{key}", "role": "assistant", "content": "Done."}]
        yield {
            "method": "POST",
            "url": "http://127.0.0.1/v1/responses",
            "request": {"model": "gpt-5.5", "tools": TOOLS, "input": items, "previous_response_id": previous},
            "status": 200,
            "response": {"id": f"resp_{key}", "status": "completed", "output": output},
        }
        answer = {"type": "function_call_output", "call_id": call["call_id"], "output": json.dumps({"text": key * 12})}
        items, previous = ([answer], f"resp_{key}") if chained else ([*items, *output, answer], None)


def interleaved(turns, conversations=64):
    loops = [loop(max(turns // 10, 2), f"c{number}-") for number in range(conversations)]
    return (exchange for together in zip(*loops, strict=True) for exchange in together)


SHAPES = {
    "full input": loop,
    "previous_response_id": lambda turns: loop(turns, chained=True),
    "64 conversations": interleaved,
}


def seconds(exchanges):
    gc.collect()
    start = time.process_time()
    findings = check(History(exchanges), advice=True)
    spent = time.process_time() - start
    assert not findings, findings
    return spent


def peak_bytes(exchanges):
    tracemalloc.start()
    check(History(exchanges))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    print(f"{'':22}{'turns':>14}{'us a turn':>14}{'CPU':>8}{'memory':>8}")
    worst = 0
    for shape, build in SHAPES.items():
        short, long = (History.from_exchanges(build(turns)).exchanges for turns in (SHORT, LONG))
        rounds = [(seconds(short), seconds(long)) for _ in range(25)]
        fast, slow = map(min, zip(*rounds, strict=True))
        cpu, memory = slow / fast, peak_bytes(long) / peak_bytes(short)
        each = f"{fast / len(short) * 1e6:.0f}, {slow / len(long) * 1e6:.0f}"
        print(f"{shape:22}{f'{len(short)}, {len(long)}':>14}{each:>14}{cpu:>7.1f}x{memory:>7.1f}x")
        worst = max(worst, cpu, memory)
    return worst > MAX_GROWTH


if __name__ == "__main__":
    sys.exit(main())
