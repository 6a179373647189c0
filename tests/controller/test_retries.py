"""Retries, and an array's limit on failures."""

from datetime import datetime


def test_a_retry_pauses_and_finds_its_checkpoint(run):
    script = "[ -e checkpoint ] || { touch checkpoint; exit 75; }"
    job = run(script=script, retry=[{"exitCodes": [75], "limit": 1, "backoff": "1m"}])
    waiting = job.shows(reason="RetryBackoff")
    assert "Retry 1 of 1" in waiting["message"]
    first, second = job.result()["attempts"]
    assert (first["exitCode"], second["exitCode"], second["submitTime"]) == (75, 0, waiting["retryTime"])
    pause = datetime.fromisoformat(second["submitTime"]) - datetime.fromisoformat(first["finishTime"])
    assert pause.total_seconds() >= 60


def test_a_retry_replaces_the_output_file_and_joined_streams_show_once(run):
    job = run(script="#SBATCH -o out\necho said; exit 3", retry=[{"exitCodes": [3], "limit": 1}])
    status = job.result()
    assert (len(status["attempts"]), status["logTail"]) == (2, "said\n")


def test_a_stop_by_max_failed_is_explained(run, slurm):
    job = run(command=["false"], array={"count": 3, "parallelism": 1, "maxFailed": 0})
    assert "2 pending, which do not start, since more than maxFailed" in job.result()["message"]
    assert slurm.submissions() == 1


def test_each_attempt_keeps_its_privileged_mode_and_a_cancel_in_the_pause_changes_none(namespace):
    backend = namespace.cluster_backend({"type": "pod", "allowPrivileged": True})
    retry = [{"limit": 1, "backoff": "1h"}]
    job = namespace.job({"backend": backend.name, "image": "localhost/tool", "command": ["false"]})
    job.result()
    job.patch({"privileged": True, "retry": retry})
    job.shows(reason="RetryBackoff")
    job.patch({"cancel": True})
    status = job.result()
    assert [past["privileged"]["granted"] for past in status["attempts"]] == [False, True]
    assert (status["reason"], status["privileged"]["granted"], status.get("retryTime")) == (
        "Cancelled",
        True,
        None,
    )
