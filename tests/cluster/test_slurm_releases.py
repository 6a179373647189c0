"""What differs between Slurm's releases: refusals, limits, and the versions of its REST API."""

import pytest

from tests.harness.front import Message
from tests.harness.waiting import eventually
from tests.servers import releases
from tests.servers.slurm import SlurmWithRest
from tests.targets.slurm import SlurmTarget
from tests.targets.slurmrest import SlurmRestTarget

TRUE = {"command": ["true"]}
SLEEPS = {"command": ["sleep", "600"]}
SETTINGS = "AccountingStorageEnforce=limits\nJobSubmitPlugins=lua\n"
PLUGIN = """\
function slurm_job_submit(job)
    if job.nice == 2147483648 + 13 then
        slurm.log_user("Project p17 has used up its budget")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
REFUSED = {"nativeArgs": ["--nice=13"]}


class _WithPlugin(SlurmWithRest):
    def _start(self):
        (self.directory / "job_submit.lua").write_text(PLUGIN)
        super()._start()


def _case(version):
    return pytest.param(version, marks=pytest.mark.xdist_group(f"releases-{version}"))


@pytest.fixture(scope="module", params=map(_case, releases.SLURM))
def sites(request, servers):
    """One cluster, by SSH and by REST."""
    with (
        _WithPlugin(servers.directory, request.param, accounting=True, extra_conf=SETTINGS) as slurm,
        SlurmTarget.on(slurm) as ssh,
        SlurmRestTarget.on(servers, slurm) as rest,
    ):
        ssh.admin("sacctmgr", "-i", "add", "account", "lab")
        ssh.admin("sacctmgr", "-i", "add", "user", ssh.sshd.user, "account=lab")
        eventually(lambda: ssh.login.sh("sbatch --test-only --wrap=true && echo ok", check=False))
        yield ssh, rest


@pytest.fixture
def namespace(sites, namespace):
    yield namespace
    namespace.clear()
    eventually(lambda: not namespace.statuses())


def test_a_plugins_refusal_is_rejected_after_one_submission(namespace, operator, sites):
    ssh, rest = sites
    rig = ssh.rig(namespace, operator, accountingDelay="1h")
    job = ssh.job(namespace, **TRUE, **REFUSED)
    assert job.outcome() == ("Rejected", 255)
    assert "Project p17 has used up its budget" in job.status["message"]
    assert rig.submissions() == 1

    front = rest.new_front()
    rest.backend(namespace, "rest", front, accountingDelay="1h")
    assert rest.job(namespace, backend="rest", **TRUE, **REFUSED).outcome() == ("Rejected", 255)
    assert sum(rest.submission in request.line for request in front.requests) == 1


def test_srun_starts_the_same_tasks_by_ssh_and_by_rest(namespace, sites):
    script = "srun sh -c 'echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK' | sort"
    layouts = [
        ({"resources": {"nodes": 2, "tasksPerNode": 2, "cpu": 3}}, "node1 3\nnode1 3\nnode2 3\nnode2 3\n"),
        ({"resources": {"tasksPerNode": 3, "cpu": 2}, "queue": "spare"}, "node2 2\n" * 3),
        ({"nativeArgs": ["--ntasks=2", "-c2"], "queue": "spare"}, "node2 2\n" * 2),
    ]
    for site in sites:
        site.backend(namespace, site.type)
    jobs = [
        (site, site.job(namespace, backend=site.type, script=script, **{"queue": "wide"} | spec), expected)
        for site in sites
        for spec, expected in layouts
    ]
    for site, job, expected in jobs:
        assert (job.outcome(), site.output(job)) == (("Completed", 0), expected)


def test_by_rest_a_cap_is_waited_for_and_too_large_a_job_is_rejected(namespace, sites):
    ssh, rest = sites
    limit = ("sacctmgr", "-i", "modify", "user", ssh.sshd.user, "set")
    ssh.admin(*limit, "MaxSubmitJobs=1", "MaxWall=10")
    ssh.admin("sacctmgr", "-i", "modify", "qos", "normal", "set", "Flags=DenyOnLimit")
    try:
        eventually(lambda: "DenyOnLimit" in ssh.admin("sacctmgr", "-P", "show", "qos", "format=flags"))
        eventually(
            lambda: "ok" not in ssh.login.sh("sbatch --test-only -t 60 --wrap=true && echo ok", check=False)
        )
        rest.backend(namespace)
        first = rest.job(namespace, **SLEEPS)
        first.shows(phase="Running")
        capped, long = rest.job(namespace, **TRUE), rest.job(namespace, **TRUE, timeLimit="1h")
        assert "accounting/QOS policy" in capped.shows(reason="Throttled")["message"]
        first.patch({"cancel": True})
        assert (capped.outcome(), long.outcome()) == (("Completed", 0), ("Rejected", 255))
    finally:
        ssh.admin(*limit, "MaxSubmitJobs=-1", "MaxWall=-1")
        eventually(lambda: "MaxSubmitJobs=1(" not in ssh.admin("scontrol", "show", "assoc_mgr"))


def test_a_wrong_token_is_named_as_such(namespace, sites):
    _, rest = sites
    backend = rest.backend(namespace)
    namespace.secret("wrong", {"token": "e30.e30.c2ln"})
    backend.patch({"slurmrest": {"secretName": "wrong"}})
    # 22.05 answers as it does when slurmctld is down.
    reason = "SchedulerDown" if rest.slurm.version == "22.05" else "AuthenticationFailed"
    assert "does not accept the token" in backend.shows(reason)["message"]


@pytest.mark.full
def test_each_version_of_the_api_that_the_release_offers(namespace, sites):
    _, rest = sites
    versions = rest.slurm.api_versions()
    assert versions
    for version in (f"v0.0.{number}" for number in versions):
        only = Message(f'{{"paths": {{"/slurm/{version}/jobs": 0, "/slurmdb/{version}/jobs": 0}}}}'.encode())
        front = rest.new_front()
        front.fault = lambda request, forward, only=only: (
            only if "openapi" in request.line else forward(request)
        )
        backend = rest.backend(namespace, version, front)
        backend.shows("Ready")
        assert version in backend.status["version"]
        resources = {"cpu": 2, "memory": "100Mi", "gpu": 1, "nodes": 1}
        jobs = {
            ("Completed", 0): rest.job(
                namespace, backend=version, **TRUE, resources=resources, timeLimit="5m"
            ),
            ("Error", 3): rest.job(namespace, backend=version, script="exit 3", array={"count": 2}),
            ("Rejected", 255): rest.job(namespace, backend=version, **TRUE, queue="nowhere"),
            ("Cancelled", 143): rest.job(namespace, backend=version, script="echo on; exec sleep 600"),
            ("Cancelled", 255): rest.job(namespace, backend=version, **TRUE, queue="short", timeLimit="1h"),
        }
        # Slurm says PartitionConfig until its scheduler has looked at the job.
        waiting = jobs["Cancelled", 255].until(lambda status: "PartitionTimeLimit" in status["message"])
        assert waiting["reason"] == "Unschedulable"
        jobs["Cancelled", 143].until(
            lambda status, job=jobs["Cancelled", 143]: status["phase"] == "Running" and rest.output(job)
        )
        for code in (143, 255):
            jobs["Cancelled", code].patch({"cancel": True})
        assert [job.outcome() for job in jobs.values()] == list(jobs)
