"""The sandbox's Slurm has what docs/guides/sandbox.md says it has."""

import time

import pytest

from jobferry import sandbox
from jobferry.sandbox.slurm import Slurm

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("sandbox-slurm")]


@pytest.fixture(scope="module")
def cluster():
    with sandbox.workspace() as directory, Slurm(directory) as slurm:
        yield slurm


def run_job(cluster, script, *options):
    """The job's final state and its output."""
    submitted = cluster.run(
        "sbatch", "--parsable", f"--chdir={cluster.directory}", *options, "--wrap", script
    )
    assert submitted.returncode == 0, submitted.stderr
    job = submitted.stdout.strip()
    while cluster.run("squeue", "--noheader", "--jobs", job).stdout:
        time.sleep(0.1)
    state = cluster.run("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job).stdout.strip()
    return state, (cluster.directory / f"slurm-{job}.out").read_text()


def test_a_job_gets_gpus(cluster):
    assert run_job(cluster, "echo $CUDA_VISIBLE_DEVICES", "--gres=gpu:a100:2") == ("COMPLETED", "0,1\n")


def test_a_job_spans_both_nodes(cluster):
    state, output = run_job(cluster, "srun printenv SLURMD_NODENAME", "--partition=wide", "--nodes=2")
    assert (state, sorted(output.split())) == ("COMPLETED", ["node1", "node2"])


def test_memory_is_limited(cluster):
    assert cluster.enforces_memory, cluster.why_no_limits
    state, _ = run_job(cluster, "dd if=/dev/zero of=/dev/null bs=200M count=1", "--mem=30M")
    assert state == "OUT_OF_MEMORY"
