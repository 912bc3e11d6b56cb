"""The marker, the fixture and the ini keys, through real pytest runs."""

import re
import shlex

import pytest

ORDER = """
    @pytest.mark.callsheet
    def test_order():
        assert "shipped" in ask({question!r})
"""


def test_marker_or_fixture_records_and_replays_with_no_key(project, server, monkeypatch):
    project.write(
        """
        import os

        @pytest.mark.callsheet
        def test_marked():
            assert "shipped" in ask()

        def test_fixture(callsheet_run):
            ask()
            assert callsheet_run.history.calls[0].name == "lookup"

        def test_fixture_asked_for_late(request):
            request.getfixturevalue("callsheet_run")
            ask()

        @pytest.mark.callsheet
        def test_sends_nothing():
            pass

        def test_plain():
            assert "placeholder" not in os.environ.get("OPENAI_API_KEY", "")
        """,
        "tests/test_app.py",
    )
    project.pytester.syspathinsert()
    result = project.run("--callsheet=record")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["callsheet: recorded 6 exchanges for 3 cassettes, using 60 tokens"])
    names = ["test_fixture", "test_fixture_asked_for_late", "test_marked"]
    assert project.cassettes() == [f"tests/test_app/{name}.json" for name in names]
    monkeypatch.delenv("OPENAI_API_KEY")
    result = project.run()
    result.assert_outcomes(passed=5)
    result.stdout.no_fnmatch_line("callsheet:*")
    assert len(server.received) == 6


@pytest.mark.slow
def test_the_command_in_a_failure_records_just_that_test(project):
    source = """
        class TestOrders:
            @pytest.mark.callsheet
            @pytest.mark.parametrize("order", ["it's $HOME; a", "B"])
            def test_order(self, order):
                ask(order + {suffix!r})
    """
    for suffix, first_line in (("", "there is no cassette yet"), ("?", "turn 1 differs")):
        project.write(source.format(suffix=suffix))
        result = project.run()
        result.assert_outcomes(failed=2)
        result.stdout.fnmatch_lines([f"E *callsheet.CassetteMismatch: {first_line}*"])
        for command in set(re.findall(r"(?m)^E .*ecord: pytest (.*)", result.stdout.str())):
            project.run(*shlex.split(command)).assert_outcomes(passed=1)
        project.run().assert_outcomes(passed=2)


@pytest.mark.slow
def test_a_failure_ends_at_the_users_code_and_shows_no_key(project):
    project.write(ORDER.format(question="A"))
    project.run("--callsheet=record")
    project.write(ORDER.format(question="B"))
    result = project.run()
    result.stdout.fnmatch_lines(["*assert*ask('B')*", "*client.responses.create(*", "E*turn 1 differs*"])
    assert not re.search(r"_base_client|callsheet/_|httpx|sk-test|During handling", result.stdout.str())


@pytest.mark.slow
@pytest.mark.parametrize("body", ["try: ask('B')\n        except Exception: pass", "pass"])
def test_swallowed_misses_and_unplayed_exchanges_fail_in_the_call(project, body):
    project.write(ORDER.format(question="A"))
    project.run("--callsheet=record")
    project.write(f"\n    @pytest.mark.callsheet\n    def test_order():\n        {body}\n")
    project.run().assert_outcomes(failed=1)


@pytest.mark.slow
def test_a_failed_recording_is_kept_aside(project):
    project.write(ORDER.format(question="A").replace("shipped", "lost"))
    result = project.run("--callsheet=record")
    result.stdout.fnmatch_lines(["E*What this run recorded is kept in *test_order.json.failed"])
    assert project.cassettes() == ["test_app/test_order.json.failed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    ["raise KeyboardInterrupt", "request.addfinalizer(lambda: 1 / 0)", "pytest.skip()", "with subtests.test(): 1 / 0"],
)
def test_a_test_that_does_not_pass_replaces_no_cassette(project, ending):
    if "subtests" in ending and pytest.version_tuple < (9,):
        pytest.skip("this pytest has no subtests")
    fixtures = "request, subtests" if "subtests" in ending else "request"
    project.write(f"@pytest.mark.callsheet\ndef test_order({fixtures}):\n    ask()\n    {ending}\n")
    project.run("--callsheet=record", apart="Interrupt" in ending)
    assert project.cassettes() == ["test_app/test_order.json.failed"]


@pytest.mark.slow
def test_an_unusable_cassette_fails_its_own_test_unless_skipped(project):
    project.write(
        ORDER.format(question="A") + "\n    @pytest.mark.skip" + ORDER.format(question="A").replace("_order", "_b")
    )
    (project.path / "cassettes/test_app").mkdir(parents=True)
    for name in ("test_order", "test_b"):
        (project.path / f"cassettes/test_app/{name}.json").write_text('{"callsheet": 1, "exch')
    result = project.run()
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines(["E*test_order.json: the file is cut short*", "*--callsheet=rerecord"])


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("callsheet(mode='record')", "*takes no mode*"),
        ("callsheet(ignored=[])", "*no argument 'ignored'*"),
        ("callsheet(allow=['unanswered_call'])", "*unanswered-call*"),
        ("callsheet\n@pytest.mark.vcr", "*two recorders can't share a test*"),
    ],
)
def test_a_misused_marker_is_a_clear_error(project, server, marker, message):
    project.write(f"@pytest.mark.{marker}\ndef test_order():\n    ask()\n")
    result = project.run("-p", "recording")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])
    assert server.received == []


def test_ini_keys_and_markers_add_up(project):
    project.pytester.makeini(
        r"""
        [pytest]
        callsheet_dir = tapes
        callsheet_ignore =
            re:at \d+
        callsheet_redact = metadata2
        callsheet_allow = unanswered-call:lookup
        """
    )
    project.write(
        """
        import random
        from callsheet import use_cassette
        from loopback import TOOL

        pytestmark = pytest.mark.callsheet(ignore=["top_p"])

        @pytest.mark.callsheet(ignore="temperature")
        def test_order():
            ask(instructions=f"at {random.getrandbits(40)}", top_p=random.random(), temperature=random.random(),
                extra_body={"metadata2": "private"})
            with use_cassette("inner.json"):
                client().responses.create(model="m", input="A", tools=[TOOL])
        """
    )
    project.run("--callsheet=record").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)
    assert "private" not in (project.path / "tapes/test_app/test_order.json").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("callsheet_allow=nope", "*nope*"),
        ("callsheet_ignore=re:(", "*not a regular expression*"),
        ("callsheet_redact=a[", "*callsheet_redact: 'a[[]' is not a JSON path*"),
        ("callsheet_models=gpt-5.5", "*needs its reason*"),
        ("callsheet_max_output=lots", "*positive number*"),
        ("callsheet_passthrough=a:b", "*is not a host*"),
    ],
)
def test_a_bad_ini_value_stops_the_run(project, setting, message):
    result = project.run("-o", setting)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


@pytest.mark.slow
def test_advice_gets_one_line_and_settings_make_it_fail(project):
    project.write(ORDER.format(question="A") + ORDER.format(question="A").replace("_order", "_again"))
    project.run("--callsheet=record").assert_outcomes(passed=2)
    small = ("-o", "callsheet_max_output=5")
    result = project.run(*small)
    assert [line for line in result.outlines if "oversized" in line] == [
        "callsheet: advice: 2 oversized-output. See it in full with --callsheet-advice"
    ]
    project.run(*small, "--callsheet-advice").stdout.fnmatch_lines(
        ["oversized-output: *lookup*", "  In: test_app.py::*"]
    )
    project.run(*small, "-o", "callsheet_deny=oversized-output").assert_outcomes(failed=2)
    project.run("-o", "callsheet_models=gpt-5.5: it is the best").assert_outcomes(passed=2)
    result = project.run("-o", "callsheet_models=ft:gpt-6:team: it is cheap")
    result.stdout.fnmatch_lines(["E*unapproved-model*", "*Rerun: pytest test_app.py::test_order"])
    result.stdout.no_fnmatch_line("*entries are hidden*")


@pytest.mark.slow
@pytest.mark.parametrize("where", ["test_app.py", "conftest.py"])
def test_a_client_made_at_import_time(project, monkeypatch, where):
    project.write(ORDER.format(question="A"))
    project.run("--callsheet=record")
    with (project.path / where).open("a") as file:
        file.write("\nimport app\nCLIENT = app.client()\n")
    monkeypatch.delenv("OPENAI_API_KEY")
    result = project.run()
    assert "`callsheet_placeholder_key = true`" in result.stdout.str() + result.stderr.str()
    project.run("-o", "callsheet_placeholder_key=true").assert_outcomes(passed=1)
    assert project.run("-o", "callsheet_placeholder_key=true", "--callsheet=rerecord").ret != 0


@pytest.mark.slow
def test_a_run_that_does_not_use_callsheet_imports_nothing_heavy(project):
    (project.path / "cassettes").mkdir()
    project.pytester.makeconftest(
        """
        import sys

        def pytest_unconfigure():
            heavy = {"openai", "vcr", "httpx", "httpx2", "hypothesis", "yaml", "rich", "anyio"}
            print("loaded:", "callsheet" in sys.modules, sorted(heavy & sys.modules.keys()))
        """
    )
    project.pytester.makepyfile("def test_plain(): pass")
    assert "loaded: True []" in project.run(apart=True).outlines


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan"])
def test_a_run_that_calls_no_test_leaves_cassettes_alone(project, option, mode):
    project.write(ORDER.format(question="A"))
    project.run("--callsheet=record")
    assert project.run(option, f"--callsheet={mode}").ret == pytest.ExitCode.OK
    assert project.cassettes() == ["test_app/test_order.json"]


@pytest.mark.slow
@pytest.mark.skipif(pytest.version_tuple < (9,), reason="this pytest has no subtests")
def test_a_skipped_subtest_keeps_what_it_recorded_before(project):
    source = "def test_order(callsheet_run, subtests):\n    with subtests.test():\n        {}\n"
    for body in ("ask()", "pytest.skip()"):
        project.write(source.format(body))
        project.run("--callsheet=record")
        assert project.cassettes() == ["test_app/test_order.json"]
