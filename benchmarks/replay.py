"""Replay one tool loop with callsheet and its peers, side by side: CPU time, peak memory and file size."""

import argparse
import gc
import tempfile
import tracemalloc
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cassetter
import vcr
from workload import Floor, client_for, cpu_seconds, replies, serving, tool_loop

import callsheet

BY_BODY = ("method", "scheme", "host", "port", "path", "query", "body")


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


def measure(turns, stream, names, *, timed=True):
    """For the floor and each recorder: CPU seconds, peak bytes and the file's bytes."""
    bodies = replies(turns, stream)
    runs, sizes = {"floor": Floor(bodies, stream)}, {"floor": 0}
    expected = runs["floor"]()
    with tempfile.TemporaryDirectory() as folder:
        with serving(bodies, stream) as url:
            client = client_for(url)

            def run(open_cassette, path, recording=False):
                with open_cassette(path, recording):
                    assert tool_loop(client, stream) == expected

            for name in names:
                open_cassette, file, most_turns = RECORDERS[name]
                if turns <= most_turns:
                    if not (path := Path(folder, file)).exists():
                        run(open_cassette, str(path), recording=True)
                    runs[name], sizes[name] = partial(run, open_cassette, str(path)), path.stat().st_size
        repeats = max(1500 // turns // 5, 7) if timed else 0
        slow = "vcrpy, by body" if turns > 5 else None
        seconds = cpu_seconds(runs, {name: min(repeats, 1) if name == slow else repeats for name in runs})
        return {name: (seconds[name], peak_bytes(each), sizes[name]) for name, each in runs.items()}


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    colours = dict(zip(RECORDERS, ["#999999", "#555555", "#e69f00", "#0072b2"], strict=True))
    for stream, (cpu, size) in enumerate(figure.subplots(2, 2, sharex=True)):
        rows = {turns: row for (turns, streamed), row in results.items() if streamed == stream}
        for name, colour in colours.items():
            turns = [count for count, row in rows.items() if name in row]
            cpu.plot(turns, [rows[n][name][0] / rows[n]["floor"][0] for n in turns], "o-", color=colour, label=name)
            if name != "vcrpy, by body":
                size.plot(turns, [rows[n][name][2] / 1e6 for n in turns], "o-", color=colour)
        kind = "streamed" if stream else "JSON"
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
    parser.add_argument("--turns", type=int, nargs="+", default=[5, 50, 200])
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--no-growth", action="store_true", help="leave out the comparison of 50 and 500 turns")
    parser.add_argument("--chart", type=Path, default=Path(__file__).parent.parent / "docs" / "replay.png")
    args = parser.parse_args()
    print(", ".join(f"{name} {version(name)}" for name in ("openai", "vcrpy", "cassetter")))
    print(
        "\n| Turns | Replies | Recorder | CPU, ms | Over the floor | Peak memory, MB | File, KB |\n"
        + "| --- " * 7
        + "|"
    )
    results = {}
    for stream in (False, True):
        for turns in args.turns:
            row = results[turns, stream] = measure(turns, stream, ["callsheet"] if args.alone else RECORDERS)
            for name, (seconds, peak, size) in row.items():
                cells = [turns, "streamed" if stream else "JSON", name, f"{seconds * 1e3:,.1f}"]
                cells += [f"{seconds / row['floor'][0]:.2f}", f"{peak / 1e6:.2f}", f"{size / 1e3:,.0f}" if size else ""]
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if not args.alone:
        draw(results, args.chart)
    for stream in () if args.no_growth else (False, True):
        small, large = (measure(turns, stream, ["callsheet"], timed=False) for turns in (50, 500))
        own = [row["callsheet"][1] - row["floor"][1] for row in (small, large)]
        print(
            f"\nFrom 50 to 500 turns, {'streamed' if stream else 'JSON'}: the file grows "
            f"{large['callsheet'][2] / small['callsheet'][2]:.1f} times, and peak memory above the floor "
            f"{own[1] / own[0]:.1f} times ({own[0] / 1e6:.2f} to {own[1] / 1e6:.2f} MB)."
        )


if __name__ == "__main__":
    main()
