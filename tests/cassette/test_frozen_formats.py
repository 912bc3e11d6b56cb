"""A cassette written by any release opens, whole, in this one."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import time_machine
from frozen import app_v1, app_v2, app_v3, app_v4

from callsheet import load, use_cassette

FROZEN = Path(__file__).parent / "frozen"


@pytest.mark.slow
def test_format_1_gives_the_app_just_what_the_live_server_did():
    with use_cassette(FROZEN / "v1.json") as run:
        seen = app_v1.run("http://127.0.0.1:9")
    seen = json.loads(json.dumps(seen), parse_int=float)  # SDK versions differ on which numbers are floats.
    while_recording = "e6e32c8dd0a8772cdb181b7b9ee0bf6ce5b203cc9fca20b9430fbd4b712ee12d"
    assert hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest() == while_recording
    assert run.recorded_at.date().isoformat() == "2026-12-25"


def test_format_1_loads():
    history = load(FROZEN / "v1.json")
    assert [exchange.status for exchange in history.exchanges] == [200, 200, 200, 200, 404, 404, None]
    assert [(call.name, call.output) for call in history.calls] == [("lookup", '{"status": "shipped"}')]


def test_format_2_gives_the_app_just_what_the_live_server_did():
    with use_cassette(FROZEN / "v2.json") as run:
        seen = app_v2.run("http://127.0.0.1:9")
    refused = "URLError(ConnectionRefusedError(111, 'Connection refused'))"
    assert seen == ["/health", "/v1/responses", "gave up", "The capital of Korea is Seoul.", refused]
    assert run.recorded_at.date().isoformat() == "2026-12-26"


def test_format_2_loads():
    assert [exchange.status for exchange in load(FROZEN / "v2.json").exchanges] == [200, 200, None, 200, None]


def test_format_3_gives_the_app_its_own_values_in_what_the_live_server_said():
    with time_machine.travel(datetime(2031, 2, 3, 4, 5, tzinfo=ZoneInfo("Asia/Seoul"))):
        with use_cassette(FROZEN / "v3.json") as run:
            made, answers = app_v3.run("http://127.0.0.1:9")
    assert answers == [", ".join(made), "The Nile River."]
    assert [(finding.rule, finding.turn) for finding in run.findings] == [("stale-recording", 2)]


def test_format_3_loads():
    assert [exchange.status for exchange in load(FROZEN / "v3.json").exchanges] == [200, 200]


def test_format_4_gives_the_app_just_what_the_live_server_did():
    with use_cassette(FROZEN / "v4.json"):
        text, close_code = app_v4.run("ws://127.0.0.1:9")
    assert text == '{"order_id": "ORD-1042"}The lookup function returned "shipped" for order ID ORD-1042.'
    assert close_code == 1000


def test_format_4_loads():
    history = load(FROZEN / "v4.json")
    assert [(each.method, each.connection, each.status) for each in history.exchanges] == [("WS", 1, 200)] * 2
    assert [(call.name, call.output) for call in history.calls] == [("lookup_order", '"shipped"')]
