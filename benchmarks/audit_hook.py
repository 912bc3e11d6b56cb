"""What the guard's audit hook costs `copy.deepcopy` once a fuzzer has ended, beside the cheapest hook there can be."""

import copy
import operator
import statistics
import subprocess
import sys
import time

from callsheet import fuzz_handler

DATA = [{"a": [number, str(number), {"b": number}]} for number in range(300)]
PAIRS = 300
TOOL = {"type": "function", "name": "nothing", "parameters": {"type": "object", "properties": {}}}
HOOKS = {
    "callsheet, after a fuzzer": lambda: fuzz_handler(TOOL, lambda **arguments: "", max_examples=0),
    "a hook in C that does nothing": lambda: sys.addaudithook(operator.is_),
    "a hook in Python that does nothing": lambda: sys.addaudithook(lambda event, args: None),
}


def unaudited_copy(value):
    if isinstance(value, list):
        return [unaudited_copy(member) for member in value]
    if isinstance(value, dict):
        return {key: unaudited_copy(member) for key, member in value.items()}
    return value


def cpu_seconds(function):
    started = time.thread_time()
    function(DATA)
    return time.thread_time() - started


def cost():
    """In pairs with work that no hook slows, since a machine's speed drifts."""
    return statistics.median(cpu_seconds(copy.deepcopy) / cpu_seconds(unaudited_copy) for _ in range(PAIRS))


def main():
    if len(sys.argv) > 1:
        before = cost()
        HOOKS[sys.argv[1]]()
        print(f"| {sys.argv[1]} | {cost() / before:.2f} |")
        return
    print("| Hook | `deepcopy`, over its time with no hook |\n| --- | --- |", flush=True)
    for name in HOOKS:  # A hook can't be removed, so each gets a process.
        subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main()
