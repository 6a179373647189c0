"""The errands that wait for a backend."""

import asyncio
from types import SimpleNamespace

from jobferry.dispatch.errands import Chore, Errand, Errands
from tests.unit.builders import job


def test_an_errand_that_gives_way_shares_the_result_of_its_successor():
    sent = []

    async def remove(folders):
        sent.append(folders)
        return {"/a": "the disk is full"}

    errands = Errands(SimpleNamespace(remove=remove), lambda key: None)
    first, second = Errand(Chore.REMOVE, job(), "/a"), Errand(Chore.REMOVE, job(), "/a")
    errands.add(first)
    errands.add(second)
    assert not first.done
    asyncio.run(errands.carry_out())
    assert (sent, bool(errands)) == ([["/a"]], False)
    assert [(one.done, one.why_not) for one in (first, second)] == [(True, "the disk is full")] * 2
