"""A reading of the clock is bound by its distance from its own run's clock, and by nothing else."""

import json
import random
import time
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from email.utils import format_datetime
from zoneinfo import ZoneInfo

import freezegun
import pytest
import time_machine
from loopback import loop

from callsheet import CassetteMismatch, use_cassette

THEN = datetime(2026, 3, 2, 14, 5, 9, 250_000, ZoneInfo("Europe/Oslo"))
LATER = datetime(2027, 5, 21, 3, 41, 57, 810_000, ZoneInfo("Asia/Seoul"))  # In UTC it is still the day before.


@pytest.fixture
def replays(cassette, client):
    """Records with one text and replays with another. Gives the answer, which repeats the text."""

    def run(recorded, sent=None, then=THEN, later=LATER):
        with time_machine.travel(then, tick=False), use_cassette(cassette, "rerecord"):
            loop(client, f"It is {recorded()} here.")
        with time_machine.travel(later, tick=False), use_cassette(cassette):
            text = f"It is {(sent or recorded)()} here."
            assert json.loads(loop(client, text).removeprefix("Answer: "))["order"] == text

    return run


def local(layout, **shift):
    return lambda: (datetime.now() + timedelta(**shift)).strftime(layout)


READINGS = {
    "date": lambda: date.today(),
    "date in UTC": lambda: datetime.now(UTC).date(),
    "in thirty days": local("%F", days=30),
    "naive": lambda: datetime.now().isoformat(),
    "aware": lambda: datetime.now().astimezone().isoformat(),
    "third zone": lambda: datetime.now(ZoneInfo("America/Lima")).isoformat(),
    "Z": lambda: f"{datetime.now(UTC):%FT%TZ}",
    "in two hours": local("%F %H:%M", hours=2),
    "tomorrow at nine": local("%FT09:00:00", days=1),
    "zone's name": lambda: f"{datetime.now().astimezone():%F %T %Z}",
    "words": local("%A, %B %d, %Y at %I:%M %p"),
    "tomorrow in words": local("%a %d %b %Y", days=1),
    "weekday after": local("%F (%A)", days=3),
    "ordinal": lambda: f"{date.today():%B} {date.today().day}{'nd' if date.today().day == 2 else 'st'}",
    "HTTP": lambda: format_datetime(datetime.now(UTC), usegmt=True),
    "ctime": lambda: datetime.now().ctime(),
    "time of day": local("%H:%M"),
    "weekday": local("%A"),
    "month": local("%B %Y"),
    "year": local("%Y"),
    "month first": local("%m/%d/%Y"),
    "day first": local("%d.%m.%Y"),
    "basic": local("backup_%Y%m%dT%H%M%S"),
    "file's name": local("%F_%H-%M-%S.log"),
    "logging": lambda: f"{datetime.now():%F %T,%f}"[:-3],
    "repr": lambda: f"{datetime.now()!r} {date.today()!r}",
    "two in a name": lambda: f"report_{date.today()}_{date.today() + timedelta(9)}.csv",
    "opening hours": local("%F 09:00-17:00"),
    "epoch": lambda: int(time.time()),
    "rounded epoch": lambda: round(time.time()) + 3600,
    "epoch with a fraction": lambda: time.time(),
    "milliseconds": lambda: int(time.time() * 1000),
}


@pytest.mark.parametrize("reading", READINGS.values(), ids=READINGS)
def test_a_reading_replays_next_year_in_another_zone_and_is_echoed_as_todays(replays, reading):
    replays(reading)


WRONG = {
    "a day off": (local("%F"), local("%F", days=1)),
    "a day off in words": (local("%B %d, %Y", days=7), local("%B %d, %Y", days=8)),
    "a minute off": (local("%F %H:%M"), local("%F %H:%M", minutes=1)),
    "seconds off": (local("%FT%T", hours=1), local("%FT%T", hours=1, seconds=5)),
    "another hour of tomorrow": (local("%FT09:00", days=1), local("%FT10:00", days=1)),
    "a constant": (lambda: "2026-04-01", lambda: "2026-04-02"),
    "a constant for the clock": (local("%F"), lambda: "2027-01-01"),
    "another format": (local("%F"), local("%Y/%m/%d")),
    "short names": (local("%A"), local("%a")),
    "local for UTC": (lambda: f"{datetime.now(UTC):%F %T}", local("%F %T")),
    "opening hours a day off": (local("%F 09:00-17:00"), local("%F 09:00-17:00", days=1)),
    "the wrong weekday": (local("%A"), local("%A", days=1)),
    "the wrong year": (local("%Y", days=-400), local("%Y", days=-400)),
    "the wrong month": (local("%B %Y"), local("%B %Y", days=31)),
    "an id like an epoch": (lambda: int(time.time()) - 10**8, lambda: int(time.time()) - 10**8),
    "seconds for milliseconds": (lambda: int(time.time() * 1000), lambda: int(time.time())),
}


@pytest.mark.parametrize(("recorded", "sent"), WRONG.values(), ids=WRONG)
def test_what_is_not_equally_far_from_the_clock_fails(replays, recorded, sent):
    with pytest.raises(CassetteMismatch, match=r"turn 1 differs from the recording at input\[0\]"):
        replays(recorded, sent)


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ("2026-04-01 09:00", "2026-04-01 09:01"),
        ("2026-04-01T09:00:00+01:00", "2026-04-01T09:00:00+02:00"),
        ("2020-01-01 09:00 UTC", "2020-01-01 09:00 CET"),
    ],
)
def test_a_constant_that_is_edited_right_after_recording_fails(replays, recorded, sent):
    with pytest.raises(CassetteMismatch):
        replays(lambda: recorded, lambda: sent, later=THEN + timedelta(seconds=3))


def test_any_two_moments_bind(replays):
    rng = random.Random(14)
    zones = ["UTC", "America/St_Johns", "Pacific/Auckland", "Asia/Kolkata", "America/Los_Angeles"]
    for _ in range(12):
        then, later = (datetime.fromtimestamp(rng.uniform(1.7e9, 2.2e9), ZoneInfo(rng.choice(zones))) for _ in "ab")
        minutes = rng.randrange(-5000, 5000)
        replays(local("%FT%T, or %A %d %B %Y %H:%M:%S", minutes=minutes), then=then, later=later)


@contextmanager
def opened_at(moment, cassette, mode, real_seconds):
    """Gives a function that lets time pass, for the app and for the block alike."""
    with time_machine.travel(moment, tick=False) as clock, use_cassette(cassette, mode):

        def wait(seconds):
            clock.shift(seconds)
            real_seconds.append(real_seconds[-1] + seconds)

        yield wait


@pytest.fixture
def real_seconds(monkeypatch):
    from callsheet._origins import stopwatch

    readings = [time.monotonic() + 1000]  # The process has run for that long.
    monkeypatch.setattr(stopwatch, "_real_seconds", lambda: readings[-1])
    return readings


def test_the_clock_may_be_read_long_before_the_request(cassette, client, real_seconds):
    for moment, mode, seconds in ((THEN, "record", 40), (LATER, "replay", 0)):
        with opened_at(moment, cassette, mode, real_seconds) as wait:
            deadline = local("%FT%T", hours=1)()
            wait(seconds)
            assert deadline in loop(client, deadline)


@pytest.mark.parametrize(("shift", "is_bound"), [({}, True), ({"hours": 1}, False)])
def test_only_now_may_be_read_before_the_block(cassette, client, real_seconds, shift, is_bound):
    def run(moment, mode, seconds_before):
        with opened_at(moment, cassette, mode, real_seconds):
            return loop(client, local("%FT%T", seconds=-seconds_before, **shift)())

    run(THEN, "record", 200)
    if is_bound:
        assert "2027-05-21T03:41:50" in run(LATER, "replay", 7)
    else:
        with pytest.raises(CassetteMismatch):
            run(LATER, "replay", 7)


def test_it_follows_a_clock_that_is_frozen_inside_the_block(cassette, client):
    with use_cassette(cassette, "record"):
        loop(client, datetime.now().isoformat())
    with use_cassette(cassette), freezegun.freeze_time("2031-02-03 04:05:06") as frozen:
        assert "2031-02-03T04:05:06" in loop(client, frozen().isoformat())


@pytest.mark.parametrize("tick", [False, True])
@pytest.mark.parametrize("is_set_inside", [False, True])
@pytest.mark.parametrize(("recorded", "sent"), [("2026-01-31", "2026-01-30"), ("2026-01-01", "2025-12-31")])
def test_a_clock_that_is_set_to_midnight_was_never_on_the_day_before(
    cassette, client, tick, is_set_inside, recorded, sent
):
    def run(mode, text):
        contexts = [time_machine.travel(datetime(2026, 1, 1, tzinfo=UTC), tick=tick), use_cassette(cassette, mode)]
        with contexts[is_set_inside], contexts[not is_set_inside]:
            loop(client, text)

    run("record", recorded)
    with pytest.raises(CassetteMismatch):
        run("replay", sent)


def test_the_message_shows_the_real_change_and_not_the_date(cassette, client):
    def ask(rule):
        loop(client, instructions=f"Today is {date.today()}. {'Answer well. ' * 20}{rule}")

    with time_machine.travel(THEN), use_cassette(cassette, "record"):
        ask("Be brief.")
    with time_machine.travel(LATER), pytest.raises(CassetteMismatch) as caught, use_cassette(cassette):
        ask("Be kind.")
    assert 'Be brief."\n' in str(caught.value)
    assert 'Be kind."\n' in str(caught.value)
    assert "Today" not in str(caught.value)


def test_an_older_format_binds_nothing(cassette, client):
    with time_machine.travel(THEN), use_cassette(cassette, "record"):
        loop(client, str(date.today()))
    document = json.loads(cassette.read_text()) | {"callsheet": 2}
    for exchange in document["exchanges"]:
        del exchange["sent"]
    cassette.write_text(json.dumps(document))
    with time_machine.travel(LATER), pytest.raises(CassetteMismatch), use_cassette(cassette):
        loop(client, str(date.today()))
