"""A mismatch offers the narrowest cure first, and the summary shows a shared edit once."""

import re

import pytest
from loopback import loop

from callsheet import CassetteMismatch, use_cassette


@pytest.fixture
def hint(cassette, client):
    """Gives what a mismatch says to ignore, and a function that replays with that."""

    def run(request_with, recorded, sent):
        with use_cassette(cassette, "record"):
            loop(client, **request_with(recorded))
        with pytest.raises(CassetteMismatch) as caught, use_cassette(cassette):
            loop(client, **request_with(sent))
        lines = str(caught.value).splitlines()
        assert re.search(r"(?s)(ignore=.*)?\n  If it is an edit.*\n  Re-record", str(caught.value))
        ignore = next((eval(line.partition("ignore=")[2]) for line in lines if "meant to vary" in line), None)

        def replay(value):
            with use_cassette(cassette, ignore=ignore):
                return loop(client, **request_with(value))

        return ignore, replay

    return run


def in_instructions(value):
    return {"instructions": f"Be brief. The build is {value}. It ends on 2031-01-01."}


@pytest.mark.parametrize(
    "values",
    [
        ("2020-03-02", "2021-11-30", "2022-01-01"),
        ("March 2, 2020", "November 30, 2021", "May 5, 2022"),
        ("7", "812", "55"),
        ("run-3fa9c1d2", "run-0b77e4aa", "run-12345678"),
        ("v1.2.3", "v1.4.0", "v2.0.11"),
    ],
)
def test_one_value_in_the_instructions_gets_a_pattern_for_just_that(hint, values):
    ignore, replay = hint(in_instructions, *values[:2])
    assert [type(selector) for selector in ignore] == [re.Pattern]
    replay(values[2])
    with pytest.raises(CassetteMismatch):
        replay(f"{values[2]}. It began on 2019-01-01")
    assert not ignore[0].search("It ends on 2031-01-01.")


@pytest.mark.parametrize(
    "values",
    [
        ("job-3fa9c1d2", "job-0b77e4aa", "job-99aa00bb"),
        ("T-1234", "T-77", "T-5"),
        ("48213", "90210", "11111"),
        ("QXJWRT", "B7KD2M", "ZZ9PLA"),
        ("aZ3kP9qLm2Xc7Rt1", "Hh5uY0wEe8Nn4Vb6", "k2Jd8sLq0PzX5mWc"),
    ],
)
def test_a_value_that_the_model_repeats_gets_a_narrow_pattern_that_reaches_the_reply(hint, values):
    ignore, replay = hint(lambda name: {"question": f"Book 2 seats for {name}"}, *values[:2])
    assert values[2] in replay(values[2])
    assert not ignore[0].search("Book 2 seats")


def test_an_ignored_match_does_not_hide_the_real_change(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, instructions=f"T-1 {'and so on ' * 20}Be brief.")
    with pytest.raises(CassetteMismatch, match="Be kind"), use_cassette(cassette, ignore=[r"re:T-\d+"]):
        loop(client, instructions=f"T-2 {'and so on ' * 20}Be kind.")


@pytest.mark.parametrize("values", [("red", "blue"), ("7", "7 or 8")])
def test_an_edit_of_words_gets_no_pattern(hint, values):
    assert hint(in_instructions, *values)[0] is None


MANY = """
    @pytest.fixture(scope="module")
    def greeting():
        return ask("Hello.", instructions="{rule}")

    @pytest.mark.callsheet
    @pytest.mark.parametrize("n", range(4))
    def test_orders(n):
        assert "shipped" in ask(f"Order {{n}}", instructions=f"You serve shop {{n}}. {rule}")

    @pytest.mark.callsheet
    @pytest.mark.parametrize("n", range(2))
    def test_greeting(greeting, n):
        assert "Hello." in greeting
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_one_edit_is_shown_once_and_accepted_with_one_command(project, server, monkeypatch, workers):
    def run(*args):
        return project.run(*workers, *args, apart=bool(workers))

    project.write(MANY.format(rule="Be brief."))
    project.run("--callsheet=record").assert_outcomes(passed=6)
    project.write(MANY.format(rule="Be kind."))
    monkeypatch.delenv("OPENAI_API_KEY")
    run("test_app.py").stdout.fnmatch_lines(
        [
            "callsheet: 6 tests failed on the same change, at instructions",
            '    - "*Be brief."',
            '    + "*Be kind."',
            "  If you meant it, *: pytest test_app.py --callsheet=accept",
        ],
        consecutive=True,
    )

    result = run("--callsheet=accept")
    result.assert_outcomes(passed=6)
    result.stdout.fnmatch_lines(
        ["callsheet: accepted 10 changed requests in 5 cassettes", "  At instructions, in 5 cassettes"]
    )
    result = project.run()
    result.assert_outcomes(passed=6)
    result.stdout.fnmatch_lines(["callsheet: advice: *stale-recording*"])
    assert len(server.received) == 10


@pytest.mark.slow
def test_a_mismatch_that_a_test_expects_is_not_in_the_summary(project):
    project.write(
        """
        from callsheet import CassetteMismatch, use_cassette

        @pytest.mark.parametrize("n", range(2))
        def test_strictness(n):
            with use_cassette(f"{n}.json", "record"):
                ask("A")
            with pytest.raises(CassetteMismatch), use_cassette(f"{n}.json"):
                ask("B")
        """
    )
    result = project.run()
    result.assert_outcomes(passed=2)
    assert "same change" not in result.stdout.str()
