"""Judge callsheet's generator beside hypothesis-jsonschema and schemathesis: validity, coverage and speed.

    pip install -e ".[bench]"
    python benchmarks/generators.py

It needs ../shared/schemas, takes about ten minutes, and exits with 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

SCHEMAS = Path(__file__).resolve().parents[2] / "shared" / "schemas"
REAL = ["github_mcp.jsonl", "mcpm.jsonl", "pydantic.jsonl"]
CALLSHEET = ["--boundaries=callsheet:boundaries", "callsheet:from_schema"]


def judge(label: str, *arguments: str) -> dict:
    command = [sys.executable, "-B", "judge.py", *arguments, "--seed", "1"]
    output = subprocess.run(command, cwd=SCHEMAS, check=True, stdout=subprocess.PIPE, text=True).stdout
    summary = json.loads(output.splitlines()[-1])
    print(f"{label:<32}{json.dumps(summary)}", flush=True)
    return summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, default=150, help="how many real schemas to time the generators on")
    sample = [*REAL, "--sample", str(parser.parse_args().sample)]
    if not SCHEMAS.is_dir():
        parser.error("../shared/schemas is absent")
    suite = ["testsuite.jsonl", "--budget", "5"]

    their_suite = judge("test suite, schemathesis", "schemathesis", *suite)
    slower = judge("sample, hypothesis-jsonschema", "hypothesis-jsonschema", *sample)
    faster = judge("sample, schemathesis", "--boundaries=schemathesis", "schemathesis", *sample)
    ours = judge("sample, callsheet", *CALLSHEET, *sample)
    real = judge("all real schemas, callsheet", *CALLSHEET, *REAL)
    our_suite = judge("test suite, callsheet", *CALLSHEET, *suite)

    speed = "examples_per_cpu_s"
    targets = [
        ("real schemas with only valid values", real["all_valid"], real["schemas"]),
        ("real schemas fully covered", real["fully_covered"], real["schemas"]),
        ("test suite schemas with only valid values", our_suite["all_valid"], their_suite["all_valid"]),
        ("times the speed of hypothesis-jsonschema", ours[speed] / slower[speed], 5),
        ("times the speed of schemathesis", ours[speed] / faster[speed], 1.5),
    ]
    for name, measured, target in targets:
        print(f"{measured:>8.4g}  {name} (target {target}){'' if measured >= target else '  MISSED'}")
    return any(measured < target for _, measured, target in targets)


if __name__ == "__main__":
    sys.exit(main())
