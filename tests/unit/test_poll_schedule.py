from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from jobferry.dispatch.poll_schedule import PollSchedule

ROUNDING = 1e-6


def polls(pacer, wishes):
    """The times of the polls, where each wish names its kind and how long after the last poll it comes."""
    times = [0]
    pacer.polled(0)
    for kind, pause in wishes:
        times.append(pacer.next_poll(**{kind: times[-1] + pause}))
        pacer.polled(times[-1])
    return times


@given(
    st.sampled_from([5, 30, 300]),
    st.lists(
        st.tuples(st.sampled_from(["urgent", "for_reason"]), st.sampled_from([0, 0, 0, 3, 400])), min_size=40
    ),
)
def test_polls_keep_to_the_floor_the_interval_and_the_budget(interval, wishes):
    gaps = [
        (later, later - earlier) for earlier, later in pairwise(polls(PollSchedule(interval, 0.5), wishes))
    ]
    assert all(0.5 - ROUNDING <= gap <= interval + ROUNDING for _, gap in gaps)
    early = [time for time, gap in gaps if gap < interval - ROUNDING]
    for (first, start), (last, end) in combinations(enumerate(early), 2):
        assert last - first + 1 <= 10 + (end - start) / 10 + ROUNDING


def test_ten_early_polls_come_at_once_and_then_one_in_ten_seconds():
    assert polls(PollSchedule(30, 0), [("urgent", 0)] * 12)[1:] == [0] * 10 + [10, 20]


def test_polls_for_a_waiting_reason_leave_most_of_the_budget_to_results():
    times = polls(PollSchedule(30, 0), [("for_reason", 0)] * 4 + [("urgent", 0)] * 8)
    assert times[1:] == [0] * 3 + [10] * 8 + [20]


@given(st.floats(0, 1, exclude_max=True), st.floats(0, 1000))
def test_regular_polls_return_to_their_phase_and_cost_no_budget(phase, start):
    schedule, times = PollSchedule(30, 2, phase), [start]
    for _ in range(30):
        schedule.polled(times[-1])
        times.append(schedule.next_poll())
    assert 15 - ROUNDING <= times[1] - start <= 45 + ROUNDING
    assert {round((time - 30 * phase) / 30, 6) % 1 for time in times[1:]} == {0}
    assert schedule.next_poll(urgent=0) == times[-2] + 2
