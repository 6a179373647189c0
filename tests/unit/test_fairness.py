"""One namespace's flood or hung backend does not starve another's. The tests look at order, not at time."""

import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api.meta import Metadata
from jobferry.controller.job.quota import Quota
from jobferry.dispatch import log_tail
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube import writer
from jobferry.kube.client import ApiError
from jobferry.kube.work_queue import Priority, WorkQueue
from tests.unit.builders import NOW

FLOOD = [("flood", str(number)) for number in range(1000)]
QUIET = [("quiet", "a"), ("quiet", "b")]


class Posted(list):
    """Stands for the API server, and keeps the namespace of each Event."""

    async def create(self, path, event):
        self.append(event["involvedObject"]["namespace"])


async def serving(loop, until):
    task = asyncio.create_task(loop)
    while not until():
        assert not task.done()
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def test_namespaces_take_turns_and_each_keeps_its_order():
    served = []

    async def work(key):
        served.append(key)

    queue = WorkQueue("Job", work)
    for key in FLOOD + QUIET + FLOOD:
        queue.add(key)
    asyncio.run(serving(queue.run(4), lambda: len(served) == 1002))
    assert served == [FLOOD[0], QUIET[0], FLOOD[1], QUIET[1], *FLOOD[2:]]


class Site:
    def __init__(self):
        self.asked, self.answers = 0, asyncio.Event()

    async def log_tail(self, handle):
        self.asked += 1
        await self.answers.wait()
        return ["bye"], []


def test_a_hung_backend_holds_no_worker_and_few_sessions(monkeypatch):
    monkeypatch.setattr(log_tail, "_PATIENCE", None)
    site, waiting, served, writing = Site(), [], [], Counter()
    log_tails = log_tail.LogTailReader(site)

    async def work(key):
        if key in FLOOD:
            waiting.append(key)
            async with queue.aside(key):
                await log_tails.read(None, [])
        writing["now"] += 1
        writing["most"] = max(writing["most"], writing["now"])
        await asyncio.sleep(0)
        writing["now"] -= 1
        served.append(key)

    async def story():
        running = asyncio.create_task(serving(queue.run(2), lambda: len(served) == 52))
        await serving(asyncio.Event().wait(), lambda: len(waiting) == 50)
        for key in QUIET:
            queue.add(key)
        await serving(asyncio.Event().wait(), lambda: len(served) == 2)
        assert (served, site.asked) == (QUIET, 3)
        site.answers.set()
        await running

    queue = WorkQueue("Job", work)
    for key in FLOOD[:50]:
        queue.add(key)
    asyncio.run(story())
    assert (site.asked, writing["most"]) == (50, 2)


def test_those_who_wait_behind_a_silent_site_give_up_with_the_first(monkeypatch):
    monkeypatch.setattr(log_tail, "_PATIENCE", 0.01)
    site = Site()
    log_tails = log_tail.LogTailReader(site)

    async def story():
        heard = await asyncio.gather(*(log_tails.read(None, []) for _ in FLOOD), return_exceptions=True)
        assert ({type(one) for one in heard}, site.asked) == ({TimeoutError}, 3)
        site.answers.set()
        assert await log_tails.read(None, []) == ("bye\n", [])

    asyncio.run(story())


def test_a_flood_of_events_neither_delays_nor_drops_anothers(monkeypatch):
    monkeypatch.setattr("jobferry.kube.events._BACKLOG", 5)
    posted = Posted()
    events = writer.Writer(posted)
    for namespace, name in FLOOD[:20] + QUIET:
        events.event("BatchJob", Metadata(namespace=namespace, name=name), "Queued", "")
    asyncio.run(serving(events.events.run(), lambda: not len(events.events)))
    assert posted == ["flood", "quiet"] * 2 + ["flood"] * 3


class Backend:
    """Jobs that take what room they are given whenever they are woken."""

    def __init__(self, limit):
        self.limit, self.woken, self.started = limit, [], []
        self.left, self.live = Counter(), Counter()
        self.slots = Quota(self.woken.append)

    def add(self, key, tasks=1):
        self.slots.arrived(key, NOW)
        self.left[key] = tasks
        self.woken.append(key)
        self._settle()

    def finish(self, key, tasks=1):
        self.live[key] -= tasks
        self.slots.holds(key, "site", self.live[key])
        self._settle()

    def _settle(self):
        while self.woken:
            key = self.woken.pop(0)
            taken = min(self.slots.room(key, "site", self.limit), self.left[key])
            self.started += [key] * taken
            self.left[key] -= taken
            self.live[key] += taken
            self.slots.holds(key, "site", self.live[key])
            self.slots.wants(key, ["site"], self.left[key])


def test_a_single_place_goes_to_the_namespaces_in_turn():
    backend = Backend(1)
    for key in FLOOD[:4] + QUIET:
        backend.add(key)
    for _ in range(5):
        backend.finish(backend.started[-1])
    assert backend.started == [FLOOD[0], QUIET[0], FLOOD[1], QUIET[1], *FLOOD[2:4]]


def test_two_arrays_come_to_hold_the_same():
    backend = Backend(100)
    backend.add(FLOOD[0], 100_000)
    backend.add(QUIET[0], 1000)
    backend.finish(FLOOD[0], 80)
    assert backend.live == {FLOOD[0]: 50, QUIET[0]: 50}


@given(st.integers(1, 6), st.lists(st.tuples(st.sampled_from("abc-"), st.integers(1, 5)), max_size=30))
def test_no_place_stays_free_while_a_job_waits(limit, steps):
    backend = Backend(limit)
    for number, (namespace, count) in enumerate(steps):
        if namespace != "-":
            backend.add((namespace, str(number)), count)
        elif live := list(+backend.live):
            key = live[count % len(live)]
            backend.finish(key, min(count, backend.live[key]))
        assert backend.live.total() == min(limit, backend.live.total() + backend.left.total())


def test_a_floods_events_wait_for_the_end_of_its_statuses_and_anothers_do_not(monkeypatch):
    monkeypatch.setattr("jobferry.kube.events._LULL", 3600)
    posted = Posted()
    own = writer.Writer(posted)
    for namespace, name in QUIET[:1] + FLOOD[:40]:
        own.events.yield_to_a_write()
        own.event("BatchJob", Metadata(namespace=namespace, name=name), "Queued", "")
    asyncio.run(serving(own.events.run(), lambda: len(own.events) == 38))
    assert posted == ["quiet"]


def test_routine_reconciles_hold_up_no_other():
    order = []

    async def work(key):
        order.append(key[1])

    async def story():
        queue = WorkQueue("BatchJob", work)
        for key in FLOOD:
            queue.add(key, Priority.ROUTINE)
        queue.add(("flood", "new"))
        await serving(queue.run(1), lambda: "new" in order)

    asyncio.run(story())
    assert order.index("new") == 1


@pytest.mark.parametrize("waiting_as", [Priority.ROUTINE, Priority.NORMAL])
def test_an_urgent_key_leaves_its_place_in_a_long_line_and_is_served_once(waiting_as):
    order = []

    async def work(key):
        order.append(key)

    async def story():
        queue = WorkQueue("BatchJob", work)
        for key in [*FLOOD, ("flood", "last")]:
            queue.add(key, waiting_as)
        queue.add(FLOOD[-1], Priority.URGENT)
        await serving(queue.run(1), lambda: ("flood", "last") in order)

    asyncio.run(story())
    assert (order.index(FLOOD[-1]), order.count(FLOOD[-1])) == (1, 1)


@pytest.mark.parametrize(
    ("error", "asked"),
    [
        (ApiError(500, "down"), 2),
        (ApiError(429, "slow down"), 1),
        (BackendError(NotReadyReason.RATE_LIMITED, "slow down"), 1),
    ],
)
def test_a_log_is_asked_for_again_unless_the_server_wants_a_rest(error, asked):
    class Failing(Site):
        async def log_tail(self, handle):
            self.asked += 1
            raise error

    site = Failing()
    with pytest.raises(type(error)):
        asyncio.run(log_tail.LogTailReader(site).read(None, []))
    assert site.asked == asked
