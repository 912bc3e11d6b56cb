"""What a fuzzer says of its own work: `Reach`, `must_reach`, `seconds` and `FuzzFailure.others`."""

import inspect

import pytest
from hypothesis import strategies as st
from hypothesis.errors import UnsatisfiedAssumption
from shop import TEXT, WHOLE, Hidden, directly, each_fuzzer, failure_of, quick_loop, serve, through_the_loop, tool

from callsheet import Call, fuzz_loop, simulate
from callsheet._fuzz.budget import Budget

pytestmark = pytest.mark.slow

NO_ROWS = Hidden()


def tidy(text):
    return text.strip()


def archive(text):
    return {"archived": text}


@tool(folder=TEXT)
def close_folder(folder):
    if not NO_ROWS.has(tidy(folder)):
        return {"error": "no such folder"}
    result = archive(folder)
    return {"closed": result}


@tool(text=TEXT)
def echo(text):
    return text + "!"


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


@each_fuzzer
def test_a_handler_that_always_ends_early_is_named_with_its_lines_and_a_cure(fuzz):
    reach = fuzz(close_folder)
    early = line_of(close_folder, "no such folder")
    [missed] = reach.missed
    assert missed.endswith(f"test_reach_reports.py:{early + 1}-{early + 2}")
    assert f'test_reach_reports.py:{early} (return {{"error": "no such folder"}})' in str(reach)
    cure = '{"folder": st.just(...)}'
    if fuzz is through_the_loop:
        cure = f'{{"close_folder": {cure}}}'
    assert str(reach).endswith(f"Try values={cure}")


@tool(note=TEXT, folder=TEXT)
def annotate_folder(note, folder):
    name = tidy(folder)
    exists = NO_ROWS.has(name)
    if not exists:
        return {"error": "no such folder"}
    return {"noted": note}


def test_the_cure_names_the_argument_that_a_checked_variable_was_made_from():
    assert str(directly(annotate_folder)).endswith('Try values={"folder": st.just(...)}')


def test_no_other_argument_is_offered_as_a_cure_where_values_gives_the_one_that_matters():
    report = str(directly(annotate_folder, values={"folder": st.just("inbox")}))
    assert report.endswith("never ran")


@each_fuzzer
def test_runs_and_calls_are_counted(fuzz):
    calls = []
    runs = []

    @tool(text=TEXT)
    def note(text):
        calls.append(text)

    reach = fuzz(note, invariant=lambda *_: runs.append(None))
    assert (reach.runs, dict(reach.calls), reach.missed) == (len(runs), {"note": len(calls)}, [])
    assert str(reach) == f"{len(runs)} runs made {len(calls)} calls, and reached every line."


def test_a_handler_that_only_ever_raised_what_it_may_has_not_been_tested():
    @tool(key=TEXT)
    def fetch(key):
        return NO_ROWS.all()[len(key)]

    assert 'fetch: every call raised IndexError. Try values={"key"' in str(directly(fetch, raises=IndexError))


@each_fuzzer
def test_a_handler_whose_every_output_was_an_error_is_named(fuzz):
    @tool(key=TEXT)
    def fetch(key):
        return {"error": "service says no"}

    assert 'fetch: every output was an error, such as {"error": "service says no"}' in str(fuzz(fetch))


@pytest.mark.parametrize(
    ("definition", "options", "said"),
    [
        (close_folder.definition, {}, "never called close_folder (named in exclude=)"),
        (
            {
                "type": "custom",
                "name": "sql",
                "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
            },
            {},
            "never called sql (a Lark grammar needs values=)",
        ),
        (
            {"type": "function", "name": "archive", "parameters": {}},
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "echo"}]}},
            "never called archive (tool_choice never allowed it)",
        ),
        (
            {"type": "video_read", "execution": "client"},
            {},
            "never called video_read (the simulated model can't call this kind)",
        ),
        (
            {"type": "function", "name": "archive", "parameters": {}, "allowed_callers": ["programmatic"]},
            {},
            "never called archive (only a program may call it, and programmatic_tool_calling is not declared)",
        ),
    ],
    ids=["excluded", "lark", "tool_choice", "video", "program"],
)
def test_a_tool_that_was_never_called_is_named_with_the_reason(definition, options, said):
    reach = quick_loop(lambda: serve(echo, more_tools=[definition], **options), exclude=["close_folder"], max_rounds=1)
    assert said in str(reach)
    assert sorted(count > 0 for count in reach.calls.values()) == [False, True]


def test_a_tool_that_the_server_runs_is_no_gap():
    reach = quick_loop(lambda: serve(echo, more_tools=[{"type": "web_search"}]), max_rounds=1)
    assert str(reach).endswith("reached every line.")


@each_fuzzer
def test_must_reach_names_only_what_never_ran(fuzz):
    fuzz(close_folder, must_reach=[close_folder, tidy])
    failure = failure_of(fuzz, close_folder, must_reach=[tidy, archive])
    assert str(failure).startswith("must_reach: archive never ran\n")
    assert "Try values=" in str(failure)


@pytest.mark.parametrize("member", ["archive", len])
def test_must_reach_refuses_what_it_could_not_watch(member):
    with pytest.raises(TypeError, match="must_reach takes functions"):
        directly(echo, must_reach=[member])


def assume(condition):
    """Hypothesis's own warns outside its search."""
    if not condition:
        raise UnsatisfiedAssumption


@each_fuzzer
def test_a_search_whose_every_example_was_turned_down_fails(fuzz):
    assert "so nothing was tested" in str(failure_of(fuzz, echo, invariant=lambda *_: assume(False)))


def test_a_search_with_some_examples_turned_down_passes():
    assert directly(echo, invariant=lambda arguments, _: assume(arguments["text"])).runs > 1


@pytest.fixture
def takes_a_second(monkeypatch):
    """An invariant that moves the search's clock. Nothing else does, so the machine's speed plays no part."""
    seconds = 0

    def invariant(*_):
        nonlocal seconds
        seconds += 1
        return seconds < 1000

    monkeypatch.setattr(Budget, "_now", staticmethod(lambda: seconds))
    return invariant


@each_fuzzer
def test_seconds_ends_a_search_that_max_examples_would_not(fuzz, takes_a_second):
    assert fuzz(echo, seconds=150, max_examples=10**9, invariant=takes_a_second).runs == 150


def test_seconds_goes_on_where_max_examples_would_stop(takes_a_second):
    assert directly(echo, seconds=300, max_examples=0, invariant=takes_a_second).runs == 300


@each_fuzzer
def test_seconds_that_end_before_the_known_examples_do_are_remarked_on(fuzz):
    assert "the seconds ran out before all the" in str(fuzz(echo, seconds=1e-9))


@pytest.mark.parametrize("seconds", [0, -1, "5", float("inf")])
def test_bad_seconds_are_named(seconds):
    with pytest.raises(ValueError, match="seconds must be"):
        fuzz_loop(lambda: serve(echo), seconds=seconds)


@tool(size=WHOLE | {"minimum": 0, "maximum": 50})
def pack(size):
    if size > 20:
        return [][size]
    return 100 // size


def test_each_bug_of_a_handler_comes_shrunk_and_the_first_names_the_rest():
    first = failure_of(directly, pack)
    [other] = first.others
    assert (first.example, other.example) == ({"size": 0}, {"size": 21})
    assert isinstance(other.__cause__, IndexError)
    assert f"found 1 more bug, in FuzzFailure.others:\n\n2. {other}" in str(first)


def test_each_bug_of_a_loop_comes_with_a_script_that_shows_it():
    first = failure_of(through_the_loop, pack)
    failures = [first, *first.others]
    assert sorted(type(each.__cause__).__name__ for each in failures) == ["IndexError", "ZeroDivisionError"]
    for failure in failures:
        assert failure.example in ([Call("pack", {"size": 0})], [Call("pack", {"size": 21})])
        with pytest.raises(type(failure.__cause__)), simulate(failure.example):
            serve(pack)


@each_fuzzer
def test_one_line_that_fails_with_many_messages_is_one_bug(fuzz):
    @tool(text=TEXT)
    def parse(text):
        raise ValueError(text)

    assert failure_of(fuzz, parse).others == []


def test_crashes_that_a_loop_wraps_in_one_error_are_told_apart():
    def app():
        try:
            return serve(pack)
        except Exception as error:
            raise RuntimeError("a tool failed") from error

    assert len(failure_of(quick_loop, app).others) == 1
