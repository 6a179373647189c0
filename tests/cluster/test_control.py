"""Dependencies, suspending, throttling, edits and expiry, and all that must run nothing again."""

import json
import time

import pytest
import yaml

from tests.harness.cluster import manifest
from tests.harness.waiting import eventually

RAN = {"command": ["echo", "ran"]}
# Long enough for a wrong decision to show.
A_WHILE = 3


@pytest.fixture
def run(namespace, slurm):
    slurm.backend(namespace).shows("Ready")
    return lambda name=None, **spec: slurm.job(namespace, name, **spec)


def after(name, condition="Succeeded"):
    return {"dependsOn": [{"name": name, "condition": condition}]}


def gated(slurm):
    """A script that waits, and what lets it go on."""
    gate = f"{slurm.folder()}/gate"
    return f'echo "ran $1"; until [ -e {gate} ]; do sleep 0.2; done', lambda: slurm.login.sh(f"touch {gate}")


def test_dependencies_follow_their_upstream_across_backends_and_reruns(namespace, run, pods):
    pods.backend(namespace, "pods")
    next_step = pods.job(namespace, backend="pods", **RAN, **after("first"))
    rescue, always = run(**RAN, **after("first", "Failed")), run(**RAN, **after("first", "Finished"))
    assert "no such job" in next_step.shows(reason="WaitingForDependency")["message"]
    first = run("first", command=["false"])
    assert next_step.outcome() == ("DependencyFailed", 255)
    assert rescue.outcome() == always.outcome() == ("Completed", 0)
    first.patch({"command": ["sleep", "1"]})
    next_step.until(lambda status: status["reason"] == "Completed")
    assert next_step.status["submitTime"] >= first.status["finishTime"]
    assert len(rescue.status["attempts"]) == len(always.status["attempts"]) == 1


def test_a_failed_dependency_that_is_deleted_leaves_the_result(run):
    first, second = run("first", command=["false"]), run(**RAN, **after("first"))
    status = second.shows(reason="DependencyFailed")
    first.delete()
    first.gone()
    assert second.status == status


def test_later_tasks_wait_for_the_job_that_their_input_comes_from(run, slurm):
    script, release = gated(slurm)
    first = run("first", script="echo whole >data")
    inputs, array = [{"path": "up", "fromJob": "first"}], {"count": 2, "parallelism": 1}
    job = run(script=f"cat up/data\n{script}", inputs=inputs, array=array)
    job.until(lambda status: "whole" in slurm.outputs(job) if "array" in status else None)
    first.delete()
    first.gone()
    release()
    assert "does not exist" in job.shows(reason="WaitingForDependency")["message"]
    run("first", script="echo whole >data")
    assert (job.outcome(), slurm.outputs(job).count("whole")) == (("Completed", 0), 2)


def test_a_rotated_secret_stays_out_of_the_results(namespace, run, slurm):
    script, release = gated(slurm)
    namespace.secret("api", {"TOKEN": "hunter2"})
    outputs = [{"path": "r", "result": "r"}]
    job = run(
        script=f'echo "is $TOKEN" >r\n{script}', envFrom=[{"secretRef": {"name": "api"}}], outputs=outputs
    )
    job.shows(phase="Running")
    namespace.secret("api", {"TOKEN": "another"})
    release()
    assert job.result()["results"] == {"r": "is ***"}


@pytest.mark.parametrize("fate", ["rotated", "deleted"])
def test_output_is_withheld_where_nobody_has_the_secrets_old_value(namespace, run, slurm, fate):
    script, release = gated(slurm)
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(
        script=f'echo "is $TOKEN" | tee r\n{script}\nexit 3',
        envFrom=[{"secretRef": {"name": "api"}}],
        outputs=[{"path": "r", "result": "r"}],
    )
    attempt = job.shows(phase="Running")["attempt"]
    slurm.login.sh(f"rm {attempt['placement']['folder']}/{attempt['token']}/masks")
    if fate == "rotated":
        namespace.secret("api", {"TOKEN": "another"})
    else:
        namespace.kubectl("delete", "secret", "api")
    release()
    status = job.result()
    assert (status["exitCode"], status.get("logTail"), "withheld" in status["results"]["r"]) == (
        3,
        None,
        True,
    )


def test_a_retry_replaces_the_output_file_and_joined_streams_show_once(run):
    job = run(
        script="#SBATCH -o out\necho said; exit 3", retry=[{"exitCodes": [3], "limit": 1, "backoff": "1s"}]
    )
    assert job.result()["logTail"] == "said\n"


def test_a_stop_by_max_failed_is_explained(run):
    job = run(command=["false"], array={"count": 3, "parallelism": 1, "maxFailed": 0})
    assert "2 pending, which do not start, since more than maxFailed" in job.result()["message"]


def test_a_cycle_is_said_in_each_of_its_jobs(run):
    jobs = [run(name, **RAN, **after(need)) for name, need in ("ab", "bc", "ca")]
    for job, chain in zip(jobs, ["a -> b -> c -> a", "b -> c -> a -> b", "c -> a -> b -> c"], strict=True):
        job.until(lambda status, chain=chain: chain in status["message"])
    jobs[2].patch({"dependsOn": None})
    assert [job.outcome() for job in jobs] == [("Completed", 0)] * 3


def test_suspend_holds_what_has_not_started(run, slurm):
    script, release = gated(slurm)
    running, queued = run(script=script), run(**RAN, nativeArgs=["--hold"])
    running.shows(phase="Running")
    was = queued.shows(phase="Queued")
    for job in (running, queued):
        job.patch({"suspend": True})
    queued.shows(phase="Suspended")
    assert not slurm.is_live(was)
    release()
    assert running.outcome() == ("Completed", 0)
    queued.patch({"suspend": False, "nativeArgs": None})
    assert queued.outcome() == ("Completed", 0)
    assert slurm.outputs(queued) == ["ran"]


@pytest.mark.parametrize(
    ("policy", "ran"), [("Wait", ["ran a", "ran b"]), ("Replace", ["ran a", "ran b"]), ("Ignore", ["ran a"])]
)
def test_the_update_policy_says_what_an_edit_does_to_a_running_job(run, slurm, policy, ran):
    script, release = gated(slurm)
    job = run(script=script, args=["a"], updatePolicy=policy)
    first = job.shows(phase="Running")
    job.patch({"args": ["b"]})
    job.shows(phase="Running", run=2 if policy == "Replace" else 1)
    assert slurm.is_live(first) == (policy != "Replace")
    release()
    assert job.result()["run"] == len(ran)
    assert slurm.outputs(job) == ran
    job.patch({"runId": "again"})
    assert job.result()["run"] == len(ran) + 1


def test_max_jobs_serves_in_order_and_through_a_restart(namespace, operator, slurm):
    slurm.backend(namespace, maxJobs=2).shows("Ready")
    script, release = gated(slurm)
    first = slurm.job(namespace, "z", script=script, array={"count": 2})
    first.shows(phase="Running")
    ledger, waiting = f"{slurm.folder()}/ledger", []
    for name in "cba":
        spec = {"script": f"echo {name} >>{ledger}", "array": {"count": 2}}
        waiting.append(slurm.job(namespace, name, **spec))
        assert "maxJobs: 2" in waiting[-1].shows(reason="Throttled")["message"]
        time.sleep(1)
    operator.start()
    time.sleep(A_WHILE)
    assert not slurm.login.exists(ledger)
    release()
    assert [job.outcome() for job in waiting] == [("Completed", 0)] * 3
    order = slurm.login.read(ledger).split()
    assert (order[0], order[-1], len(order)) == ("c", "a", 6)


def test_a_retry_pauses_and_finds_its_checkpoint(run):
    script = "[ -e checkpoint ] || { touch checkpoint; exit 75; }"
    job = run(script=script, retry=[{"exitCodes": [75], "limit": 1, "backoff": "3s"}])
    assert "Retry 1 of 1" in job.shows(reason="RetryBackoff")["message"]
    first, second = job.result()["attempts"]
    assert (first["exitCode"], second["exitCode"]) == (75, 0)
    assert second["submitTime"] > first["finishTime"]


def test_an_array_keeps_its_rows_when_the_sheet_changes(namespace, run, slurm):
    script, release = gated(slurm)
    namespace.config_map("sheet", {"s.csv": "A,B\n1\n"})
    source = {"configMapKeyRef": {"name": "sheet", "key": "s.csv"}}
    job = run(script=f'set -- "$A"; {script}', array={"itemsFrom": source, "parallelism": 1})
    assert "Row 2" in job.shows(reason="MissingReference")["message"]
    namespace.config_map("sheet", {"s.csv": "A\nx\ny\n"})
    job.shows(phase="Running")
    namespace.config_map("sheet", {"s.csv": "A\nnew\nx\ny\n"})
    release()
    assert job.outcome() == ("Completed", 0)
    assert slurm.outputs(job) == ["ran x", "ran y"]


def test_an_array_is_split_at_the_sites_limits(namespace, slurm):
    shims = slurm.shims()
    shims.inject(
        "sbatch",
        'case "$*" in *--array=0-[4-9]* | *--array=0-1?\\ *)\n'
        "echo Invalid job array specification; exit 1 ;; esac\n"
        'if [ -e job.sh ] && [ "$(squeue --me -r -h -t PD,R | wc -l)" -ge 6 ]; then\n'
        "echo QOSMaxSubmitJobPerUserLimit; exit 1; fi",
    )
    slurm.backend(namespace, setup=shims.setup).shows("Ready")
    job = slurm.job(
        namespace,
        script="echo $JOBFERRY_INDEX $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT; sleep 1",
        array={"count": 14},
    )
    assert job.outcome() == ("Completed", 0)
    assert slurm.outputs(job) == sorted(f"{index} {index}/14" for index in range(14))
    assert any("--array=0-2" in call for call in shims.log())


def test_a_secret_is_in_no_command_line_record_or_readable_file(namespace, operator, slurm):
    namespace.secret("access", {"TOKEN": "s3cr3t"})
    slurm.backend(namespace).shows("Ready")
    job = slurm.job(
        namespace, script='[ "$TOKEN" ] && sleep 600', envFrom=[{"secretRef": {"name": "access"}}]
    )
    status = job.shows(phase="Running")
    folder, native_id = status["attempt"]["placement"]["folder"], status["nativeId"]
    visible = slurm.login.sh(
        f"cat /proc/[0-9]*/cmdline; scontrol -dd show job {native_id}"
        f"; scontrol write batch_script {native_id} -"
    )
    assert "s3cr3t" not in visible + operator.output()
    assert set(slurm.login.sh(f"grep -rl s3cr3t {folder} | xargs stat -c %a").split()) == {"600"}
    key = slurm.job(namespace, **RAN, envFrom=[{"secretRef": {"name": "key"}}])
    assert key.outcome() == ("Rejected", 255)
    assert "credentials" in key.status["message"]


def test_a_time_to_live_deletes_a_job_once_nothing_needs_it(run, slurm):
    later = run(**RAN, **after("brief"), suspend=True)
    job = run("brief", **RAN, ttlSecondsAfterFinished=1)
    folder = job.result()["attempt"]["placement"]["folder"]
    time.sleep(A_WHILE)
    later.patch({"suspend": False})
    assert later.outcome() == ("Completed", 0)
    job.gone()
    assert not slurm.login.exists(folder)


@pytest.mark.parametrize("array", [None, {"count": 2}], ids=["job", "array"])
def test_nothing_but_an_edit_runs_a_job_again(namespace, operator, slurm, run, array):
    ledger = f"{slurm.folder()}/ledger"
    namespace.config_map("files", {"run.sh": f"echo ran >>{ledger}"})
    source = {"configMapKeyRef": {"name": "files", "key": "run.sh"}}
    spec = {"backend": "site", "scriptFrom": source, **({"array": array} if array else {})}
    owners = {
        "flux": {"labels": {"kustomize.toolkit.fluxcd.io/name": "lab"}},
        "argo": {"annotations": {"argocd.argoproj.io/tracking-id": "lab:x"}},
    }
    documents = [manifest("BatchJob", name, spec, **metadata) for name, metadata in owners.items()]
    jobs = [namespace.job(spec, name, **metadata) for name, metadata in owners.items()]
    folders = [
        (status := job.result()).get("array", status.get("attempt"))["placement"]["folder"] for job in jobs
    ]
    once = slurm.login.read(ledger)

    namespace.apply(*documents)
    namespace.kubectl("replace", "-f", "-", stdin=yaml.safe_dump_all(documents))
    namespace.config_map("files", {"run.sh": f"echo changed >>{ledger}"})
    operator.start()
    for job, folder in zip(jobs, folders, strict=True):
        job.patch({"ttlSecondsAfterFinished": 0})
        eventually(lambda folder=folder: not slurm.login.exists(folder))
    backup = manifest("BatchJob", "restored", spec, labels={"velero.io/restore-name": "monday"})
    namespace.kubectl("create", "-f", "-", stdin=json.dumps(backup))
    time.sleep(A_WHILE)
    assert sorted(status["reason"] for status in namespace.statuses()) == ["Completed", "Completed", "Held"]
    assert slurm.login.read(ledger) == once

    jobs[0].patch({"runId": "2"})
    assert jobs[0].outcome() == ("Completed", 0)
    assert slurm.login.read(ledger) == once + "changed\n" * (2 if array else 1)
