"""The commands for platform teams: `usage`, `run --from` and `--version`."""

import csv
import json
import tomllib
from pathlib import Path

import pytest

from tests.harness.cli import Cli
from tests.harness.cluster import Job, manifest

VERSION = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]


def test_the_command_and_a_metric_show_the_version(cli, operator):
    assert cli("--version").stdout == f"jobferry {VERSION}\n"
    assert operator.metric(f'jobferry_build_info{{version="{VERSION}"}}') == 1


def test_a_schedules_job_is_run_now(cli, namespace, site):
    script = 'echo "$JOBFERRY_SCHEDULED_TIME"; exit 3'
    schedule = namespace.schedule(
        {"backend": "site", "script": script}, suspend=True, timeZone="Asia/Kolkata"
    )
    assert cli("run", "--from", "cronbatchjob/nightly", "--name=now", code=3).stdout.endswith("+05:30\n")
    (owner,) = Job(namespace, "batchjobs", "now").get()["metadata"]["ownerReferences"]
    assert (owner["uid"], schedule.status.get("lastScheduleTime")) == (
        schedule.get()["metadata"]["uid"],
        None,
    )
    assert "no CronBatchJob other" in cli.refusal("run", "--from", "cbj/other")
    assert "does not go with --gpu" in cli.refusal("run", "--from", "cbj/nightly", "--gpu=0", code=2)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("a", {"schedule": "every night"}, "five fields such as"),
        ("a", {"schedule": "TZ=UTC 0 2 * * *"}, "five fields such as"),
        ("a", {"jobTemplate": {"spec": {}}}, "give a command"),
        ("a" * 53, {}, "at most 52"),
    ],
)
def test_the_api_server_refuses_a_bad_schedule(cluster, name, change, words):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": {"command": ["true"]}}} | change
    text = json.dumps(manifest("CronBatchJob", name, spec))
    assert words in cluster.control_plane.run("create", "--dry-run=server", "-f", "-", stdin=text).stderr


def test_usage_has_deleted_jobs_and_its_cells_stay_text(cli, cluster, namespace, site):
    job = site.job(namespace, "gone", command=["sleep", "1"], resources={"cpu": 3}, deletionPolicy="Delete")
    folder = job.result()["workDir"].partition("/jobs/")[0]
    job.delete()
    job.gone()
    (row,) = csv.DictReader(cli("usage", "--by=job", "-o", "csv").stdout.splitlines())
    assert (row["team"], row["backend"], row["job"], row["attempts"]) == (namespace.name, "site", "gone", "1")
    assert (float(row["cpu_hours"]), row["gpu_efficiency"]) == (
        pytest.approx(3 * float(row["wall_hours"]), 0.01),
        "",
    )
    assert cli("usage", "--since=1d").stdout.splitlines()[1].split()[:2] == [namespace.name, "1"]
    assert cli("usage", "--month=2020-12", "-o", "csv").stdout.count("\n") == 1
    # A job can write to the ledger too.
    site.login.sh(f'sed -i \'s/"gone"/"=1+1"/\' {folder}/usage/{namespace.name}/*')
    assert ",site,'=1+1,1," in cli("usage", "--by=job", "-o", "csv").stdout
    with Cli(cluster.control_plane.kubeconfig).started("usage", "-A", "-o", "json") as everyone:
        assert namespace.name in [row["team"] for row in json.load(everyone.stdout)["rows"]]
    site.login.sh(f"for file in {folder}/usage/{namespace.name}/*; do echo damage >>$file; done")
    assert "The figures are too low" in cli("usage", code=1).stderr
    assert "is no time" in cli.refusal("usage", "--since=yesterday", code=2)
