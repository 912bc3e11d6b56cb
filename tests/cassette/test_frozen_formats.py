"""A cassette written by any release opens, whole, in this one."""

import hashlib
import json
from pathlib import Path

from frozen import app_v1

from callsheet import load, use_cassette

FROZEN = Path(__file__).parent / "frozen"


def test_format_1_gives_the_app_just_what_the_live_server_did():
    with use_cassette(FROZEN / "v1.json") as run:
        seen = app_v1.run("http://127.0.0.1:9")
    while_recording = "eda06cd7b2e24b0f36b448108b6b531ee10a9ed0d7642b32e4ce6728d4243fcf"
    assert hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest() == while_recording
    assert run.recorded_at.date().isoformat() == "2026-12-25"


def test_format_1_loads():
    history = load(FROZEN / "v1.json")
    assert [exchange.status for exchange in history.exchanges] == [200, 200, 200, 200, 404, 404, None]
    assert [(call.name, call.output) for call in history.calls] == [("lookup", '{"status": "shipped"}')]
