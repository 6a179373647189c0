"""Users' text stays text."""

import base64

import pytest

AWKWARD = [
    "a,b=c",
    'it\'s "quoted"',
    "two\nlines\n",
    "carriage\r\nreturn",
    "$(touch pwned) `id` ${HOME} $$ $(HOME) $",
    "%j %x %%",
    "naïve 東京 🚀",
    "",
    " spaced\t",
    "back\\slash\\",
    "-n",
    "*",
    "#SBATCH --array=1-3",
    "!! ; & | < >",
]


@pytest.mark.essential
def test_arguments_and_variables_arrive_byte_for_byte(run, target):
    names = [f"V{index}" for index in range(len(AWKWARD))]
    # A container's log does not keep a carriage return.
    show = 'printf "[%s]" "$@" ' + " ".join(f'"${name}"' for name in names) + " | base64"
    job = run(
        command=["sh", "-c", show, "sh"],
        args=AWKWARD,
        env=[{"name": name, "value": value} for name, value in zip(names, AWKWARD, strict=True)],
    )
    assert job.outcome() == ("Completed", 0)
    assert base64.b64decode(target.output(job)).decode() == "".join(f"[{text}]" for text in AWKWARD * 2)


def test_variables_that_a_shell_treats_as_its_own_arrive_too(run, target):
    values = {"UID": "7", "IFS": "x", "OPTIND": "text", "jf_id": "1", "PATH": "/nowhere"}
    job = run(
        command=["/usr/bin/env"], env=[{"name": name, "value": value} for name, value in values.items()]
    )
    assert job.outcome() == ("Completed", 0)
    assert {f"{name}={value}" for name, value in values.items()} <= set(target.output(job).splitlines())


def test_a_script_saved_on_windows_runs_by_its_first_line(run, target):
    job = run(script='\ufeff#!/bin/sh -e\r\necho "é $1"\r\nfalse\r\necho unreached\r\n', args=["x y"])
    assert job.outcome() == ("Error", 1)
    assert target.output(job) == "é x y\n"


def test_any_name_works_and_the_job_sees_its_own_facts(run, target):
    script = (
        'touch "$JOBFERRY_SCRATCH/file" &&\n'
        "echo $JOBFERRY_NAME $JOBFERRY_ATTEMPT $JOBFERRY_CPUS $JOBFERRY_MEMORY_MB"
    )
    names = ["7", "1st.run-" + "x" * 245, "a" * 47 + ".b"]
    jobs = [run(name, script=script, resources={"cpu": 0.1, "memory": "100Mi"}) for name in names]
    for job in jobs:
        assert job.outcome() == ("Completed", 0)
        assert target.output(job) == f"{job.name} 1 1 100\n"
