"""What a user sees in a real pytest run, and how their Hypothesis settings are followed."""

import os
import tempfile

import pytest

from callsheet._fuzz.profile import key_for

HEADER = """
import pytest
from callsheet import afuzz_handler, fuzz_handler

TOOL = {"name": "divide", "parameters": {"properties": {"n": {"type": "integer"}}, "required": ["n"]}}
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # Hypothesis would switch to a profile with no seed and no database.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source, *options):
        pytester.makepyfile(test_app=HEADER + source)
        return pytester.runpytest_subprocess("-p", "_hypothesis_pytestplugin", *options)

    return run


@pytest.mark.slow
def test_the_report_shows_the_handler_and_nothing_of_ours(run):
    source = """
def divide(n):
    return 10 // n

def test_sync():
    fuzz_handler(TOOL, divide)

@pytest.mark.asyncio
async def test_async():
    await afuzz_handler(TOOL, divide)

def test_bad_schema():
    fuzz_handler({"name": "divide", "parameters": {"type": "dict"}}, divide)
"""
    result = run(source, "-p", "pytest_asyncio.plugin")
    result.assert_outcomes(failed=3)
    report = [
        ">*return 10 // n",
        "E * ZeroDivisionError: *",
        "E * callsheet.FuzzFailure: divide raised ZeroDivisionError: *",
        "E * Arguments: {'n': 0}",
        "E * Fix: * raises=ZeroDivisionError.",
        "E * divide(n=0)",
    ]
    result.stdout.fnmatch_lines([*report, *report, "E * callsheet.UnsupportedSchema: tool 'divide', at #/type: *"])
    result.stdout.no_re_match_line(r".*(_fuzz|_schema|hypothesis)[/\\]")


@pytest.mark.slow
def test_a_checkout_under_the_temporary_folder_is_protected_and_tmp_path_is_not(run, pytester):
    source = """
import openai
from pathlib import Path

def test_checkout():
    fuzz_handler(TOOL, lambda n: Path("wrecked").write_text(""))

def test_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fuzz_handler(TOOL, lambda n: Path("fine").write_text(""), max_examples=5)

def test_the_sdk_may_probe_the_machine():
    def handler(n):
        return list(openai.OpenAI(api_key="a", base_url="http://127.0.0.1:9").default_headers)

    fuzz_handler(TOOL, handler, max_examples=1)
"""
    result = run(source, "-p", "callsheet")
    result.assert_outcomes(failed=1, passed=2)
    result.stdout.fnmatch_lines(["E * divide tried to write to '*wrecked', which was refused"])
    assert not (pytester.path / "wrecked").exists()


@pytest.mark.slow
def test_the_root_and_the_folder_that_pytest_ran_in_are_both_protected(run, pytester, monkeypatch):
    root, elsewhere = pytester.mkdir("root"), pytester.mkdir("elsewhere")
    source = f"""
@pytest.mark.parametrize("folder", [{str(root)!r}, {str(elsewhere)!r}])
def test_write(folder):
    fuzz_handler(TOOL, lambda n: open(folder + "/wrecked", "w").close())
"""
    monkeypatch.chdir(elsewhere)
    run(source, "-p", "callsheet", f"--rootdir={root}", "../test_app.py").assert_outcomes(failed=2)
    assert not list(pytester.path.rglob("wrecked"))


@pytest.mark.slow
def test_with_the_plugin_disabled_a_checkout_is_still_protected(run, pytester, monkeypatch):
    monkeypatch.delenv("PWD", raising=False)
    source = """
import os, tempfile
from pathlib import Path

def test_above_the_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fuzz_handler(TOOL, lambda n: (Path(__file__).parent.parent / "wrecked").write_text(""))

def test_a_temporary_file():
    fuzz_handler(TOOL, lambda n: tempfile.NamedTemporaryFile().close(), max_examples=1)
"""
    (pytester.mkdir("tests") / "test_inner.py").write_text(HEADER + source)
    result = run("", "-p", "no:callsheet")
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["E * tried to write to '*wrecked', which was refused", "E * Fix: *`-p callsheet`*"])
    assert not (pytester.path / "wrecked").exists()


@pytest.mark.slow
def test_with_the_plugin_disabled_the_shells_folder_is_protected(run, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("PWD", folder)
        source = f"def test_write(): fuzz_handler(TOOL, lambda n: open({folder!r} + '/wrecked', 'w').close())"
        run(source, "-p", "no:callsheet").assert_outcomes(failed=1)
        assert os.listdir(folder) == []


@pytest.mark.slow
def test_the_profile_and_the_seed_are_followed(run, pytester):
    pytester.makeconftest("import hypothesis; hypothesis.settings.register_profile('few', max_examples=7)")
    source = """
from hypothesis import currently_in_test_context

def test_calls():
    calls = []
    fuzz_handler(TOOL, lambda n: calls.append((n, currently_in_test_context())))
    print("\\ndrawn", *[n for n, is_drawn in calls if is_drawn])
"""

    def drawn(seed):
        lines = run(source, "-s", "--hypothesis-profile=few", f"--hypothesis-seed={seed}").outlines
        return next(line.split()[1:] for line in lines if line.startswith("drawn"))

    first = drawn(1)
    assert len(first) == 7
    assert first == drawn(1) != drawn(2)


@pytest.mark.slow
def test_the_database_replays_a_failure_and_keeps_handlers_apart(run):
    source = """
def sound(n):
    return n

def rare(n):
    assert n // 10 not in (4, 5, 6, 7, 8)

def test_both():
    fuzz_handler(TOOL, sound, max_examples=5)
    fuzz_handler(TOOL, rare, max_examples=COUNT)
"""
    run(source.replace("COUNT", "1")).assert_outcomes(passed=1)
    run(source.replace("COUNT", "2000")).assert_outcomes(failed=1)
    run(source.replace("COUNT", "1")).stdout.fnmatch_lines(["E * rare(n=40)"])


@pytest.mark.slow
def test_the_database_keeps_tests_apart(run):
    source = """
def rare(n):
    assert n // 10 not in (4, 5, 6, 7, 8)

@pytest.mark.parametrize("count", [COUNT, 1], ids=["first", "second"])
def test_it(count):
    fuzz_handler(TOOL, rare, max_examples=count)
"""
    for count in ("2000", "1"):
        run(source.replace("COUNT", count), "-p", "callsheet").assert_outcomes(failed=1, passed=1)


def test_two_lambdas_in_one_test_have_their_own_keys_in_the_database():
    assert key_for(lambda n: n + n) != key_for(lambda n: n * n)
    assert key_for(lambda n: n + n) == key_for(lambda n: n + n)
