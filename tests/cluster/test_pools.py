"""Overflow from real Slurm to real pods. tests/controller has the rest of pools."""

import re

import pytest

from jobferry.sandbox.node import IMAGE
from tests.harness.waiting import eventually

SAYS_SO = {"script": "echo ran $JOBFERRY_NAME ${JOBFERRY_INDEX:-}"}


def pool(namespace, *members, name="pool", **settings):
    return namespace.backend({"type": "pool", "pool": {"members": members, **settings}}, name)


class Site:
    """A pool of a partition of Slurm that is full, and pods."""

    def __init__(self, namespace, slurm, pods):
        self.namespace, self.slurm, self.pods, self.shims = namespace, slurm, pods, slurm.shims()
        self.blocker = slurm.login.sh(
            "sbatch --parsable -p spare -c 64 -o /dev/null --wrap 'sleep 600'"
        ).strip()
        eventually(lambda: slurm.login.sh(f"squeue -h -j {self.blocker} -o %T").strip() == "RUNNING")
        slurm.backend(namespace, "hpc", setup=self.shims.setup, defaults={"queue": "spare"}).shows("Ready")
        pods.backend(namespace, "pods", pod={"image": IMAGE}).shows("Ready")
        pool(namespace, "hpc", "pods", overflowAfter="3s").shows("Ready")

    def job(self, name=None, **spec):
        return self.namespace.job({"backend": "pool", **SAYS_SO, **spec}, name)

    def free(self):
        self.slurm.login.sh(f"scancel {self.blocker}")

    def runs(self, job):
        """The lines that its commands wrote on Slurm, and in pods."""
        folder = f"~/.jobferry/jobs/{self.namespace.name}/{job.name}-*"
        on_slurm = self.slurm.login.sh(f"find {folder} -name stdout -exec cat {{}} +", check=False)
        return on_slurm.splitlines(), self.pods.outputs(job)


@pytest.fixture
def site(namespace, slurm, pods):
    site = Site(namespace, slurm, pods)
    yield site
    site.free()


def test_jobs_overflow_from_a_full_slurm_to_pods_and_run_once(site):
    single, array = site.job("single"), site.job("array", array={"count": 3})
    queued = single.shows(phase="Queued", backend="hpc")
    for job, lines in ((single, ["ran single"]), (array, [f"ran array {index}" for index in range(3)])):
        assert job.outcome() == ("Completed", 0)
        assert (job.status["backend"], job.status["overflowedFrom"]) == ("pods", ["hpc"])
        assert site.runs(job) == ([], lines)
    assert not site.slurm.is_live(queued)
    assert single.status["attempt"]["number"] == 1


def test_a_job_that_slurm_starts_just_after_it_was_given_up_runs_only_as_a_pod(site):
    gone = 'while squeue -h -t PD,R,CF -o %i | grep -qx "$1"; do sleep 0.2; done'
    # Each call waits, since a poll also cancels a job that it finds given up.
    site.shims.inject("scancel", f'"$real" {site.blocker}; {gone}')
    job = site.job()
    native_id = job.shows(phase="Queued", backend="hpc")["nativeId"]
    assert job.outcome() == ("Completed", 0)
    assert re.search(
        r"JobState=FAILED.*ExitCode=255:0", site.slurm.admin("scontrol", "-o", "show", "job", native_id)
    )
    assert site.runs(job) == ([], [f"ran {job.name}"])
