"""Reading a schedule as a CronJob does, and its times when the clocks change."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.errors import Refusal
from jobferry.schedules.ticks import Ticks


def following(schedule, start, count=3, zone=None):
    ticks = Ticks.of(schedule, zone)
    found = islice(ticks.after(datetime.fromisoformat(start).astimezone(UTC)), count)
    return " ".join(f"{one.astimezone(ticks.zone):%d.%H:%M%z}"[:11] for one in found)


@pytest.mark.parametrize(
    ("schedule", "times"),
    [
        ("@weekly", "03.00:00+00 10.00:00+00 17.00:00+00"),
        (" 0\t9 ? * mon-FRI ", "01.09:00+00 04.09:00+00 05.09:00+00"),
        ("5/20 * * * *", "01.00:05+00 01.00:25+00 01.00:45+00"),
        # Either kind of day will do, also where one is a step.
        ("0 0 2 * 1", "02.00:00+00 04.00:00+00 11.00:00+00"),
        ("0 0 */2 * 1", "03.00:00+00 04.00:00+00 05.00:00+00"),
        ("0 0 */1 * 1", "04.00:00+00 11.00:00+00 18.00:00+00"),
    ],
)
def test_the_forms_of_a_schedule(schedule, times):
    assert following(schedule, "2027-01-01T00:00Z") == times


@pytest.mark.parametrize(
    ("schedule", "start", "times"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", "27.02:30+01 28.03:00+02 29.02:30+02"),
        ("30 2 * * *", "2027-10-30T00:00Z", "30.02:30+02 31.02:30+02 01.02:30+01"),
        ("30 2 * * *", "2027-10-31T02:10+01:00", "01.02:30+01 02.02:30+01 03.02:30+01"),
        ("30 * * * *", "2027-10-31T00:00Z", "31.02:30+02 31.02:30+01 31.03:30+01"),
    ],
)
def test_a_fixed_time_comes_once_on_the_days_when_the_clocks_change(schedule, start, times):
    assert following(schedule, start, zone="Europe/Oslo") == times


@pytest.mark.parametrize(
    ("schedule", "zone", "words"),
    [
        ("61 * * * *", None, "bad minute"),
        ("0 0 31 2 *", None, "bad day-of-month"),
        ("0 0 0 * * *", None, "five fields"),
        ("@every 1h", None, "@daily"),
        ("*/0 * * * *", None, "bad minute"),
        *(("@daily", zone, "no time zone") for zone in ("Oslo", "Local", "Europe", "../etc/passwd", "/UTC")),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(schedule, zone, words):
    with pytest.raises(Refusal, match=words):
        Ticks.of(schedule, zone)


@given(
    st.sampled_from(["30 2 * * *", "0,45 1-3 * * 0", "*/20 * * * *", "15 */2 * * *", "0 0 1 * *"]),
    st.sampled_from([("Europe/Oslo", 3, 28), ("Europe/Oslo", 10, 31), ("Australia/Lord_Howe", 4, 3)]),
    st.integers(-3000, 3000),
    st.integers(0, 3000),
)
def test_the_latest_tick_is_the_same_from_wherever_it_is_looked_for(schedule, change, offset, minutes):
    ticks, day = Ticks.of(schedule, change[0]), datetime(2027, *change[1:], tzinfo=UTC)
    since = day + timedelta(minutes=offset)
    now, walked = since + timedelta(minutes=minutes), islice(ticks.after(day - timedelta(days=3)), 600)
    assert ticks.latest(since, now) == max((one for one in walked if since < one <= now), default=None)
