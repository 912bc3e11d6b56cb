"""Unused and changed cassettes, and runs under pytest-xdist."""

import shutil
from itertools import takewhile

import pytest

pytestmark = pytest.mark.slow

SUITE = """
    import os
    from callsheet import use_cassette

    def is_set(name):
        return name in os.environ.get("NOW", "")

    @pytest.mark.callsheet
    def test_kept():
        ask()

    @pytest.mark.skipif(is_set("skip"), reason="")
    def test_skipped(callsheet_run):
        ask()

    @pytest.mark.callsheet
    class TestFailing:
        def test_it(self):
            assert not is_set("fail")
            ask()

    @pytest.mark.skipif(is_set("skip"), reason="")
    def test_explicit():
        with use_cassette("cassettes/test_app/by-hand.json"):
            ask()
"""
STALE = ["test_app/test_renamed.json", "test_deleted/test_a.json"]


@pytest.fixture
def suite(project):
    """A recorded suite, with two stale cassettes and some files that are not callsheet's to delete."""
    project.write(SUITE)
    project.run("--callsheet=record").assert_outcomes(passed=4)
    folder = project.path / "cassettes"
    (folder / "test_deleted").mkdir()
    for name in [*STALE, "for-a-script.json"]:
        shutil.copy(folder / "test_app/test_kept.json", folder / name)
    (folder / "test_app/test_data.json").write_text("{}")
    (folder / "test_app/test_old.yaml").write_text("interactions: []")
    return project


def deleted_by(project, *args, **options):
    before = project.cassettes()
    project.run("--callsheet-prune", *args, **options)
    return sorted(set(before) - set(project.cassettes()))


def test_unused_cassettes_are_listed_and_not_deleted(suite):
    before = suite.cassettes()
    lines = ["callsheet: 2 unused cassettes. Delete with --callsheet-prune", *(f"  cassettes/{name}" for name in STALE)]
    suite.run().stdout.fnmatch_lines(lines, consecutive=True)
    assert suite.cassettes() == before


@pytest.mark.parametrize(
    ("args", "now", "deleted"),
    [
        ([], "", STALE),
        ([], "skip fail", STALE),
        (["-k", "kept"], "", STALE),
        (["-x"], "fail", STALE),
        (["test_app.py"], "", STALE[:1]),
        (["test_app.py::test_kept"], "", []),
        (["--collect-only"], "", []),
    ],
)
def test_prune_deletes_only_what_the_run_proves_unused(suite, monkeypatch, args, now, deleted):
    monkeypatch.setenv("NOW", now)
    assert deleted_by(suite, *args) == deleted


@pytest.mark.parametrize("start", ["pytest.skip(allow_module_level=True)", "import no_such_module"])
def test_a_module_that_was_not_collected_keeps_its_cassettes(suite, start):
    suite.write(f"\n    {start}\n{SUITE}")
    suite.write("def test_other(): pass", "test_other.py")
    assert deleted_by(suite, "--continue-on-collection-errors") == STALE[1:]


def test_last_failed_proves_nothing(suite, monkeypatch):
    monkeypatch.setenv("NOW", "fail")
    suite.pytester.runpytest_inprocess("-p", "callsheet")
    before = suite.cassettes()
    suite.pytester.runpytest_inprocess("-p", "callsheet", "--lf", "--callsheet-prune").assert_outcomes(failed=1)
    assert suite.cassettes() == before


def test_a_test_that_lost_its_marker_leaves_its_cassette_unused(suite):
    suite.write(SUITE.replace("@pytest.mark.callsheet\n    def test_kept():\n        ask()", "def test_kept(): pass"))
    assert deleted_by(suite) == ["test_app/test_kept.json", *STALE]


def test_a_crashed_worker_proves_nothing(suite):
    suite.write("import os\ndef test_crash(): os._exit(1)", "test_crash.py")
    assert deleted_by(suite, "-p", "xdist", "-n", "2", apart=True) == []


THOUSAND = """
    from functools import cache
    from loopback import loop

    shared_client = cache(client)

    @pytest.mark.callsheet
    @pytest.mark.parametrize("n", range({count}))
    def test_order(n):
        assert f'"Q{{n}}"' in loop(shared_client(), f"Q{{n}}")
"""


def test_a_thousand_tests_under_xdist(project, server):
    def summary(*args):
        result = project.run("-p", "xdist", "-n", "2", "-q", "-o", "callsheet_max_output=5", *args, apart=True)
        return result.parseoutcomes(), [line for line in result.outlines if line.startswith("callsheet: ")]

    for number in range(10):
        project.write(THOUSAND.format(count=100), f"test_part{number}.py")
    advice = "callsheet: advice: {} oversized-output. See it in full with --callsheet-advice"
    assert summary("--callsheet=record") == (
        {"passed": 1000},
        ["callsheet: recorded 2,000 exchanges for 1,000 cassettes, using 20,000 tokens", advice.format(1000)],
    )
    project.write(THOUSAND.format(count=97), "test_part9.py")
    assert summary("--callsheet-prune") == (
        {"passed": 997},
        [advice.format(997), "callsheet: deleted 3 unused cassettes"],
    )
    assert (len(project.cassettes()), len(server.received)) == (997, 2000)


def test_a_deselected_test_keeps_a_cassette_that_it_opens_by_hand(suite):
    suite.write(SUITE.replace("by-hand", "test_by_hand"))
    suite.run("--callsheet=record")
    assert deleted_by(suite, "-k", "not explicit") == STALE


CHANGING = """
    import os
    from callsheet import use_cassette

    def maybe_ask():
        if os.environ["QUESTION"]:
            ask(os.environ["QUESTION"])

    @pytest.fixture(scope="module")
    def shared():
        maybe_ask()

    @pytest.mark.callsheet
    @pytest.mark.parametrize("n", range(11))
    def test_many(n):
        maybe_ask()

    def test_same(shared, callsheet_run):
        ask("the same")

    def test_by_hand():
        with use_cassette("by-hand.json"):
            maybe_ask()
"""


def listed_under(heading, result):
    return set(takewhile(lambda line: line.startswith("  "), result.stdout.get_lines_after(heading)))


@pytest.mark.parametrize("args", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
def test_the_summary_names_each_cassette_that_was_rewritten_or_deleted(project, monkeypatch, args):
    def record(question):
        monkeypatch.setenv("QUESTION", question)
        result = project.run("--callsheet=record", *args, apart=bool(args))
        result.assert_outcomes(passed=13)
        return result

    project.write(CHANGING)
    names = ["fixture+shared", *(f"test_many[{n}]" for n in range(11))]
    changing = {"  by-hand.json", *(f"  cassettes/test_app/{name}.json" for name in names)}
    record("A").stdout.no_re_match_line("callsheet: (rewrote|deleted)")
    assert listed_under("callsheet: rewrote 13 cassettes", record("B")) == changing
    assert listed_under("callsheet: deleted 13 cassettes for which no request was sent", record("")) == changing


def test_the_summary_names_what_a_worker_rewrote_before_it_crashed(project):
    source = "import os\ndef test_order(callsheet_run): ask({!r})\ndef test_crash(): {}"
    project.write(source.format("A", "pass"))
    project.run("--callsheet=record")
    project.write(source.format("B", "os._exit(1)"))
    result = project.run("--callsheet=record", "-p", "xdist", "-n", "1", apart=True)
    assert listed_under("callsheet: rewrote 1 cassette", result) == {"  cassettes/test_app/test_order.json"}
