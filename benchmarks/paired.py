"""Replay's CPU over the floor's at 50 turns, as the median of pairs of runs. A machine whose speed drifts hits both."""

import statistics
import tempfile
import time
from pathlib import Path

from replay import RECORDERS
from workload import Floor, client_for, replies, serving, tool_loop

TURNS = 50
PAIRS = 40


def cpu_seconds(run):
    started = time.process_time()
    run()
    return time.process_time() - started


def ratios(stream, folder):
    bodies = replies(TURNS, stream)
    floor = Floor(bodies, stream)
    open_cassette, file, _ = RECORDERS["callsheet"]
    with serving(bodies, stream) as url:
        client = client_for(url)

        def run(recording=False):
            with open_cassette(str(Path(folder, file)), recording):
                tool_loop(client, stream)

        run(recording=True)
    return [cpu_seconds(run) / cpu_seconds(floor) for _ in range(PAIRS)]


def main():
    print("| Replies | Median | Quartiles |\n| --- | --- | --- |")
    for stream in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            low, median, high = statistics.quantiles(ratios(stream, folder))
        print(f"| {'streamed' if stream else 'JSON'} | {median:.2f} | {low:.2f}, {high:.2f} |", flush=True)


if __name__ == "__main__":
    main()
