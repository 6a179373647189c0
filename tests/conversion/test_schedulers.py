"""The real API server takes each manifest, and the real schedulers give it what they give the script."""

import re

import pytest

from jobferry.plan import native
from tests.conversion.test_manifests import EXPECTED, SCRIPTS, converted, run
from tests.conversion.test_workloads import JOB
from tests.harness.waiting import eventually
from tests.targets.sge import GridEngineTarget

SLURM_FIELDS = (
    *("Partition", "Account", "TimeLimit", "NumNodes", "NumCPUs", "NumTasks", "CPUs/Task", "MinCPUsNode"),
    *("NtasksPerN:B:S:C", "TRES", "ReqTRES", "TresPerNode", "MinMemoryNode", "MinMemoryCPU", "Comment"),
)


def test_the_api_server_accepts_every_manifest(cluster):
    documents = "---\n".join(run(SCRIPTS / name).stdout for name in EXPECTED)
    documents += "".join(f"---\n{run('-', *kind, stdin=JOB).stdout}" for kind in ((), ("--type", "pod")))
    said = cluster.kubectl("create", "--dry-run=server", "-f", "-", stdin=documents)
    assert len(said.splitlines()) == len(EXPECTED) + 2


def both_held(namespace, target, name, submit):
    """The scheduler's numbers for the script as it is, and for its BatchJob."""
    target.backend(namespace)
    manifest, folder = converted(SCRIPTS / name), target.folder()
    spec = manifest["spec"]
    spec["nativeArgs"] = [*spec.get("nativeArgs", []), *target.held["nativeArgs"]]
    job = namespace.job(spec, manifest["metadata"]["name"])
    target.login.write(f"{folder}/script", (SCRIPTS / name).read_text())
    by_hand = target.login.sh(f"cd {folder} && {submit} script")
    status = job.until(
        lambda status: status.get("nativeId") or status.get("tasks", {}).get("queued") or "exitCode" in status
    )
    assert "exitCode" not in status, status
    return re.match("[0-9]+", by_hand)[0], (status.get("attempt") or status["array"]["batches"][0])["token"]


@pytest.mark.xdist_group("slurm")
@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".slurm")])
def test_slurm_gives_the_same_resources(namespace, slurm, name):
    def resources(number):
        record = dict(re.findall(r"(\S+?)=(\S*)", slurm.login.sh(f"scontrol -o show job {number}")))
        # A job without a comment of its own gets one that says where it came from.
        if record.get("Comment") == "jobferry":
            del record["Comment"]
        return {field: record[field] for field in SLURM_FIELDS if field in record}

    by_hand, token = both_held(namespace, slurm, name, "sbatch --parsable --hold")
    original = resources(by_hand)
    slurm.login.sh(f"scancel {by_hand}")
    ours = eventually(lambda: re.search(rf"(\d+) .*/{token}", slurm.login.sh("squeue --me -h -o '%F %Z'")))
    assert {"TimeLimit", "NumCPUs"} < original.keys()
    assert resources(ours[1]) == original


@pytest.mark.xdist_group("sge")
@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".sge")])
def test_grid_engine_gives_the_same_resources(namespace, servers, name):
    sge = servers.target(GridEngineTarget)

    def resources(job):
        record = dict(re.findall(r"^([\w ]+): +(.*)", sge.login.sh(f"qstat -j '{job}'"), re.MULTILINE))
        requests = dict(pair.split("=") for pair in record["hard resource_list"].split(","))
        # Grid Engine shows a size as it was typed.
        requests["h_vmem"] = native.memory("B").amount(requests.get("h_vmem", ""))
        return requests, [record.get(key) for key in ("parallel environment", "hard_queue_list", "project")]

    by_hand, token = both_held(namespace, sge, name, "qsub -terse -h")
    original = resources(by_hand)
    sge.login.sh(f"qdel {by_hand}")
    assert resources(f"*{token}*") == original
