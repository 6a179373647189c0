"""What is particular to Slurm, against a real one."""

import pytest

from tests.harness.waiting import eventually

TRUE = {"command": ["true"]}


@pytest.fixture
def run(namespace, slurm):
    slurm.backend(namespace, setup="export XDG_RUNTIME_DIR=/run/user/1 DBUS_SESSION_BUS_ADDRESS=x KEPT=1")
    return lambda **spec: slurm.job(namespace, **spec)


def test_slurm_gets_what_the_job_asks_for(run, slurm):
    resources = {"cpu": "2500m", "memory": "1G", "gpu": 2, "gpuModel": "a100", "tasksPerNode": 2}
    job = run(
        **TRUE, resources=resources, timeLimit="90s", queue="short", account="lab", nativeArgs=["--nice 5"]
    )
    assert job.outcome() == ("Completed", 0)
    shown = set(slurm.admin("scontrol", "show", "job", job.status["nativeId"]).split())
    assert {
        *("NumCPUs=6", "CPUs/Task=3", "MinMemoryNode=954M", "TresPerNode=gres/gpu:a100:2", "Nice=5"),
        *("TimeLimit=00:02:00", "Partition=short", "Account=lab", "Requeue=0"),
    } <= shown


def test_an_out_of_memory_kill_shows_its_signal(run):
    job = run(
        command=["dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"], resources={"memory": "64Mi"}
    )
    assert job.outcome() == ("OOMKilled", 137)
    assert job.status["signal"] == "SIGKILL"


def test_a_step_that_runs_out_of_memory_fails_a_script_that_goes_on(run):
    job = run(
        script="srun dd if=/dev/zero of=/dev/null bs=400M count=1; echo done", resources={"memory": "100Mi"}
    )
    assert job.outcome() == ("OOMKilled", 255)


def test_the_command_runs_once_and_can_start_tasks_on_every_node(run, slurm):
    resources = {"nodes": 2, "tasksPerNode": 2}
    job = run(script="echo once\nsrun printenv SLURMD_NODENAME | sort", resources=resources, queue="wide")
    assert job.outcome() == ("Completed", 0)
    assert slurm.output(job).split() == ["once", "node1", "node1", "node2", "node2"]


def test_the_job_sees_the_logins_variables_but_not_its_session(run, slurm):
    job = run(command=["env"])
    assert job.outcome() == ("Completed", 0)
    lines = slurm.output(job).splitlines()
    assert {"KEPT=1", "JOBFERRY_CPUS=1", "JOBFERRY_MEMORY_MB=256"} <= set(lines)
    assert [line for line in lines if line.startswith(("XDG_", "DBUS_", "jf_"))] == []


def test_a_scripts_directives_count_unless_the_spec_outranks_them(run, slurm):
    script = "#!/bin/bash\n#SBATCH -p short -c 2\n#SBATCH -J mine\necho $SLURM_JOB_PARTITION $JOBFERRY_CPUS"
    job = run(script=script, resources={"cpu": 3})
    assert job.outcome() == ("Completed", 0)
    assert slurm.output(job) == "short 3\n"
    eventually(lambda: [event.reason for event in job.events()].count("OptionDropped") == 1)


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"queue": "nowhere"}, "Rejected", "Invalid partition name specified"),
        ({"resources": {"memory": "9Ti"}}, "Rejected", "Memory specification can not be satisfied"),
        ({"resources": {"gpu": 1, "gpuModel": "h100"}}, "Rejected", "configuration is not available"),
        ({"resources": {"nodes": 2}}, "Rejected", "configuration is not available"),
        ({"nativeArgs": ["--no-such-option"]}, "Rejected", "unrecognized option"),
        ({"nativeArgs": ["--wrap=id"]}, "Rejected", "spec.command"),
        ({"nativeArgs": ["-t", "5"], "timeLimit": "1h"}, "Rejected", "spec.timeLimit"),
        ({"workingDir": "/no/such/folder"}, "StartError", "/no/such/folder"),
    ],
)
def test_a_job_that_cannot_run_says_why_and_delays_no_other(run, slurm, spec, reason, words):
    trace = f"{slurm.folder()}/ran"
    bad, good = run(command=["touch", trace], **spec), run(**TRUE)
    assert bad.outcome() == (reason, 255)
    assert words in bad.status["message"]
    assert good.outcome() == ("Completed", 0)
    assert not slurm.login.exists(trace)


def test_privileged_mode_is_denied(run):
    status = run(**TRUE, privileged=True).result()
    assert (status["reason"], status["exitCode"]) == ("PrivilegedDenied", 255)
    assert status["privileged"] == {"requested": True, "granted": False, "message": status["message"]}
    assert "ordinary user" in status["message"]


def test_a_waiting_job_shows_slurms_reason(run):
    late = run(**TRUE, nativeArgs=["--begin=now+1hour"])
    long = run(**TRUE, queue="short", timeLimit="1h")
    assert late.until(lambda status: "BeginTime" in status["message"])["reason"] == "Queued"
    assert "Partition" in long.shows(phase="Queued", reason="Unschedulable")["message"]


def test_a_suspended_job_goes_on(run, slurm):
    job = run(command=["sleep", "600"])
    native_id = job.shows(phase="Running")["nativeId"]
    slurm.admin("scontrol", "suspend", native_id)
    job.shows(phase="Suspended", nativeState="SUSPENDED")
    slurm.admin("scontrol", "resume", native_id)
    job.shows(phase="Running")


def test_an_interrupt_reaches_the_command(run, slurm):
    job = run(script="trap 'exit 42' INT\necho armed\nwhile :; do sleep 0.1; done")
    running = job.until(lambda status: status["phase"] == "Running" and "armed" in slurm.output(job))
    slurm.login.sh(f"scancel --batch --signal=INT {running['nativeId']}")
    assert job.outcome() == ("Error", 42)


def test_a_dead_node_loses_the_job_and_nothing_runs_it_again(run, slurm):
    job = run(script="echo ran; sleep 600", queue="spare")
    job.until(lambda status: status["phase"] == "Running" and slurm.output(job))
    node = slurm.slurm.daemon("slurmd-node2")
    node.kill()
    try:
        slurm.admin("scontrol", "update", "nodename=node2", "state=down", "reason=dead")
        assert job.outcome() == ("NodeLost", 255)
    finally:
        node.start()
        slurm.slurm.run("scontrol", "update", "nodename=node2", "state=resume")
    assert job.status["nativeState"] == "NODE_FAIL"
    assert slurm.output(job) == "ran\n"


@pytest.mark.parametrize("naming", ["", "#SBATCH --job-name=mine\n"])
def test_a_submission_that_times_out_and_still_lands_runs_once(namespace, slurm, naming):
    shims, ledger = slurm.shims(), f"{slurm.folder()}/ledger"
    slurm.backend(namespace, setup=shims.setup).shows("Ready")
    controller = slurm.slurm.daemon("slurmctld")
    controller.pause()
    try:
        job = slurm.job(namespace, script=f"{naming}echo ran >>{ledger}")
        job.until(lambda status: "Socket timed out" in status["message"])
    finally:
        controller.resume()
    assert job.outcome() == ("Completed", 0)
    assert slurm.login.read(ledger) == "ran\n"
    assert shims.submissions() == 1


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
    key = slurm.job(namespace, **TRUE, envFrom=[{"secretRef": {"name": "key"}}])
    assert key.outcome() == ("Rejected", 255)
    assert "credentials" in key.status["message"]


def test_a_namespace_that_has_lost_its_key_says_what_still_runs(cluster, operator, slurm):
    doomed = cluster.namespace()
    slurm.backend(doomed).shows("Ready")
    job = slurm.job(doomed, **TRUE, **slurm.held)
    native_id = job.shows(phase="Queued")["nativeId"]
    operator.kill()
    cluster.core.delete_namespace(doomed.name)
    eventually(lambda: "deletionTimestamp" in job.get()["metadata"])
    eventually(lambda: not cluster.core.list_namespaced_secret(doomed.name).items)
    operator.start()
    selector = f"involvedObject.name={doomed.name},reason=CancelWaits"
    (event,) = eventually(
        lambda: cluster.core.list_namespaced_event("default", field_selector=selector).items
    )
    assert f"BatchJob {job.name}: Slurm job {native_id} may still run" in event.message
    slurm.admin("scancel", native_id)
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.gone()


def test_a_job_that_cannot_start_is_told_the_limit_and_what_to_change(namespace, operator, slurm):
    queues = slurm.backend(namespace).until(lambda status: "queues" in status)["queues"]
    short = {"name": "short", "timeLimit": "5m", "nodes": 1, "cpus": 64, "cpusPerNode": 64}
    assert short | {"memoryPerNode": "64Gi", "gpusPerNode": 4} in queues
    long = slurm.job(namespace, command=["true"], queue="short", timeLimit="1h")
    message = long.shows(reason="Unschedulable")["message"]
    assert (
        "allows at most 5m, and the job asks for 1h. Lower spec.timeLimit, or set spec.queue to main"
        in message
    )
    large = slurm.job(namespace, script="#SBATCH --mem=100G\ntrue")
    assert (
        "at most 64Gi of memory on a node, and the job asks for 100Gi. Lower --mem=100G"
        in large.result()["message"]
    )
    long.patch({"timeLimit": "5m"})
    assert long.outcome() == ("Completed", 0)
