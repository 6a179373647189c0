"""An orphan's Secrets leave its site once its command has ended, and no sooner."""

import json

import pytest

from tests.controller.test_adoption import ONE_OR_MANY, entries, orphan

VALUE = "correct-horse-battery"
KEY = {"name": "db", "key": "password"}
SPEC = {
    "script": 'gate; [ "$PASSWORD" = "$(cat key)" ] && echo whole >>~/ledger; echo 42 >result',
    "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": KEY}}],
    "inputs": [{"path": "key", "secretKeyRef": KEY}],
}
# An idle backend polls this often.
IDLE = 300


@pytest.fixture(autouse=True)
def secret(namespace):
    namespace.secret("db", {"password": VALUE})


def leaks(slurm):
    return [path for path in slurm.home.rglob("*") if path.is_file() and VALUE.encode() in path.read_bytes()]


def marks(slurm):
    return list(slurm.home.glob(".jobferry/orphans/*"))


@ONE_OR_MANY
def test_a_finished_orphan_loses_its_secrets_and_can_still_be_adopted(run, slurm, more):
    slurm.open_gate()
    job = run("job", **SPEC, **more)
    job.result()
    assert leaks(slurm)
    orphan(job)
    assert (leaks(slurm), len(list(slurm.home.rglob("result")))) == ([], 1)
    assert (run("job", **SPEC, **more).outcome(), slurm.ledger()) == (("Completed", 0), ["whole"])


@ONE_OR_MANY
@pytest.mark.parametrize("restart", [False, True])
def test_a_queued_orphan_keeps_them_until_it_has_run(world, operator, run, slurm, more, restart):
    slurm.full = True
    job = run(**SPEC, **more)
    job.shows(phase="Queued")
    orphan(job)
    if restart:
        operator.kill()
        operator.start()
    world.sleep(3 * IDLE)
    slurm.full = False
    world.sleep(3 * IDLE)
    slurm.open_gate()
    world.sleep(IDLE + 5)
    assert (slurm.ledger(), leaks(slurm), marks(slurm)) == (["whole"], [], [])


def test_an_orphan_that_was_killed_outright_loses_them_too(world, run, slurm):
    job = run(**SPEC)
    job.shows(phase="Running")
    orphan(job)
    slurm.forget_all_jobs()
    world.sleep(IDLE + 5)
    assert leaks(slurm), "one listing without the job shows nothing"
    world.sleep(2 * IDLE)
    assert leaks(slurm) == []


def test_an_orphan_that_is_adopted_keeps_what_its_next_tasks_need(world, run, slurm):
    spec = SPEC | {"array": {"count": 3, "parallelism": 1}}
    job = run("job", **spec)
    job.shows(phase="Running")
    orphan(job)
    job = run("job", **spec)
    job.shows(phase="Running")
    slurm.full = True
    slurm.open_gate()
    world.sleep(3 * IDLE)
    slurm.full = False
    assert (job.outcome(), slurm.ledger(), marks(slurm)) == (("Completed", 0), ["whole"] * 3, [])


def test_a_site_that_is_away_delays_no_orphan(world, backend, run, slurm):
    job = run(**SPEC)
    job.shows(phase="Running")
    slurm.reachable = False
    backend.shows("Unreachable")
    orphan(job)
    world.sleep(1)
    assert "SecretsLeft" in [event.reason for event in job.events()]
    slurm.open_gate()
    slurm.reachable = True
    world.sleep(IDLE + 60)
    assert leaks(slurm) == []


@pytest.mark.parametrize(
    "forged", [{"site": "sge://lab@hpc:22"}, {"folder": "/"}, {"attempts": {"../x": ""}}]
)
def test_a_mark_of_another_scheduler_or_an_unsound_one_is_left_alone(world, operator, run, slurm, forged):
    job = run(**SPEC)
    job.shows(phase="Running")
    orphan(job)
    operator.kill()
    (mark,) = marks(slurm)
    mark.write_text(json.dumps(json.loads(mark.read_text()) | forged))
    slurm.open_gate()
    operator.start()
    world.sleep(3 * IDLE)
    assert (bool(leaks(slurm)), marks(slurm)) == (True, [mark])


def test_a_backend_that_is_deleted_takes_the_secrets_of_its_finished_jobs_along(backend, run, slurm):
    slurm.open_gate()
    run(**SPEC).result()
    backend.delete()
    backend.gone()
    assert (leaks(slurm), len(list(slurm.home.rglob("result")))) == ([], 1)


def test_a_job_that_can_get_no_tombstone_still_loses_its_secrets_and_its_entry(run, slurm):
    slurm.open_gate()
    job = run("job", **SPEC)
    job.result()
    (spent := slurm.home / ".jobferry/spent").rmdir()
    spent.touch()
    job.delete()
    job.gone()
    assert (leaks(slurm), entries(slurm)) == ([], [])


def test_a_finished_orphan_keeps_its_result_when_its_secret_is_made_anew(namespace, run, slurm):
    spec = SPEC | {"outputs": [{"path": "result", "result": "r"}]}
    slurm.open_gate()
    job = run("job", **spec)
    job.result()
    orphan(job)
    namespace.secret("db", {"password": VALUE})
    assert run("job", **spec).result()["results"] == {"r": "42"}


@pytest.mark.parametrize("goes", ["the job", "its backend"])
def test_a_secret_stays_while_a_job_reads_it(world, namespace, backend, run, slurm, goes):
    slurm.backend(namespace, "twin")
    up = run("up", **SPEC | {"script": "true"})
    down = run(script="gate; test -s in/key", inputs=[{"path": "in", "fromJob": "up"}], backend="twin")
    down.shows(phase="Running")
    orphan(up) if goes == "the job" else backend.delete()
    world.sleep(2 * IDLE)
    slurm.open_gate()
    assert down.outcome() == ("Completed", 0)
    world.sleep(IDLE + 5)
    assert (leaks(slurm), backend.get() is None) == ([], goes == "its backend")


@pytest.mark.parametrize("goes", ["the job", "its first backend"])
def test_a_job_that_has_moved_within_a_shared_work_root_keeps_its_files(world, namespace, slurm, goes):
    spare, root = world.slurm("spare"), {"workRoot": str(slurm.home / "shared")}
    first, _ = slurm.backend(namespace, **root), spare.backend(namespace, "spare", **root)
    namespace.backend({"type": "pool", "pool": {"members": ["site", "spare"], "overflowAfter": "1m"}}, "pool")
    slurm.full = spare.full = True
    job = namespace.job({"backend": "pool", **SPEC})
    job.until(lambda status: (status.get("backend"), status["phase"]) == ("spare", "Queued"))
    orphan(job) if goes == "the job" else first.delete()
    world.sleep(30)
    spare.open_gate()
    spare.full = False
    world.sleep(30)
    assert spare.ledger() == ["whole"]


@pytest.mark.parametrize("state", ["ended", "running", "away"])
def test_a_deleted_backend_cleans_up_after_its_orphans_or_says_that_it_cannot(
    world, backend, run, slurm, state
):
    job = run(**SPEC)
    job.shows(phase="Running")
    orphan(job)
    if state != "running":
        slurm.open_gate()
    slurm.reachable = state != "away"
    backend.delete()
    backend.gone()
    world.sleep(1)
    warned = "SecretsLeft" in [event.reason for event in backend.events()]
    assert (bool(leaks(slurm)), warned) == (state != "ended", state != "ended")
