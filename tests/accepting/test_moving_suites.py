"""One command moves a suite that pytest-recording has recorded."""

import gzip
import json
import re
import shutil

import pytest
import yaml
from cli.running import callsheet as run_command
from importers.foreign_files import interaction, save, save_vcrpy
from loopback import KEY, loop, serving
from rules.made_up import sound_loop

from callsheet import CassetteError, load, use_cassette

SUITE = """
    @pytest.mark.{marker}
    @pytest.mark.parametrize("name", ["openai:gpt/5", "long" * 80])
    def test_ids(name):
        assert "shipped" in ask(name[:9])

    @pytest.mark.{marker}
    class TestOrders:
        def test_drifted(self):
            assert "shipped" in ask("{question}")

    @pytest.mark.{marker}
    @pytest.mark.default_cassette("chosen.yaml")
    def test_leftover():
        for question in "{questions}":
            ask(question)

    @pytest.mark.{marker}
    def test_refused():
        ask(stream={stream})
"""
ELSEWHERE = """
    @pytest.fixture(scope="module")
    def vcr_cassette_dir():
        return "tapes"

    @pytest.fixture
    def greeting():
        return ask("Hello.")

    @pytest.mark.{marker}
    def test_elsewhere(greeting):
        assert "Hello." in greeting
"""


def run(project, *args):
    return project.run("-p", "pytest_recording.plugin", *args)


def originals(project):
    return {path: path.read_bytes() for path in project.path.rglob("*.yaml")}


@pytest.mark.slow
def test_a_suite_moves_and_the_summary_says_what_became_of_each(project, server):
    def write(marker, **changes):
        options = {"question": "A", "questions": "AB", "stream": False} | changes
        project.write(SUITE.format(marker=marker, **options), "tests/test_app.py")
        project.write(ELSEWHERE.format(marker=marker), "tests/test_other.py")

    write("vcr")
    project.pytester.syspathinsert()
    run(project, "--record-mode=once").assert_outcomes(passed=6)
    before, sent = originals(project), len(server.received)
    assert KEY.encode() in b"".join(before.values())

    write("callsheet", question="B", questions="A", stream=True)
    run(project, "-k", "drifted").stdout.fnmatch_lines(["*Move *TestOrders.test_drifted.yaml from vcrpy, *=accept"])
    result = run(project, "--callsheet=accept")
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(
        [
            "callsheet: moved 5 cassettes from vcrpy, *",
            "  tapes/test_elsewhere.yaml -> cassettes/tests/test_other/test_elsewhere.json",
            "callsheet: accepted 2 changed requests in 1 cassette",
            "callsheet: dropped 2 unplayed exchanges from 1 cassette",
            "  cassettes/tests/test_app/test_leftover.json: turn 3, turn 4",
            "callsheet: refused to change 1 cassette",
            "  tests/cassettes/test_app/test_refused.yaml: *`stream` has changed*",
        ]
    )
    assert (originals(project), len(server.received)) == (before, sent)
    assert not any(KEY in path.read_text() for path in (project.path / "cassettes").rglob("*.json"))
    shutil.rmtree(project.path / "cassettes/tests/test_app")
    project.run("--callsheet=accept", "tests/test_app.py").assert_outcomes(passed=4, failed=1)  # Without that plugin.
    for path in before:
        path.unlink()
    run(project, "-k", "not refused").assert_outcomes(passed=5)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["tests/cassettes/test_one.yaml", "cassettes/test_app/test_one.yml.gz"])
def test_one_test_moves_out_of_a_module_that_is_marked_vcr(project, place):
    source = "pytestmark = pytest.mark.vcr\n{}\ndef test_one(): ask()\ndef test_two(): ask('B')"
    project.write(source.format(""), "tests/test_app.py")
    project.pytester.syspathinsert()
    run(project, "--record-mode=once").assert_outcomes(passed=2)
    old = project.path / "tests/cassettes/test_app/test_one.yaml"
    (project.path / place).parent.mkdir(exist_ok=True, parents=True)
    (project.path / place).write_bytes(gzip.compress(old.read_bytes()) if place.endswith("gz") else old.read_bytes())
    old.unlink()

    project.write(source.format("@pytest.mark.callsheet"), "tests/test_app.py")
    for mode in ("accept", "replay"):
        run(project, f"--callsheet={mode}").assert_outcomes(passed=2)
    assert "tests/test_app/test_one.json" in project.cassettes()


@pytest.mark.slow
def test_one_test_stays_behind_in_a_module_that_has_moved(project):
    project.write("pytestmark = pytest.mark.callsheet\n@pytest.mark.vcr\ndef test_old(): ask()")
    run(project, "--record-mode=once").assert_outcomes(passed=1)
    assert project.cassettes() == ["test_app/test_old.yaml"]


@pytest.mark.slow
def test_a_test_does_not_take_its_namesakes_cassette(project):
    project.pytester.syspathinsert()
    project.write("@pytest.mark.vcr\ndef test_one(): ask()", "tests/test_app.py")
    run(project, "--record-mode=once").assert_outcomes(passed=1)
    shutil.copy(project.path / "tests/cassettes/test_app/test_one.yaml", project.path / "tests/cassettes")
    project.write("@pytest.mark.callsheet\ndef test_one(): ask()", "tests/billing/test_app.py")
    run(project, "tests/billing", "--callsheet=accept").stdout.fnmatch_lines(["*there is no cassette yet*"])


FILTERED = """
    import httpx, os

    def scrub(request):
        request.body = request.body and request.body.replace(b"room 101", b"X")
        return request

    @pytest.fixture
    def vcr_config():
        filters = {{"filter_query_parameters": [("cx", "X")], "filter_post_data_parameters": ["shop"]}}
        return filters | {{"before_record_request": scrub}}

    @pytest.mark.{marker}
    def test_search():
        httpx.post(os.environ["SEARCH"], params={{"cx": "engine-17"}}, json={{"shop": "outlet-9", "q": "{query}"}})
        ask("{question}")

    @pytest.mark.{marker}
    def test_hooked():
        ask(instructions="Meet in room 101.")

    @pytest.mark.{marked_with_a_filter}
    def test_filter_that_went_with_its_marker():
        httpx.get(os.environ["SEARCH"], params={{"api_key": "hunter2-0123456789"}})
"""


@pytest.mark.slow
def test_what_vcrpy_filtered_stays_out(project, monkeypatch):
    with serving(lambda received: {"ok": True}) as service:
        monkeypatch.setenv("SEARCH", service.origin)
        with_filter = 'vcr(filter_query_parameters=["api_key"])'
        project.write(FILTERED.format(marker="vcr", marked_with_a_filter=with_filter, question="A", query="a"))
        run(project, "--record-mode=once").assert_outcomes(passed=3)
    project.write(FILTERED.format(marker="callsheet", marked_with_a_filter="callsheet", question="B", query="a"))
    result = run(project, "--callsheet=accept", "--tb=line")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*test_hooked.yaml: *before_record_request would have changed it"])
    written = "".join(path.read_text() for path in project.path.rglob("*.json"))
    assert not re.search("engine-17|outlet-9|room 101|hunter2", written + result.stdout.str())
    run(project, "-k", "not hooked").assert_outcomes(passed=2)


def test_a_block_starts_from_the_old_file_beside_its_own(cassette, client, server):
    import vcr

    with vcr.use_cassette(str(cassette.with_suffix(".yaml"))):
        answer = loop(client)
    for mode in ("accept", "replay"):
        with use_cassette(cassette, mode) as run:
            assert loop(client) == answer
        assert run.findings == []
    assert len(server.received) == 2


def test_a_spoilt_old_file_is_named(cassette):
    save(cassette.with_suffix(".yaml"), "interactions:\n- request: {}\n")
    with pytest.raises(CassetteError, match=r"cassette\.yaml: interaction 1 has no response"):
        with use_cassette(cassette, "accept"):
            pass


@pytest.fixture
def plain(tmp_path):
    return save_vcrpy(tmp_path / "plain/old.yaml", sound_loop())


def test_a_gzipped_file_is_found_read_and_imported(plain, tmp_path):
    (zipped := tmp_path / "old.YAML.GZ").write_bytes(gzip.compress(b"\xef\xbb\xbf" + plain.read_bytes()))
    assert load(zipped) == load(plain)
    shutil.rmtree(plain.parent)
    assert run_command("import", tmp_path, "--out", tmp_path / "new").status == 0
    assert len(load(tmp_path / "new/old.json").exchanges) == len(load(zipped).exchanges)


def test_a_gzipped_file_keeps_to_the_limits(plain, tmp_path, monkeypatch):
    zipped = tmp_path / "old.yaml.gz"
    zipped.write_bytes(gzip.compress(plain.read_bytes())[:-40])
    with pytest.raises(CassetteError, match=r"old\.yaml\.gz: the file is gzipped, and is cut short"):
        load(zipped)
    monkeypatch.setattr("callsheet._cassette.files.MAX_BYTES", 2**20)
    zipped.write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(CassetteError, match="past the limit of 1 MiB"):
        load(zipped)


def test_parallel_lists_are_read_if_they_are_of_one_length(plain, tmp_path):
    records = list(map(interaction, sound_loop()))
    lists = {f"{side}s": [record[side] for record in records] for side in ("request", "response")}
    assert load(save(tmp_path / "lists.yaml", yaml.dump(lists))) == load(plain)
    lists["responses"].pop()
    with pytest.raises(CassetteError, match=r"lists\.yaml: .* requests and \d responses?\. Is it cut short"):
        load(save(tmp_path / "lists.yaml", yaml.dump(lists)))


def test_check_counts_what_it_passed_over(plain, tmp_path):
    chat = {"method": "POST", "url": "http://127.0.0.1:9/v1/chat/completions", "request": {}, "status": 200}
    save_vcrpy(tmp_path / "chat.yaml", [chat | {"response": {"choices": []}}] * 3)
    for name in ("package.json", "limits.yaml"):
        save(tmp_path / name, '{"requests": [1], "responses": [2]}')
    printed = run_command("check", tmp_path).out
    assert "Not checked: 2 files, passed over" in printed
    assert "Not checked: 3 Chat Completions exchanges" in printed
    report = json.loads(run_command("check", tmp_path, "--format", "json").out)
    assert report["passed_over"] == {"files": 2, "chat_completions": 3}
