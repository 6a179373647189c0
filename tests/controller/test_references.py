"""Secrets, ConfigMaps and sheets that change while a job runs."""

import asyncio
from pathlib import Path

import pytest

from jobferry.backends.pod.backend import Pods
from jobferry.jobscript.site import Site

WITH_SECRET = {"envFrom": [{"secretRef": {"name": "api"}}], "outputs": [{"path": "r", "result": "r"}]}


def test_a_rotated_secret_stays_out_of_the_results(namespace, run, slurm):
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(script='echo "is $TOKEN" >r; gate', **WITH_SECRET)
    job.shows(phase="Running")
    namespace.secret("api", {"TOKEN": "another"})
    slurm.open_gate()
    assert job.result()["results"] == {"r": "*** (withheld, since it holds the value of a Secret)"}


@pytest.mark.parametrize("fate", ["rotated", "deleted"])
def test_output_is_withheld_where_nobody_has_the_secrets_old_value(namespace, run, slurm, fate):
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(script='echo "is $TOKEN" | tee r; gate; exit 3', **WITH_SECRET)
    attempt = job.shows(phase="Running")["attempt"]
    Path(attempt["placement"]["folder"], attempt["token"], "masks").unlink()
    if fate == "rotated":
        namespace.secret("api", {"TOKEN": "another"})
    else:
        namespace.call("delete", "secrets", "api")
    slurm.open_gate()
    status = job.result()
    assert (status["exitCode"], status.get("logTail")) == (3, None)
    assert "withheld" in status["results"]["r"]


@pytest.mark.parametrize("change", ["deleted", "no longer named"])
def test_masks_come_from_what_the_attempt_was_given(namespace, run, slurm, change):
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(
        script='echo "is $TOKEN" | tee r; echo 7 >n; gate; exit 3',
        envFrom=[{"secretRef": {"name": "api", "optional": True}}],
        outputs=[{"path": name, "result": name} for name in "rn"],
        updatePolicy="Ignore",
    )
    job.shows(phase="Running")
    if change == "deleted":
        namespace.call("delete", "secrets", "api")
    else:
        job.patch({"envFrom": None})
    slurm.open_gate()
    status = job.result()
    assert (status["logTail"], status["results"]["n"], "hunter2" in str(status)) == ("is ***\n", "7", False)


@pytest.mark.parametrize("more", [{}, {"array": {"count": 1}}], ids=["single", "array"])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_pods_log_shows_only_while_its_secret_is_unchanged(namespace, monkeypatch, rotated, more):
    async def log_tail(*_):
        return ["is hunter2\n"], []

    monkeypatch.setattr(Pods, "log_tail", log_tail)
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = namespace.job(
        {"image": "localhost/tool", "command": ["env"], "envFrom": WITH_SECRET["envFrom"], **more}
    )
    job.until(lambda status: status.get("attempt") or status.get("array"))
    if rotated:
        namespace.secret("api", {"TOKEN": "another"})
    assert job.result().get("logTail") == (None if rotated else "is ***\n")


def test_ports_and_truth_values_in_a_secret_leave_a_result_exact(namespace, run):
    namespace.secret("api", {"TOKEN": "hunter2", "PGPORT": "5432", "SSL": "true"})
    job = run(script="echo '0.954321 true' >r", **WITH_SECRET)
    assert job.result()["results"] == {"r": "0.954321 true"}


def test_a_trace_of_the_shell_shows_no_password_with_an_apostrophe(namespace, run):
    namespace.secret("api", {"TOKEN": "hunter's friend"})
    job = run(script='#!/bin/bash\nset -x\nfalse "$TOKEN"', envFrom=WITH_SECRET["envFrom"])
    assert job.result()["logTail"] == "+ false '***'\n"


def test_a_slow_site_delays_a_result_and_a_log_and_loses_neither(namespace, run, slurm, monkeypatch):
    real = Site.log_tail

    async def slow(*arguments):
        await asyncio.sleep(20)
        return await real(*arguments)

    monkeypatch.setattr(Site, "log_tail", slow)
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(script="echo 7 | tee r; gate; exit 3", **WITH_SECRET)
    job.shows(phase="Running")
    namespace.secret("api", {"TOKEN": "another"})
    slurm.open_gate()
    assert (job.result()["results"], job.status["logTail"]) == ({"r": "7"}, "7\n")


def test_an_array_keeps_its_rows_when_the_sheet_changes(namespace, operator, run, slurm):
    namespace.config_map("sheet", {"s.csv": "A,B\n1\n"})
    source = {"configMapKeyRef": {"name": "sheet", "key": "s.csv"}}
    job = run(script='echo "ran $A"; gate', array={"itemsFrom": source, "parallelism": 1})
    assert "Row 2" in job.shows(reason="MissingReference")["message"]
    namespace.config_map("sheet", {"s.csv": "A\nx\ny\n"})
    job.shows(phase="Running")
    namespace.config_map("sheet", {"s.csv": "A\nnew\nx\ny\n"})
    operator.start()
    slurm.open_gate()
    assert job.outcome() == ("Completed", 0)
    assert slurm.outputs(job) == ["ran x", "ran y"]


@pytest.mark.parametrize("name", ["all.txt", "$(A).txt"])
def test_one_url_for_several_tasks_is_refused(run, slurm, name):
    outputs = [{"path": "out", "url": f"s3://data/{name}"}]
    job = run(command=["true"], array={"items": [{"A": "x"}, {"A": "y"}, {"A": "x"}]}, outputs=outputs)
    assert ("$(JOBFERRY_INDEX)" in job.result()["message"], slurm.submissions()) == (True, 0)


@pytest.mark.parametrize(("written", "shown"), [("$TOKEN", False), ("42", True)])
def test_a_result_is_checked_against_the_secrets_of_earlier_attempts(namespace, run, written, shown):
    namespace.secret("api", {"TOKEN": "hunter2"})
    job = run(script=f'[ -e r ] || echo "{written}" >r; [ "$TOKEN" != hunter2 ]', **WITH_SECRET)
    job.result()
    namespace.secret("api", {"TOKEN": "another"})
    job.patch({"retryId": "2"})
    assert job.outcome() == ("Completed", 0)
    assert job.status["results"]["r"].startswith("42" if shown else "*** (withheld")
