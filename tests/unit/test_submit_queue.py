from jobferry.api.status import Reason
from jobferry.api.token import Token
from jobferry.dispatch.submit_queue import SubmitQueue
from jobferry.lifecycle.array.refill import LARGEST_BATCH
from jobferry.lifecycle.evidence import Retryable

CAPPED = Retryable(Reason.THROTTLED, "QOSMaxSubmitJobPerUserLimit")


def queue_of(tokens):
    """A token's group is all but its last character."""
    queue = SubmitQueue(first_pause=2, longest_pause=30)
    for token in tokens:
        queue.add(token, token[:-1])
    return queue


def refused_tries(queue, until):
    """When something is tried, at a site that takes nothing."""
    now, tries = 0, []
    while now < until:
        for token in queue.due(now):
            tries.append(now)
            queue.deferred(token, CAPPED, now)
        now = max(now, queue.next_probe())
    return tries


def test_the_oldest_go_first_and_a_batch_at_a_time():
    tokens = [f"a{number}" for number in range(LARGEST_BATCH + 5)]
    assert queue_of(tokens).due(0) == tokens[:LARGEST_BATCH]


def test_a_capped_group_waits_behind_its_first_and_delays_no_other():
    queue = queue_of(["a1", "a2", "a3", "b1"])
    queue.deferred("a1", CAPPED, 0)
    assert (queue.due(1), queue.due(2)) == (["b1"], ["a1", "b1"])
    assert queue.blocked() == dict.fromkeys(["a1", "a2", "a3"], CAPPED)
    queue.taken("a1")
    assert (queue.due(2), queue.blocked()) == (["a2", "a3", "b1"], {})


def test_the_pause_doubles_up_to_the_longest():
    assert refused_tries(queue_of(["a1", "a2"]), 100) == [0, 0, 2, 6, 14, 30, 60, 90]


def test_many_capped_groups_are_tried_no_more_often_than_a_few():
    tries = refused_tries(queue_of([f"{group}x" for group in range(200)]), 36_000)
    pauses = 18_000 / 30
    assert 3 * pauses < sum(time >= 18_000 for time in tries) <= 4 * pauses + 200


def test_a_group_whose_jobs_are_gone_blocks_nothing():
    queue = queue_of(["a1"])
    queue.deferred("a1", CAPPED, 0)
    queue.discard("a1")
    assert (queue.due(0), queue.next_probe()) == ([], None)


def test_those_with_a_trouble_of_their_own_hold_up_no_other_and_are_tried_in_turn():
    unwritable = Retryable(Reason.BACKEND_NOT_READY, "Permission denied", own=True)
    queue = queue_of([])
    for token in ("a.0", "a.1", "b", "c"):
        queue.add(Token(token), "main")
    for token in ("a.0", "a.1", "b"):
        queue.deferred(Token(token), unwritable, 0)
    assert (queue.due(1), queue.due(2)) == (["c"], ["a.0", "c"])
    queue.deferred(Token("a.0"), unwritable, 2)
    assert queue.due(6) == ["b", "c"]
    queue.taken("b")
    assert queue.due(6) == ["c", "a.0", "a.1"]
