"""What a real API server and a real site decide about a job. tests/controller has the rest."""

import json

import pytest

from tests.harness.cli import Cli


@pytest.fixture
def ledger(slurm):
    return f"{slurm.folder()}/ledger"


@pytest.fixture
def run(namespace, slurm):
    slurm.backend(namespace).shows("Ready")
    return lambda name=None, **spec: slurm.job(namespace, name, **spec)


def test_kubectl_shows_and_selects_jobs(namespace, run):
    good, bad = run("good", command=["true"]), run("bad", command=["sh", "-c", "exit 3"])
    namespace.job({"backend": "elsewhere", "command": ["true"]}, "waits").shows(reason="BackendNotFound")
    good.result()
    native_id = bad.result()["nativeId"]
    header, row = map(str.split, namespace.kubectl("get", "bj", "bad").splitlines())
    assert header == ["NAME", "BACKEND", "NATIVE-ID", "PHASE", "REASON", "EXIT", "TASKS", "PRIVILEGED", "AGE"]
    assert row[:-1] == ["bad", "site", native_id, "Failed", "Error", "3", "false"]
    for selector, names in {
        "status.phase=Succeeded": "good",
        "status.backend=site": "bad good",
        "spec.backend=elsewhere": "waits",
    }.items():
        found = namespace.kubectl("get", "bj", "--field-selector", selector, "-o=jsonpath={..metadata.name}")
        assert found == names


def test_applying_or_replacing_the_same_spec_runs_nothing(namespace, operator, run, slurm, ledger):
    job = run(script=f"echo ran >>{ledger}")
    done, body = job.result(), job.get()
    body = {key: body[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": job.name}}
    namespace.apply(body)
    namespace.kubectl("replace", "-f", "-", stdin=json.dumps(body))
    job.patch({"timeLimit": "1h"})
    operator.start()
    assert run(command=["true"]).outcome() == ("Completed", 0)
    assert job.result()["attempts"] == done["attempts"]
    assert slurm.login.read(ledger) == "ran\n"


def test_stopping_the_operator_leaves_jobs_running(operator, run, slurm):
    running = run(command=["sleep", "600"]).shows(phase="Running")
    operator.process.terminate()
    assert operator.process.wait(timeout=60) == 0
    assert slurm.is_live(running)


def test_a_job_that_spoils_its_folder_says_so_and_holds_up_no_other(run, slurm):
    claimless = run(script="rm ../jf*/claim", retry=[{"reasons": ["StartError"], "limit": 1}])
    locked = run(script="chmod a-w ..; exit 42", retry=[{"exitCodes": [42], "limit": 1}])
    waiting = locked.shows(reason="BackendNotReady")
    assert "Permission denied" in waiting["message"]
    assert run(script="touch ../format.4").outcome() == ("Completed", 0)
    assert (claimless.outcome(), len(claimless.status["attempts"])) == (("Lost", 255), 1)
    slurm.login.sh(f"chmod u+w {waiting['attempt']['placement']['folder']}")
    assert (locked.outcome(), len(locked.status["attempts"])) == (("Error", 42), 2)


def simulated(namespace):
    settings = {"queueTime": "100ms", "runTime": "1h"}
    namespace.backend({"type": "simulated", "simulated": settings}, "dry").shows("Ready")


def test_a_simulated_job_has_no_log(namespace, operator):
    simulated(namespace)
    job = namespace.job({"backend": "dry", "command": ["true"]})
    job.shows(phase="Running")
    assert "is simulated" in Cli(operator.kubeconfig)("logs", "-n", namespace.name, job.name, code=1).stderr


def test_doctor_names_its_timeout_when_the_job_outlasts_it(namespace, operator):
    simulated(namespace)
    said = Cli(operator.kubeconfig)("doctor", "-n", namespace.name, "dry", "--timeout=3s", code=1).stdout
    assert "It had not ended after 3 s: --timeout allows longer" in said


def test_another_writers_forced_apply_to_the_status_keeps_the_attempt(namespace, cluster):
    """It would erase a status that the schema calls atomic, and so run the command again."""
    simulated(namespace)
    job = namespace.job({"backend": "dry", "command": ["false"]})
    token = job.shows(phase="Running")["attempt"]["token"]
    theirs = {key: job.get()[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": job.name}}
    stored = cluster.kubectl(
        *("apply", "--server-side", "--force-conflicts", "--subresource=status"),
        *("-n", namespace.name, "-f", "-", "-o", "jsonpath={.status.message} {.status.attempt.token}"),
        stdin=json.dumps(theirs | {"status": {"message": "theirs"}}),
    )
    assert stored == f"theirs {token}"
