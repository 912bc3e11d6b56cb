"""What `record` and `rerecord` send, and what they leave on disk."""

import errno
import os
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from loopback import KEY, TOOL, loop, model, outputs_for, serving
from openai import OpenAI
from shared_data import ROOT

from callsheet import CassetteError, CassetteMismatch, load, use_cassette

LONG_AGO = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)


@pytest.fixture
def recorded(cassette, server, client):
    """The bytes of a cassette of `loop(client)`, made long ago."""
    with use_cassette(cassette, "record"):
        loop(client)
    cassette.write_text(re.sub(r'(?<="recorded_at": ")[^"]+', "2020-01-02T03:04:05Z", cassette.read_text()))
    server.received.clear()
    return cassette.read_bytes()


def test_record_leaves_a_matching_cassette_alone(cassette, server, client, recorded):
    before = cassette.stat().st_ino
    with use_cassette(cassette, "record", ignore=["output:lookup"]) as run:
        loop(client, handler=lambda order: "varies")
    assert (server.received, cassette.stat().st_ino, run.recorded_at) == ([], before, LONG_AGO)


def test_record_goes_live_from_the_first_change(cassette, server, client, recorded):
    with use_cassette(cassette, "record"):
        loop(client, handler=lambda order: "lost")
    assert len(server.received) == 1
    with use_cassette(cassette) as run:
        assert loop(client, handler=lambda order: "lost") == "Answer: lost"
    assert run.recorded_at > LONG_AGO


def test_a_clock_that_was_frozen_keeps_its_time(cassette, client, recorded):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode) as run:
            loop(client, instructions=f"It is {run.recorded_at}.")
        assert run.recorded_at == LONG_AGO


def test_record_drops_what_the_run_did_not_use(cassette, client):
    for questions in ("AB", "A"):
        with use_cassette(cassette, "record"):
            [loop(client, question) for question in questions]
        assert len(load(cassette).exchanges) == 2 * len(questions)
    with use_cassette(cassette, "record"):
        pass
    assert not cassette.exists()


def test_the_same_traffic_from_another_port_changes_nothing(cassette, recorded):
    with serving(model()) as other, use_cassette(cassette, "rerecord"):
        loop(OpenAI(base_url=other.url, api_key=KEY))
    assert len(other.received) == 2
    assert cassette.read_bytes() == recorded


@pytest.mark.parametrize("state", ["previous_response_id", "conversation"])
def test_record_stops_where_it_would_lean_on_replayed_state(cassette, server, client, state):
    def chained(output):
        link = {"conversation": "conv_1"} if state == "conversation" else {}
        first = client.responses.create(model="m", input="A", tools=[TOOL], extra_body=link)
        outputs = outputs_for(first.output, lambda order: output)
        client.responses.create(model="m", input=outputs, extra_body=link or {"previous_response_id": first.id})

    with use_cassette(cassette, "record"):
        chained("old")
    before = cassette.read_bytes()
    with pytest.raises(CassetteMismatch, match=f"(?s)its {state} .*rerecord"), use_cassette(cassette, "record"):
        chained("new")
    assert (len(server.received), cassette.read_bytes()) == (2, before)


@pytest.mark.parametrize("error", [AssertionError, KeyboardInterrupt])
def test_a_failed_run_keeps_the_cassette_and_puts_its_own_aside(cassette, client, recorded, error):
    with pytest.raises(error) as caught, use_cassette(cassette, "rerecord"):  # noqa: PT012
        loop(client, "B")
        raise error
    aside = cassette.with_name("cassette.json.failed")
    assert cassette.read_bytes() == recorded
    assert str(aside) in caught.value.__notes__[0]
    assert load(aside).calls[0].arguments == {"order": "B"}
    with use_cassette(cassette, "rerecord"):
        loop(client, "B")
    assert os.listdir(cassette.parent) == ["cassette.json"]


def test_a_full_disk_is_a_clear_error_and_loses_nothing(cassette, client, recorded, monkeypatch, tmp_path_factory):
    real_fsync = os.fsync

    def full_beside_the_cassette(descriptor):
        if any(name.endswith(".tmp") for name in os.listdir(cassette.parent)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_beside_the_cassette)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("elsewhere")))
    with pytest.raises(CassetteError, match=r"cassette\.json.*No space") as caught, use_cassette(cassette, "rerecord"):
        loop(client, "B")
    assert (cassette.read_bytes(), os.listdir(cassette.parent)) == (recorded, ["cassette.json"])
    assert len(load(caught.value.__notes__[0].rpartition(" kept in ")[2]).exchanges) == 2


RECORDER = """
import itertools, os, signal, sys
from loopback import KEY, loop
from openai import OpenAI
from callsheet import use_cassette
from callsheet._cassette import files

path, url = sys.argv[1:]
client = OpenAI(base_url=url, api_key=KEY)

def record():
    with use_cassette(path, "rerecord"):
        loop(client, "B")

def in_child(work):
    if not (pid := os.fork()):
        work()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

with use_cassette(path + ".unused"):
    client.responses  # Imports all that the children need.
"""

KILL_AT_EACH_STEP = """
def record_until(steps):
    taken = itertools.count(1)

    def step(frame, event, argument):
        if frame.f_globals is vars(files) and frame.f_code.co_name == "write":
            if next(taken) == steps:
                os.kill(os.getpid(), signal.SIGKILL)
            return step

    write = files.write
    files.write = lambda *args: (sys.settrace(step), write(*args))
    record()

for steps in range(1, 100):
    code = in_child(lambda: record_until(steps))
    os.link(path, f"{path}.{steps}.seen")
    print(code, flush=True)
    if not code:
        break
"""

READ_ONLY = """
folder = os.open(os.path.dirname(path), os.O_RDONLY)
os.fchmod(folder, 0o555)
os.fchdir(folder)
path = "cassette.json"

def refuse_as_for_a_user(event, arguments):
    # Permissions don't bind root.
    if event == "open" and str(arguments[0]).startswith(os.getcwd()) and arguments[2] & os.O_CREAT:
        raise PermissionError(13, "Permission denied")

if os.geteuid() == 0:
    sys.addaudithook(refuse_as_for_a_user)
try:
    record()
finally:
    os.fchmod(folder, 0o755)
"""


def run_recorder(script, cassette, server, **environment):
    command = [sys.executable, "-c", RECORDER + script, cassette, server.url]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_cassette_or_the_new(cassette, server, recorded):
    result = run_recorder(KILL_AT_EACH_STEP, cassette, server)
    assert result.stderr == ""
    *killed, finished = map(int, result.stdout.split())
    assert (set(killed), finished) == ({-signal.SIGKILL}, 0)
    assert len(killed) >= 5
    histories = [load(path) for path in cassette.parent.glob("*.seen")]
    assert {(len(h.exchanges), h.calls[0].arguments["order"]) for h in histories} == {(2, "A"), (2, "B")}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.slow
def test_a_read_only_folder_is_a_clear_error(cassette, server, recorded, tmp_path_factory):
    elsewhere = str(tmp_path_factory.mktemp("elsewhere"))
    result = run_recorder(READ_ONLY, cassette, server, TMPDIR=elsewhere)
    assert "cassette.json: the cassette can't be written: Permission denied" in result.stderr
    assert f"kept in {elsewhere}" in result.stderr
    assert cassette.read_bytes() == recorded


def test_an_unknown_mode_is_refused(cassette):
    with pytest.raises(ValueError, match="mode must be"), use_cassette(cassette, "once"):
        pass


def test_record_does_not_send_a_reference_to_an_item_that_was_only_replayed(cassette, server, client):
    def app(question):
        first = client.responses.create(model="m", input="A")
        client.responses.create(model="m", input=[{"role": "user", "content": question}, {"id": first.output[0].id}])

    with use_cassette(cassette, "record"):
        app("old")
    with pytest.raises(CassetteMismatch, match="its item_reference"), use_cassette(cassette, "record"):
        app("new")
    assert len(server.received) == 2
