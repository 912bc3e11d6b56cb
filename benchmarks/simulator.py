"""The CPU time of a simulated turn, beside the SDK's over a bare mock transport that sends the same bytes."""

from workload import TOOLS, Floor, client_for, cpu_seconds, tool_loop

from callsheet import Call, Reasoning, simulate
from callsheet._history import raw_history
from callsheet._wire.bodies import reply_content


def compare(turns, stream):
    calls = (Call(TOOLS[n % len(TOOLS)]["name"], {"query": f"late delivery {n}", "limit": 5}) for n in range(turns - 1))
    script, client = [[Reasoning(), call] for call in calls], client_for()

    def simulated():
        with simulate(script) as run:
            tool_loop(client, stream)
        return run

    floor = Floor([reply_content(exchange.reply) for exchange in raw_history(simulated().history).exchanges], stream)
    runs = {"floor": floor, "simulated": simulated}
    return cpu_seconds(runs, dict.fromkeys(runs, max(500 // turns, 10)))


if __name__ == "__main__":
    print("| Turns | Replies | Floor, ms a turn | Simulated, ms a turn | Ratio |\n" + "| --- " * 5 + "|")
    for stream in (False, True):
        for turns in (2, 5, 50):
            floor, simulated = (seconds * 1e3 / turns for seconds in compare(turns, stream).values())
            kind = "streamed" if stream else "JSON"
            print(f"| {turns} | {kind} | {floor:.2f} | {simulated:.2f} | {simulated / floor:.2f} |")
