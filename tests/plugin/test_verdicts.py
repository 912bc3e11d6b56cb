"""How a verdict reaches pytest's report: for unittest cases, after a test has returned, and in odd surroundings."""

import pytest

pytestmark = pytest.mark.slow

CASE = """
    import unittest
    from loopback import TOOL

    def leave_a_call_unanswered():
        client().responses.create(model="m", input="A", tools=[TOOL])

    @pytest.mark.callsheet
    class Orders(unittest.TestCase):
        {decorator}
        def test_order(self):
            {body}
"""
needs_subtests = pytest.mark.skipif(pytest.version_tuple < (9,), reason="this pytest has no subtests")


def write_case(project, *lines, decorator=""):
    project.write(CASE.format(decorator=decorator, body="\n            ".join(lines)))


@pytest.fixture
def recorded(project):
    write_case(project, "ask()")
    project.run("--callsheet=record").assert_outcomes(passed=1)
    return project


@pytest.mark.parametrize(
    ("lines", "decorator", "outcome"),
    [
        (["pass"], "", "failed"),
        (["with self.assertRaises(Exception): ask('B')"], "", "failed"),
        (["self.skipTest('not today')"], "", "skipped"),
        (["try: ask('B')", "except Exception: self.skipTest('offline')"], "", "failed"),
        (["self.fail()"], "@unittest.expectedFailure", "xfailed"),
        (["ask('B')"], "@unittest.expectedFailure", "failed"),
        (["pass"], "@pytest.mark.xfail(strict=True)", "xfailed"),
    ],
)
def test_a_unittest_case_gets_its_verdict_in_the_call(recorded, lines, decorator, outcome):
    write_case(recorded, *lines, decorator=decorator)
    result = recorded.run()
    result.assert_outcomes(**{outcome: 1})
    assert ("callsheet.CassetteMismatch" in result.stdout.str()) == (outcome == "failed")
    result.stdout.no_re_match_line(".*(entries are hidden|callsheet/_)")


def test_a_unittest_cases_own_failure_is_not_taken_for_a_bug_in_its_loop(project):
    write_case(project, "leave_a_call_unanswered()", "self.fail('its own words')")
    result = project.run("--callsheet=record")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*its own words"])
    result.stdout.no_fnmatch_line("*unanswered-call*")


def test_an_error_in_a_cleanup_does_not_hide_the_verdict(recorded):
    write_case(recorded, "self.addCleanup(lambda: 1 / 0)", "try: ask('B')", "except Exception: self.fail()")
    result = recorded.run()
    result.assert_outcomes(failed=1, errors=1)
    result.stdout.fnmatch_lines(["E*ZeroDivisionError*", "FAILED * - callsheet.CassetteMismatch*"])


@needs_subtests
def test_a_unittest_case_is_judged_after_its_last_subtest(recorded):
    write_case(recorded, "with self.subTest(): pass", "with self.subTest(): ask()")
    assert recorded.run().ret == pytest.ExitCode.OK
    write_case(recorded, "with self.subTest(): pass")
    recorded.run().stdout.fnmatch_lines(["E*CassetteMismatch*"])


def test_a_unittest_case_with_a_failed_subtest_records_nothing(project):
    write_case(project, "ask()", "with self.subTest(): self.fail()")
    project.run("--callsheet=record")
    [kept] = project.cassettes()
    assert kept.endswith(".json.failed")


def test_a_unittest_case_is_judged_even_if_another_plugin_makes_its_report(project):
    project.pytester.makeconftest(
        """
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_makereport(item, call):
            return pytest.TestReport.from_item_and_call(item, call)
        """
    )
    write_case(project, "leave_a_call_unanswered()")
    project.run("--callsheet=record").stdout.fnmatch_lines(["E*unanswered-call*"])


SHOP = """
    @pytest.fixture(scope="{scope}")
    def shop():
        {setup}
        yield
        {teardown}

    @pytest.mark.callsheet
    @pytest.mark.filterwarnings(
        "default"
    )
    def test_order(shop):
        {call}
"""


@pytest.mark.parametrize(
    ("scope", "silent"), [("function", "call"), ("function", "teardown"), ("module", "setup"), ("module", "teardown")]
)
def test_a_verdict_with_no_frame_of_its_own_points_at_the_test(project, scope, silent):
    steps = {name: f"ask({name!r})" for name in ("setup", "call", "teardown")}
    project.write(SHOP.format(scope=scope, **steps))
    project.run("--callsheet=record").assert_outcomes(passed=1)
    project.write(SHOP.format(scope=scope, **{**steps, silent: "pass"}))
    line = (project.path / "test_app.py").read_text().splitlines().index("def test_order(shop):") + 1
    result = project.run()
    result.stdout.fnmatch_lines([">   def test_order(shop):", "E*Mismatch*", f"test_app.py:{line}: CassetteMismatch"])
    result.stdout.no_fnmatch_line("*entries are hidden*")


def test_an_unusable_cassette_points_at_the_test(recorded):
    [name] = recorded.cassettes()
    (recorded.path / "cassettes" / name).write_text("{")
    recorded.run().stdout.fnmatch_lines([">   def test_order(self):", "E*CassetteError*"])


WANDERING = """
    import os
    from loopback import TOOL

    @pytest.mark.callsheet
    def test_order(tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        {then}
        client().responses.create(model="m", input="A", tools=[TOOL])
"""


@pytest.mark.parametrize("then", ["pass", "tmp_path.rmdir()"], ids=["changed", "deleted"])
def test_a_failure_is_reported_whatever_became_of_the_working_directory(project, monkeypatch, then):
    project.write(WANDERING.format(then=then), "tests/test_app.py")
    project.pytester.syspathinsert()
    monkeypatch.chdir(project.pytester.mkdir("elsewhere"))
    result = project.run("../tests", "--callsheet=record")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["E*unanswered-call*", "E*Rerun: pytest ../tests/test_app.py::test_order", "E*is kept in*", "*recorded 1 *"]
    )


def test_the_command_for_a_test_is_made_without_a_blocking_call(project):
    project.write(
        """
        import os
        from callsheet import _settings

        def test_order():
            with pytest.MonkeyPatch.context() as patch:
                for name in ("getcwd", "stat", "lstat", "path.abspath", "path.relpath", "path.realpath"):
                    patch.setattr(f"os.{name}", None)
                command = _settings.current().test_command()
            assert command == "pytest test_app.py::test_order"
        """
    )
    project.run().assert_outcomes(passed=1)


LOSSES = {
    "_autouse": "del fixture._autouse",
    "baseid": "del fixture.baseid",
    "name2fixturedefs": "item._fixtureinfo = SimpleNamespace(argnames=item._fixtureinfo.argnames)",
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_pytest_that_lacks_a_name_fails_only_the_tests_that_ask_for_a_cassette(project, server, name):
    project.pytester.makeconftest(
        f"""
        from types import SimpleNamespace
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_itemcollected(item):
            [fixture] = item._fixtureinfo.name2fixturedefs[item.name.removeprefix("test_")]
            {LOSSES[name]}
        """
    )
    for stem, marker, body in (("marked", "@pytest.mark.callsheet", "ask()"), ("plain", "", "pass")):
        source = f"@pytest.fixture(scope='module')\ndef {stem}(): {body}\n{marker}\ndef test_{stem}({stem}): pass\n"
        project.write(source, f"test_{stem}.py")
    result = project.run("--callsheet=record")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(
        [f"callsheet can't give this test a cassette on pytest *no `{name}`*", "*Fix: upgrade*"]
    )
    assert server.received == []
