"""What every type of backend offers."""

import pytest

from tests.harness.waiting import eventually

TRUE = {"command": ["true"]}


def test_the_prologue_and_the_epilogue_surround_the_command(namespace, target):
    prologue = 'echo before\r\nexport TOOL="for $JOBFERRY_NAME"\r\ncd /\r\n'
    target.backend(namespace, prologue=prologue, epilogue="echo after $JOBFERRY_EXIT_CODE; exit 9")
    script = 'test "$PWD" = "$1" && echo "$TOOL"; exit $2'
    jobs = {
        code: target.job(namespace, script=script, args=["/tmp", str(code)], workingDir="/tmp")
        for code in (0, 3)
    }
    for code, job in jobs.items():
        assert job.outcome() == ("Error" if code else "Completed", code)
        assert target.output(job) == f"before\nfor {job.name}\nafter {code}\n"


def test_a_prologue_that_fails_or_exits_is_a_start_error(namespace, target):
    target.backend(namespace, prologue='eval "$STEP"')
    jobs = [
        target.job(namespace, command=["echo", "ran"], env=[{"name": "STEP", "value": step}])
        for step in ("false", "exit 0")
    ]
    for job in jobs:
        assert job.outcome()[0] == "StartError"
        assert "prologue" in job.status["message"]
        assert target.output(job) == ""


def test_the_status_shows_the_version_and_the_capacity(namespace, target, system):
    backend = target.backend(namespace)
    target.job(namespace, command=["sleep", "600"], resources={"cpu": 1}).shows(phase="Running")

    def busy(status):
        capacity = status.get("capacity", {})
        return capacity.get("runningJobs") and 0 <= capacity["freeCpus"] < capacity["totalCpus"]

    version = backend.until(busy)["version"]
    assert any(map(str.isdigit, version))
    # If Debian's release has moved on, rename it in tests/servers/releases.py and in the docs.
    assert not system.version or version.removeprefix("v").startswith(f"{system.version}.")


@pytest.mark.over_ssh
def test_the_job_sees_what_setup_exports_but_not_the_session(namespace, target):
    target.backend(
        namespace, setup="export SITE=\"it's a,b\n\"'$x \\' XDG_RUNTIME_DIR=/x PATH=/from/setup:$PATH"
    )
    job = target.job(
        namespace, script='echo "$SITE|$XDG_RUNTIME_DIR|$HOME"; echo "$PATH"', resources={"cpu": 2}
    )
    assert job.outcome() == ("Completed", 0)
    assert target.output(job).startswith(f"it's a,b\n$x \\||{target.home}\n")
    assert "/from/setup" in target.output(job)


@pytest.mark.over_ssh
def test_an_odd_work_root_works_and_is_left_clean(namespace, target):
    root = f"{target.folder()}/it's a $(root), é"
    target.backend(namespace, workRoot=root)
    job, kept = (target.job(namespace, command=["pwd"], deletionPolicy=one) for one in ("Delete", "Retain"))
    assert (job.outcome(), kept.outcome()) == (("Completed", 0),) * 2
    status, attempt = job.status, kept.status["attempt"]
    assert target.output(job) == f"{status['workDir']}\n"
    for one in (job, kept):
        one.delete()
        one.gone()
    logs = f"{attempt['placement']['folder']}/{attempt['token']}"
    assert [target.login.exists(f"{logs}/{name}") for name in ("stdout", "command")] == [True, False]
    eventually(lambda: not target.login.exists(status["attempt"]["placement"]["folder"]))


@pytest.mark.over_ssh
def test_a_missing_working_folder_is_a_start_error(run):
    job = run(**TRUE, workingDir="/no/such/folder")
    assert job.outcome() == ("StartError", 255)
    assert "/no/such/folder" in job.status["message"]
