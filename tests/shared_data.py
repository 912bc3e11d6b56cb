"""Real traffic and schemas, read from the `shared` folder beside the checkout."""

import json
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "corpus").is_dir(), reason="needs the real traffic and schemas in ../shared, which is absent"
)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@cache
def conversations():
    return [line for path in sorted((SHARED / "corpus" / "traffic").glob("*.jsonl")) for line in read_lines(path)]
