"""Replay one tool loop with callsheet and its peers, side by side: CPU time, peak memory and file size."""

import argparse
import gc
import tempfile
import tracemalloc
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cassetter
import httpx2
import vcr
from workload import Floor, client_for, paired, plain_loop, replies, serving, tool_loop

import callsheet

BY_BODY = ("method", "scheme", "host", "port", "path", "query", "body")
ABSENT = "\N{EN DASH}"
KINDS = {False: "JSON", True: "streamed"}


def with_vcrpy(path, recording, **options):
    return vcr.use_cassette(path, record_mode="all" if recording else "none", **options)


# Each with its file's name, and the most turns that it is tried at. Past those, vcrpy by body takes minutes,
# and cassetter refuses its own file as too large.
RECORDERS = {
    "vcrpy": (with_vcrpy, "vcrpy.yaml", 200),
    "vcrpy, by body": (partial(with_vcrpy, match_on=BY_BODY), "vcrpy.yaml", 50),
    "cassetter": (
        lambda path, recording: cassetter.use_cassette(path, record_mode="all" if recording else "none"),
        "cassetter.yaml",
        50,
    ),
    "callsheet": (
        lambda path, recording: callsheet.use_cassette(path, "record" if recording else "replay"),
        "callsheet.json",
        float("inf"),
    ),
}


def peak_bytes(run):
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def recorded(turns, stream, names):
    """Records the loop with each recorder. Yields the floor, each one's replay, and the bytes of each one's file."""
    bodies = replies(turns, stream)
    floor, replays, sizes = Floor(bodies, stream), {}, {}
    expected = floor()
    with tempfile.TemporaryDirectory() as folder:
        with serving(bodies, stream) as url:
            client = client_for(url)

            def run(open_cassette, path, recording=False):
                with open_cassette(path, recording):
                    assert tool_loop(client, stream) == expected

            for name in names:
                open_cassette, file, most_turns = RECORDERS[name]
                if turns <= most_turns:
                    path = Path(folder, file)
                    if not path.exists():
                        run(open_cassette, str(path), recording=True)
                    replays[name], sizes[name] = partial(run, open_cassette, str(path)), path.stat().st_size
        yield floor, replays, sizes


def pairs_for(name, turns):
    if turns <= 5:
        return 60
    if turns > 50 or name == "vcrpy, by body":
        return 3  # Each takes seconds.
    return 60 if name == "callsheet" else 15


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def cpu_and_size(all_turns, names):
    """Prints both tables. Gives each recorder's ratio and bytes, by turns and by whether the replies are streamed."""
    results = {}
    print_head("Turns", "Replies", "Floor, ms", *names)
    for stream, kind in KINDS.items():
        for turns in all_turns:
            with recorded(turns, stream, names) as (floor, replays, sizes):
                timed = {name: paired(replay, floor, pairs_for(name, turns)) for name, replay in replays.items()}
            floor_ms = f"{timed['callsheet'].floor_seconds * 1e3:,.0f}"
            print_row(turns, kind, floor_ms, *(timed.get(name, ABSENT) for name in names))
            results[turns, stream] = {name: (timed[name].median, sizes[name]) for name in timed}
    print_head("Turns", "Replies", *(f"{name}, KB" for name in names))
    for (turns, stream), row in results.items():
        print_row(turns, KINDS[stream], *(f"{row[name][1] / 1e3:,.0f}" if name in row else ABSENT for name in names))
    return results


def memory(all_turns, names):
    names = [name for name in names if name != "vcrpy, by body"]
    print_head("Turns", "Replies", "Floor, MB", *names)
    for stream, kind in KINDS.items():
        for turns in all_turns:
            with recorded(turns, stream, names) as (floor, replays, _):
                peaks = {name: f"{peak_bytes(run) / 1e6:.2f}" for name, run in {"floor": floor, **replays}.items()}
            print_row(turns, kind, *(peaks.get(name, ABSENT) for name in ["floor", *names]))


def file_and_peaks(turns, stream):
    """The bytes of a loop's cassette, and the peak memory of recording and of replaying it."""
    with tempfile.TemporaryDirectory() as folder, serving(replies(turns, stream), stream) as url:
        path = Path(folder, "callsheet.json")

        def run(mode):
            with httpx2.Client(verify=False) as client, callsheet.use_cassette(path, mode):
                plain_loop(client, url, stream)

        peaks = [peak_bytes(partial(run, mode)) for mode in ("record", "replay")]
        return path.stat().st_size, *peaks


def growth():
    print_head("Replies", "Cost", "50 turns, MB", "500 turns, MB", "Growth")
    for stream, kind in KINDS.items():
        file_and_peaks(2, stream)  # The first block's imports are no part of its cost.
        costs = ("File", "Memory to record", "Memory to replay")
        for cost, short, long in zip(costs, file_and_peaks(50, stream), file_and_peaks(500, stream), strict=True):
            print_row(kind, cost, f"{short / 1e6:.2f}", f"{long / 1e6:.2f}", f"{long / short:.1f}")


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    colours = dict(zip(RECORDERS, ["#999999", "#555555", "#e69f00", "#0072b2"], strict=True))
    for stream, (cpu, size) in enumerate(figure.subplots(2, 2, sharex=True)):
        rows = {turns: row for (turns, streamed), row in results.items() if streamed == stream}
        for name, colour in colours.items():
            turns = [count for count, row in rows.items() if name in row]
            cpu.plot(turns, [rows[n][name][0] for n in turns], "o-", color=colour, label=name)
            if name != "vcrpy, by body":
                size.plot(turns, [rows[n][name][1] / 1e6 for n in turns], "o-", color=colour)
        kind = KINDS[stream]
        for axes, title in ((cpu, f"Replay CPU over the floor, {kind}"), (size, f"Cassette size in MB, {kind}")):
            axes.set(title=title, xscale="log", yscale="log", xlabel="turns" if stream else None)
            axes.set_xticks(list(rows), list(map(str, rows)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.grid(alpha=0.3)
        cpu.set_yticks([1, 2, 5, 10, 20])
        cpu.minorticks_off()
    figure.legend(*cpu.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cpu", "memory", "growth"], nargs="?", default="cpu")
    parser.add_argument("--turns", type=int, nargs="+", default=[5, 50, 200])
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", type=Path, default=Path(__file__).parent.parent / "docs" / "replay.png")
    args = parser.parse_args()
    names = ["callsheet"] if args.alone else ["callsheet", "vcrpy", "vcrpy, by body", "cassetter"]
    print(", ".join(f"{name} {version(name)}" for name in ("openai", "vcrpy", "cassetter")))
    if args.what == "memory":
        memory(args.turns, names)
    elif args.what == "growth":
        growth()
    else:
        results = cpu_and_size(args.turns, names)
        if not args.alone:
            draw(results, args.chart)


if __name__ == "__main__":
    main()
