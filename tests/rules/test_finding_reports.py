import pytest
from rules.made_up import NEXT, USER, call, http, message, output, sound_loop, streamed, tool, transcript, turn

from callsheet import History, check
from callsheet._history import raw_history
from callsheet._report.findings import describe
from callsheet._text import clip, plain


def told(*exchanges, **options):
    history = History.from_exchanges(exchanges)
    return describe(check(history, **options), raw_history(history))


def test_a_transcript_shows_each_item_once_and_each_call_beside_its_output():
    first, second = sound_loop(instructions="Be brief.", tools=[tool()])
    lookup = http("GET", "/forecast?key=hunter2")
    assert transcript(
        raw_history(History.from_exchanges([first | {"status": 429, "response": None}, first, lookup, second]))
    ) == (
        "turn 1  gpt-5.5\n"
        "  instructions Be brief.\n"
        "  tools        get_weather\n"
        "  user         Weather in Tokyo?\n"
        "  429\n"
        "turn 1  gpt-5.5, retry, 12 tokens\n"
        "  reasoning    (not shown by the API)\n"
        '  call         get_weather({"city": "city 1"})  [call_1]\n'
        '  output       {"celsius": 1}\n'
        "http  GET 127.0.0.1/v1/forecast  200\n"
        "turn 2  gpt-5.5, 12 tokens\n"
        "  assistant    Sunny.\n"
        "total  2 turns, 1 call, 24 tokens (20 in, 4 out)"
    )


def test_a_cut_stream_and_a_stray_output_are_shown():
    text = transcript(
        raw_history(History.from_exchanges([streamed(turn([USER], [call()]), cut=True), turn([output(9)])]))
    )
    assert "the response was never seen to end" in text
    assert '{"celsius": 9}  [call_9]' in text


def test_a_failure_starts_with_the_finding_and_ends_with_the_transcript():
    lines = told(turn([USER], [call()]), turn([USER, call(), NEXT])).splitlines()
    assert lines[0] == "missing-tool-output: turn 2 sends no output for get_weather (call_id call_1)"
    assert lines[-4:] == [
        "  output       (none)",
        "turn 2  gpt-5.5",
        "  user         And tomorrow?",
        "  !            missing-tool-output",
    ]


def test_a_failure_is_bounded_however_long_the_run():
    chat = [turn([{"role": "user", "content": f"{n} " * 5000}], [message(n)]) for n in range(60)]
    text = told(*chat, turn([USER], [call(n, "x" * 5000) for n in range(300)]), *chat)
    assert len(text.splitlines()) <= 50
    assert len(text) < 8000
    assert "and 291 more findings: 291 unanswered-call" in text
    assert "turn 61  " in text


def test_the_way_out_is_given_where_there_is_one():
    assert 'allow=["duplicate-tool-output"]' in told(turn([call(), output(), output()]))
    assert "`deny` names not-strict" in told(turn([USER], tools=[tool(strict=False)]), deny=["not-strict"])
    assert "allow" not in told(turn([call()]))


def test_recorded_text_cannot_drive_the_terminal():
    nasty = "\x1b[2J\r\x07\x9b\u202e\ud800"
    asked = call(name=nasty, call_id=nasty, arguments=nasty)
    history = History.from_exchanges([turn(nasty, [asked, message(text=nasty)], model=nasty), turn([asked])])
    for text in (describe(check(history), raw_history(history)), transcript(raw_history(history), check(history))):
        assert r"\x1b[2J\r\x07\x9b\u202e\ud800" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("text", ["날씨가 맑아요", "👩‍👩‍👧 ☀️", "می‌خواهم", "[bold]x[/bold]"])
def test_ordinary_text_stays_readable(text):
    assert plain(text) == text


def test_clip():
    assert [clip("abcdef", width) for width in (6, 5, 2)] == ["abcdef", "ab...", ".."]
