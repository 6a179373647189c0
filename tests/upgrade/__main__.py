"""`make upgrade FROM=REV`: jobs start under that commit, and finish under the working tree."""

import argparse
import subprocess
import sys
from pathlib import Path

from tests.harness.operator import Operator
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.targets.pod import PodTarget
from tests.targets.slurm import SlurmTarget
from tests.upgrade import samples

CHECKOUT = Path(__file__).parents[2]
# Each start adds a line to the ledger. `before` opens while no operator runs, and `after` under the new one.
SCRIPT = """\
echo "$JOBFERRY_NAME ${{JOBFERRY_INDEX:--}} $JOBFERRY_ATTEMPT" >>"$SHARED/ledger"
until [ -e "$SHARED/{gate}" ]; do sleep 0.3; done
{end}
"""
PLAIN, TASKS = ["- 1"], ["0 1", "1 1", "2 1"]
ARRAY = {"array": {"count": 3, "parallelism": 2}}
RETRY = {"retry": [{"limit": 1}]}
# By name: the gate, the script's end, further fields, the result, and the starts that it must have.
CASES = {
    "finished": ("ledger", "exit 3", {}, ("Error", 3), PLAIN),
    "finished-array": ("ledger", "exit $JOBFERRY_INDEX", ARRAY, ("Error", 1), TASKS),
    "unseen": ("before", "exit 4", {}, ("Error", 4), PLAIN),
    "unfinished": ("after", "exit 0", {}, ("Completed", 0), PLAIN),
    "unfinished-array": ("after", "exit 0", ARRAY, ("Completed", 0), TASKS),
    "retried": ("after", "[ $JOBFERRY_ATTEMPT = 2 ]", RETRY, ("Completed", 0), ["- 1", "- 2"]),
    "cancelled": ("never", "exit 0", {}, ("Cancelled", 143), PLAIN),
}
SMALL = {"cpu": "100m", "memory": "32Mi"}


def program_at(revision, folder):
    """That commit's code, with the working tree's libraries."""
    folder.mkdir()
    tree = subprocess.run(["git", "archive", revision, "operator"], cwd=CHECKOUT, stdout=subprocess.PIPE)
    if tree.returncode:
        sys.exit(f"{revision} is no commit of jobferry")
    subprocess.run(["tar", "-xC", folder], input=tree.stdout, check=True)
    python = ("env", f"PYTHONPATH={folder / 'operator'}", sys.executable)
    found = subprocess.check_output([*python, "-c", "import jobferry; print(jobferry.__file__)"], text=True)
    assert found.startswith(str(folder)), found
    return (*python, "-m", "jobferry")


def start_jobs(namespace, slurm, shared):
    # A path in a job's spec could not be taken out of a sample, since the status holds the spec's hash.
    defaults = {"env": [{"name": "SHARED", "value": str(shared)}]}
    slurm.backend(namespace, "slurm", defaults=defaults)
    mount = {
        "volumes": [{"name": "shared", "hostPath": {"path": str(shared)}}],
        "volumeMounts": [{"name": "shared", "mountPath": str(shared)}],
    }
    places = {
        "slurm": {"backend": "slurm"},
        "pod": {
            "backend": namespace.cluster_backend({"type": "pod", "pod": mount, "defaults": defaults}).name
        }
        | PodTarget.job_fields,
    }
    jobs = {}
    for name, (gate, end, more, *_) in CASES.items():
        for place, fields in places.items():
            spec = {"script": SCRIPT.format(gate=gate, end=end), "resources": SMALL, **fields, **more}
            jobs[place, name] = namespace.job(spec, f"{place}-{name}")
        for place in places:
            jobs[place, name].result() if gate == "ledger" else jobs[place, name].shows(phase="Running")
    return jobs


def upgrade(servers, revision, record):
    old = program_at(revision, servers.directory / "old")
    cluster = servers.cluster(old)
    # The first release could follow a job only on this Slurm.
    slurm, pods = servers.target(SlurmTarget, version="22.05"), servers.target(PodTarget)
    shared = servers.directory / "shared"
    shared.mkdir()
    (shared / "ledger").touch()
    (shared / "ledger").chmod(0o666)
    operator = Operator(cluster.control_plane.kubeconfig, servers.directory / "operator.log")
    servers.callback(operator.kill)
    operator.start(program=old)
    namespace = cluster.namespace()
    jobs = start_jobs(namespace, slurm, shared)
    for place in ("slurm", "pod"):
        jobs[place, "unfinished-array"].until(lambda status: status["tasks"]["running"] == 2)
    operator.kill()
    print(f"{revision} has started {len(jobs)} jobs")
    if record:
        samples.record(record, jobs, slurm, servers.directory)
    untouched = {key: job.get() for key, job in jobs.items() if key[1].startswith("finished")}

    (shared / "before").touch()
    for place, target in (("slurm", slurm), ("pod", pods)):
        eventually(lambda place=place, target=target: not target.is_live(jobs[place, "unseen"].status))
    cluster.install_crds()
    operator.start()
    for place in ("slurm", "pod"):
        jobs[place, "unseen"].result()
        jobs[place, "cancelled"].patch({"cancel": True})
    (shared / "after").touch()

    outcomes = {key: job.outcome() for key, job in jobs.items()}
    ledger = [line.split(" ", 1) for line in (shared / "ledger").read_text().splitlines()]
    faults = [f"{jobs[key].name} was written again" for key in untouched if jobs[key].get() != untouched[key]]
    for key, job in jobs.items():
        seen = outcomes[key], sorted(start for name, start in ledger if name == job.name)
        if seen != CASES[key[1]][3:]:
            faults.append(f"{job.name} has the result and starts {seen}, and not {CASES[key[1]][3:]}")
    folder = jobs["slurm", "finished"].status["attempt"]["placement"]["folder"].rpartition("/")[0]
    kept = jobs["slurm", "finished"]
    for job in jobs.values():
        job.patch({"deletionPolicy": "Retain" if job is kept else "Delete"})
    namespace.clear()
    eventually(lambda: not namespace.statuses())
    left = slurm.login.sh(f"cd {folder} && ls -d * */deleted */*/command 2>/dev/null; true").split()
    if [name.rpartition("-")[0] for name in left] != [kept.name] * 2 or not left[1].endswith("/deleted"):
        faults.append(f"The site has {left}, and not just the kept folder of {kept.name}")
    faults += ["An operator logged a traceback"] * ("Traceback" in operator.output())
    print(
        *faults or [f"Passed: {len(jobs)} true results, from {len(ledger)} commands that started once"],
        sep="\n",
    )
    return not faults


def main():
    parser = argparse.ArgumentParser(prog="upgrade")
    parser.add_argument("revision")
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="keep what that commit wrote")
    options = parser.parse_args()
    with Servers() as servers:
        passed = upgrade(servers, options.revision, options.record)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
