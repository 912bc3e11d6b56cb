import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime
from functools import partial

import openai
import pytest
from cli.running import callsheet
from importers.foreign_files import KEY, entry, interaction, save, save_har, save_interactions, save_vcrpy
from rules.made_up import BASE, USER, call, http, message, output, reasoning, sound_loop, streamed, turn
from shared_data import SHARED, needs_shared

from callsheet import History, load, use_cassette
from callsheet._history import raw_history
from callsheet._rules.catalogue import RULES
from callsheet._wire.endpoints import is_turn


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "pytest.ini", "[pytest]\n")


def test_an_imported_cassette_replays_through_the_sdk(tmp_path):
    first, second = sound_loop()
    exchanges = [first, http("POST", "/traces/ingest", {"data": []}), streamed(second)]
    records = [
        interaction(each, lambda text: gzip.compress(text.encode()), Content_Encoding="gzip") for each in exchanges
    ]
    original = save_interactions(tmp_path / "old/loop.yaml", records).read_bytes()
    assert callsheet("import", "old").status == 0
    assert (tmp_path / "old/loop.yaml").read_bytes() == original

    with use_cassette("cassettes/loop.json", "replay") as run, openai.OpenAI(base_url=BASE, api_key="x") as client:
        asked = client.responses.create(model="gpt-5.5", input=[USER])
        events = list(client.responses.create(model="gpt-5.5", input=[USER, *asked.output, output()], stream=True))
    assert events[-1].response.output_text == "Sunny."
    assert run.recorded_at == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


@pytest.mark.slow
def test_a_pytest_recording_folder_lands_where_the_marker_looks(tmp_path):
    test = f"""
import openai, pytest

pytestmark = pytest.mark.callsheet

def ask(text):
    return openai.OpenAI(base_url={BASE!r}).responses.create(model="gpt-5.5", input=text).output_text

def test_plain():
    assert ask("plain") == "plain!"

class TestClass:
    @pytest.mark.parametrize("text", ["gpt-5.5", "Two words"])
    def test_method(self, text):
        assert ask(text) == text + "!"
"""
    save(tmp_path / "tests/unit/test_app.py", test)
    names = {
        "plain": "test_plain",
        "gpt-5.5": "TestClass.test_method[gpt-5.5]",
        "Two words": "TestClass.test_method[Two words]",
    }
    for text, name in names.items():
        save_vcrpy(tmp_path / f"tests/unit/cassettes/test_app/{name}.yaml", [turn(text, [message(text=f"{text}!")])])
    assert callsheet("import", "tests").out.endswith("Imported 3 cassettes.\n")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_secrets_are_removed(tmp_path):
    exchange = turn(f"My key is {KEY}, my card 4111-1111", [message()], user="someone", tag="private")
    save_vcrpy(tmp_path / "a.yaml", [exchange])
    save_har(tmp_path / "b.har", [entry(exchange)])
    assert callsheet("import", ".", "--redact", "tag", "--redact-pattern", r"\d{4}-\d{4}").status == 0
    for name in "ab":
        text = (tmp_path / f"cassettes/{name}.json").read_text()
        assert "My key is <redacted>, my card <redacted>" in text
        assert not [secret for secret in (KEY, "someone", "private") if secret in text]


def test_a_cassette_is_replaced_only_by_force(tmp_path):
    save_vcrpy(tmp_path / "a.yaml", sound_loop())
    callsheet("import", ".")
    assert "(unchanged)" in callsheet("import", ".").out
    newer = [turn([USER], [reasoning(2), call(2)])]
    save_vcrpy(tmp_path / "a.yaml", newer)
    status, _, err = callsheet("import", ".")
    assert (status, "--force" in err, len(load("cassettes/a.json").exchanges)) == (2, True, 2)
    assert callsheet("import", ".", "--force").status == 0
    assert load("cassettes/a.json") == History.from_exchanges(newer)


def test_importing_again_with_a_pattern_takes_its_matches_out_of_any_reply(tmp_path):
    note = interaction(http("GET", "/notes", reply={}), lambda text: "patient Jane Roe", Content_Type="text/plain")
    save_interactions(tmp_path / "a.yaml", [interaction(sound_loop()[0]), note])
    callsheet("import", ".")
    before = load("cassettes/a.json")
    assert "(unchanged)" not in callsheet("import", ".", "--force", "--redact-pattern", "Jane Roe").out
    assert "Jane Roe" not in (tmp_path / "cassettes/a.json").read_text()
    assert load("cassettes/a.json") != before


def test_a_har_file_was_recorded_when_its_earliest_entry_was(tmp_path):
    first, second = sound_loop()
    save_har(tmp_path / "a.har", [entry(second, 30), entry(first, 10)])
    callsheet("import", "a.har")
    assert ":04:10" in json.loads((tmp_path / "cassettes/a.json").read_bytes())["recorded_at"]


def test_an_original_is_never_replaced(tmp_path):
    text = json.dumps({"interactions": [interaction(sound_loop()[0])]})
    original = save(tmp_path / "cassettes/a.json", text)
    status, _, err = callsheet("import", "cassettes", "--force")
    assert (status, "is an original" in err, original.read_text()) == (2, True, text)


def test_a_bad_file_or_a_clash_does_not_stop_the_rest(tmp_path):
    for name in ("old/a.yaml", "old/a.yml", "old/c.yaml"):
        save_vcrpy(tmp_path / name, sound_loop())
    save(tmp_path / "old/b.yaml", "interactions:\n- request:")
    status, out, err = callsheet("import", "old", "--out", "new")
    assert (status, sorted(path.name for path in (tmp_path / "new").iterdir())) == (2, ["a.json", "c.json"])
    assert "already taken" in err
    assert out.endswith("Imported 2 cassettes; 2 files could not be imported.\n")


def test_one_file_may_be_given_its_name(tmp_path):
    save_vcrpy(tmp_path / "a.yaml", sound_loop())
    assert callsheet("import", "a.yaml", "-o", "x/b.json").status == 0
    assert load("x/b.json") == History.from_exchanges(sound_loop())
    for wrong in ([".", "-o", "c.json"], ["x/b.json"], ["x"], ["a.yaml", "--redact-pattern", "("]):
        assert callsheet("import", *wrong).status == 2


def outcome(client, request):
    create = partial(client.responses.create, input=openai.NOT_GIVEN, model=openai.NOT_GIVEN, extra_body=request)
    try:
        return 200, (list(create(stream=True))[-1].response if request.get("stream") else create()).id
    except openai.APIStatusError as error:
        return error.status_code, None


@pytest.mark.slow
@needs_shared
def test_every_real_file_replays_through_the_sdk_once_imported(tmp_path):
    folder = SHARED / "corpus" / "cassettes"
    assert callsheet("import", folder, "-o", "new").out.endswith("Imported 34 cassettes.\n")
    client = openai.OpenAI(base_url=BASE, api_key="x", max_retries=0)
    replayed = 0
    for name in json.loads((folder / "index.json").read_text()):
        exchanges = load(folder / name).exchanges
        if not all(is_turn(exchange.sent) for exchange in raw_history(load(folder / name)).exchanges):
            continue  # Its other requests would have to name hosts elsewhere.
        with use_cassette((tmp_path / "new" / name).with_suffix(".json"), "replay", allow=RULES):
            for exchange in exchanges:
                assert outcome(client, exchange.request) == (exchange.status, exchange.response.get("id")), name
        replayed += 1
    assert replayed == 27
