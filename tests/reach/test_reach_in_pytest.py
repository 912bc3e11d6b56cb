"""The summary, the progress line, `--callsheet-seconds` and the default recordings, in real pytest runs."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from shared_data import ROOT

FUZZED = """
    from callsheet import fuzz_handler

    def rows():
        return []

    def refund(order: str) -> str:
        if order.encode() not in rows():
            return "unknown"
        return "refunded"

    def shout(text: str) -> str:
        return text.upper()

    def test_refund():
        fuzz_handler(refund, max_examples=5)

    def test_shout():
        fuzz_handler(shout, max_examples=5)
"""


@pytest.mark.parametrize("options", [(), pytest.param(("-p", "xdist", "-n", "2"), marks=pytest.mark.slow)], ids=str)
def test_the_summary_has_one_line_for_the_fuzzer_that_left_something_out(project, options):
    project.write(FUZZED)
    result = project.run(*options, apart=bool(options))
    result.assert_outcomes(passed=2)
    start = result.outlines.index("callsheet: 1 fuzzer passed, but left something out")
    assert result.outlines[start + 1] == (
        '  test_app.py::test_refund: refund: every call ended at test_app.py:11 (return "unknown"), '
        'and test_app.py:12 never ran. Try values={"order": st.just(...)}'
    )
    assert "test_shout" not in result.stdout.str()


def test_the_summary_is_quiet_when_all_was_reached(project):
    project.write(FUZZED)
    result = project.run("-k", "shout")
    result.assert_outcomes(passed=1)
    assert "callsheet:" not in result.stdout.str()


def test_an_output_cant_write_to_the_terminal(project):
    project.write("""
        from callsheet import fuzz_handler

        def test_it():
            def fetch(key: str) -> str:
                return "Error" + chr(27) + "[2J" + chr(10) + "1 passed"
            fuzz_handler(fetch, max_examples=0)
    """)
    printed = project.run().stdout.str()
    assert "every output was an error" in printed
    assert "\x1b[2J" not in printed
    assert "\n1 passed" not in printed


@pytest.mark.slow
def test_seconds_from_the_command_line_yield_to_the_argument(project):
    project.write("""
        import time
        from callsheet import fuzz_handler

        def shout(text: str) -> str:
            return text.upper()

        def test_flag():
            assert "seconds ran out" in str(fuzz_handler(shout))

        def test_argument():
            began = time.monotonic()
            fuzz_handler(shout, seconds=0.5)
            assert time.monotonic() - began >= 0.5
    """)
    project.run("--callsheet-seconds=0.000001").assert_outcomes(passed=2)


@pytest.mark.parametrize("seconds", ["0", "soon", "nan"])
def test_bad_seconds_are_a_usage_error(project, seconds):
    result = project.run(f"--callsheet-seconds={seconds}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "--callsheet-seconds" in result.stderr.str()


def test_the_modules_cassettes_are_the_default_recordings(project):
    folder = project.path / "cassettes/test_app"
    shutil.copytree(ROOT / "cassettes/examples/test_orders", folder)
    (folder / "test_cut.json").write_text('{"callsheet": 2, "exch')
    project.write("""
        from callsheet import fuzz_handler

        def tried(**options):
            seen = set()
            def lookup_order(order_id: str) -> None:
                seen.add(order_id)
            return seen, str(fuzz_handler(lookup_order, max_examples=0, **options))

        def test_default():
            seen, report = tried()
            assert "ORD-1042" in seen
            assert "a recording was not used" in report and "test_cut.json" in report

        def test_none():
            assert "ORD-1042" not in tried(recordings=[])[0]
    """)
    project.run().assert_outcomes(passed=2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_search_shows_progress_on_a_terminal_only(project):
    project.write(FUZZED)
    command = [sys.executable, "-m", "pytest", "-p", "callsheet", "-k", "shout", "--callsheet-seconds=3"]
    environment = os.environ | {"TERM": "xterm"}

    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen(command, cwd=project.path, env=environment, stdout=terminal):
        os.close(terminal)
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b" s of 3" in shown
    assert shown.rindex(b"\x1b[?7l\x1b[K") > shown.rindex(b"fuzzing:"), "the line was not wiped"

    piped = subprocess.run(command, cwd=project.path, env=environment, capture_output=True, check=True)
    assert b"fuzzing:" not in piped.stdout
