import pytest

from jobferry.kube.cache import REMOVAL_MEMORY, Cache, Packed
from jobferry.kube.client import PODS

KEY = ("lab", "a")


def body(version, name="a", uid="first", **more):
    return {
        "metadata": {"namespace": "lab", "name": name, "uid": uid, "resourceVersion": str(version), **more}
    }


def cache_of(*bodies):
    cache = Cache(PODS)
    for item in bodies:
        cache.put(item)
    return cache


def test_a_watch_that_lags_undoes_no_write_and_wakes_nobody():
    cache, heard = cache_of(), []
    cache.listeners.append(lambda _, item: heard.append(item))
    for version in (9, 10, 9, 10):
        cache.put(body(version))
    assert (cache.get(KEY), heard) == (body(10), [body(9), body(10)])


def test_the_deletion_of_an_earlier_namesake_removes_nothing():
    cache = cache_of(body(5, uid="second"))
    cache.remove(body(4))
    assert list(cache) == [KEY]


@pytest.mark.parametrize(
    ("answer", "stays"),
    [
        (body(2), True),
        (None, False),
        (body(2, deletionTimestamp="now"), False),
        (body(2, deletionTimestamp="now", finalizers=["ours"]), True),
        (body(2, deletionTimestamp="now", deletionGracePeriodSeconds=30), True),
    ],
)
def test_an_answer_is_stored_unless_it_shows_the_object_gone(answer, stays):
    cache = cache_of(body(1))
    cache.refresh(body(1), answer)
    assert cache.get(KEY) == (answer if stays else None)


def test_a_late_answer_brings_no_deleted_object_back():
    cache = cache_of(body(1))
    cache.remove(body(3))
    cache.refresh(body(1), body(2))
    assert list(cache) == []


def test_a_full_list_removes_what_it_lacks_unless_that_is_newer():
    cache = cache_of(body(1, "deleted"), body(11, "newer"))
    cache.reset([Packed.of(body(7, "missed"))], version=10)
    assert sorted(name for _, name in cache) == ["missed", "newer"]


def test_the_list_of_one_namespace_removes_nothing_of_another():
    cache = cache_of(body(1))
    cache.reset([], version=10, namespace="other")
    assert list(cache) == [KEY]


def test_a_list_that_began_before_a_deletion_does_not_bring_the_object_back():
    cache = cache_of(body(5))
    cache.remove(body(9))
    cache.reset([Packed.of(body(5))], 7)
    assert cache.get(KEY) is None


@pytest.mark.parametrize(
    "removal",
    [
        lambda cache: cache.remove(body(9)),
        lambda cache: cache.refresh(body(5), None),
        lambda cache: cache.refresh(body(5), body(8, deletionTimestamp="now")),
        lambda cache: cache.reset([], 9),
    ],
    ids=["event", "404", "last finalizer", "list"],
)
def test_a_late_event_brings_no_deleted_object_back(removal):
    cache = cache_of(body(5))
    removal(cache)
    cache.reset([], 6)
    cache.put(body(8))
    assert list(cache) == []
    cache.put(body(10, uid="second"))
    assert cache.get(KEY) == body(10, uid="second")


def test_a_deletion_that_overtakes_the_first_list_is_kept():
    cache = cache_of()
    cache.remove(body(9))
    cache.reset([Packed.of(body(5))], 7)
    assert list(cache) == []


def test_an_object_can_leave_the_selector_and_return():
    cache = cache_of(body(5))
    cache.remove(body(6))
    cache.put(body(7))
    assert cache.get(KEY) == body(7)


def test_only_recent_removals_are_remembered():
    now = 0
    cache = Cache(PODS, clock=lambda: now)
    for now in range(1, 3 * REMOVAL_MEMORY):
        cache.put(body(now, uid=str(now)))
        cache.remove(body(now, uid=str(now)))
    assert len(cache._removals) == REMOVAL_MEMORY + 1
