"""For each mechanism, a few jobs that go wrong without it. Each returns the finding that this would be.

They run with the real operator too, where they must give none.
"""

from concurrent.futures import ThreadPoolExecutor

from tests.soak import checker, faults, file_checker
from tests.soak.plans import Planned
from tests.targets.base import waiting_for


def _await(soak, *names, **fields):
    """Wait until the jobs show these fields, or with none until they are settled."""

    def is_there(name):
        return fields.items() <= soak.jobs.status(name).items() if fields else soak.jobs.is_settled(name)

    soak.jobs.refresh()
    assert faults.soon(lambda: all(map(is_there, names)), 240), [soak.jobs.bodies.get(name) for name in names]


def _await_start(soak, name):
    assert faults.soon(lambda: f"start {name} " in soak.jobs.ledger.read_text(), 240), soak.jobs.status(name)


def adoption(soak, site):
    """The pool's job goes to its second member, since the first is full. After the loss that has room."""
    gate = soak.folder / "gate-pool"
    others = [
        soak.jobs.create_all(Planned(site, f"{site}-annex", pause=waiting_for(gate)))[0] for _ in range(2)
    ]
    _await(soak, *others, phase="Running")
    names = [soak.jobs.create_all(Planned(site, backend, role="leaf"))[0] for backend in ("", f"{site}-pool")]
    _await(soak, *names)
    for name in others:
        soak.jobs.delete(name)
    _await(soak, *others)
    faults.cluster_lost(soak)
    _await(soak, *names)
    return [(checker.TWICE, name) for name in names]


def following(soak, site):
    root, leaf = soak.jobs.create_all(Planned(site, role="root"), Planned(site, role="leaf"))
    _await(soak, root, leaf)
    soak.jobs.edit(root)
    _await(soak, root, leaf)
    return [(file_checker.STALE, leaf), (file_checker.WRONG_RESULT, root)]


def one_version(soak, site):
    gate = soak.folder / "gate-version"
    (name,) = soak.jobs.create_all(Planned(site, tasks=2, parallelism=1, pause=waiting_for(gate)))
    _await_start(soak, name)
    soak.jobs.change_setting()
    gate.touch()
    _await(soak, name)
    return [(checker.MIXED, name)]


def failing_closed(soak, site):
    """The only copy of the output must also outlive the job."""
    gate = soak.folder / "gate-store"
    (name,) = soak.jobs.create_all(
        Planned(site, role="leaf", pause=waiting_for(gate), deletion_policy="Delete")
    )
    with faults.refusing_uploads(soak, name.__eq__):
        gate.touch()
        _await(soak, name)
    soak.jobs.delete(name)
    return [(file_checker.UNDELIVERED, name)]


def failure_replaces_nothing(soak, site):
    (name,) = soak.jobs.create_all(Planned(site, role="leaf", codes=(0, 3)))
    _await(soak, name)
    soak.jobs.edit(name)
    return [(file_checker.REPLACED, name)]


def retaining(soak, site):
    (name,) = soak.jobs.create_all(Planned(site, ttl=0))
    return [(file_checker.LOST, name)]


def waiting_for_readers(soak, site):
    gate = soak.folder / "gate-reader"
    root, leaf = soak.jobs.create_all(
        Planned(site, role="root", deletion_policy="Delete"),
        Planned(site, role="leaf", pause=waiting_for(gate)),
    )
    _await_start(soak, leaf)
    soak.jobs.delete(root)
    job = soak.jobs.job(root)
    assert faults.soon(lambda: not job.get() or "DeletionWaits" in [one.reason for one in job.events()], 240)
    gate.touch()
    return [(file_checker.WRONG_INPUT, leaf)]


def play_all(soak, site):
    """Return each finding that the mutant should give, as its kind and its job."""
    expected = adoption(soak, site.name)
    rest = following, one_version, failing_closed, failure_replaces_nothing, retaining, waiting_for_readers
    with ThreadPoolExecutor(len(rest)) as pool:
        return [
            *expected,
            *(one for found in pool.map(lambda play: play(soak, site.name), rest) for one in found),
        ]
