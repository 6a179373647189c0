"""Thirty namespaces on one ClusterBatchBackend, each with a Unix account on a Slurm with accounting."""

import json
import re
from types import SimpleNamespace

import pytest

from jobferry.sandbox.account import Account
from tests.harness.cli import USER_RULES, Cli
from tests.harness.cluster import BRISK, Backend
from tests.harness.waiting import eventually
from tests.servers.sites import new_key
from tests.servers.slurm import SlurmRelease
from tests.servers.teams import SecondCluster, TeamsLoginNode, add_teams, enrol

pytestmark = pytest.mark.xdist_group("teams")
READ_BACKENDS = {"apiGroups": ["jobferry.dev"], "resources": ["clusterbatchbackends"], "verbs": ["get"]}


@pytest.fixture(scope="module")
def site(servers):
    teams = add_teams(Account(servers.directory), 30)
    with (
        SlurmRelease(
            servers.directory, accounting=True, extra_conf="AccountingStorageEnforce=limits"
        ) as slurm,
        SecondCluster(slurm),
        TeamsLoginNode(slurm) as node,
    ):
        enrol(slurm, [team.user for team in teams])
        yield SimpleNamespace(slurm=slurm, node=node, teams=teams)


def shared(namespace, site, **spec):
    selector = {"matchLabels": {"site": namespace.name}}
    return namespace.cluster_backend(
        {"type": "slurm", "ssh": site.node.ssh, "namespaceSelector": selector, **spec}
    )


def charges(site):
    done = site.slurm.run("sacct", "-a", "-X", "-n", "-P", "-o", "User,Comment,JobName,State")
    return [line.split("|") for line in done.stdout.splitlines()]


def test_thirty_teams_are_each_charged_and_two_without_a_key_hold_up_nobody(
    cluster, namespace, operator, site
):
    backend = shared(namespace, site, minPollInterval="1s", pollInterval="10s")
    spaces = {team: cluster.namespace(site=namespace.name) for team in site.teams}
    *good, wrong, keyless = site.teams
    for team in good:
        spaces[team].secret("hpc-login", team.secret)
    spaces[wrong].secret(
        "hpc-login", wrong.secret | {"ssh-privatekey": new_key().export_private_key().decode()}
    )
    # Not even the operator's own namespace lends its Secret.
    cluster.core.create_namespaced_secret(
        "default", {"metadata": {"name": "hpc-login"}, "stringData": good[0].secret}
    )
    spec = {"backend": backend.name, "script": "id -un >who", "outputs": [{"path": "who", "result": "who"}]}
    jobs = {team: space.job(spec, "align") for team, space in spaces.items()}

    for team in good:
        status = jobs[team].result()
        assert (status["reason"], status["results"]["who"].strip()) == ("Completed", team.user)
        assert f"/{team.user}/.jobferry/jobs/{spaces[team].name}/" in status["workDir"]
    for team, reason in ((wrong, "AuthenticationFailed"), (keyless, "MissingReference")):
        assert reason in jobs[team].shows(reason="BackendNotReady")["message"]
        Backend(spaces[team], "backendaccounts", backend.name).shows(reason)
    counts = {"total": 30, "ready": 28, "notReady": {"AuthenticationFailed": 1, "MissingReference": 1}}
    status = backend.until(lambda status: status["accounts"] == counts)
    assert (status["conditions"][0]["status"], "team" in json.dumps(status)) == ("True", False)
    assert Backend(spaces[good[0]], "backendaccounts", backend.name).status["user"] == good[0].user
    assert site.node.count(f"Accepted publickey for {good[0].user} ") == 1

    for team in (wrong, keyless):
        spaces[team].secret("hpc-login", team.secret)
        assert jobs[team].outcome() == ("Completed", 0)
    eventually(lambda: [row[3] for row in charges(site)] == ["COMPLETED"] * 30, what=lambda: charges(site))
    found = {
        user: re.fullmatch(r"jobferry cluster=k8s-\w{8} namespace=(\S+) job=align", comment)[1]
        for user, comment, *_ in charges(site)
    }
    assert found == {team.user: space.name for team, space in spaces.items()}
    assert all(name.startswith("align_") for _, _, name, _ in charges(site))
    for space in spaces.values():
        space.clear()
    for job in jobs.values():
        job.gone()
    cluster.core.delete_namespaced_secret("hpc-login", "default")


def test_a_team_runs_on_the_second_cluster_and_reads_its_logs_after_a_restart(
    namespace, operator, site, tmp_path
):
    team, name = site.teams[0], SecondCluster.NAME
    backend = namespace.cluster_backend(
        {"type": "slurm", "ssh": site.node.ssh, "slurm": {"cluster": name}, **BRISK}
    )
    cli = Cli.of_account(namespace, tmp_path, rules=USER_RULES)
    namespace.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": namespace.name},
            "rules": [READ_BACKENDS],
        }
    )
    namespace.kubectl(
        "create",
        "clusterrolebinding",
        namespace.name,
        f"--clusterrole={namespace.name}",
        f"--serviceaccount={namespace.name}:alice",
    )
    step = json.loads(cli("doctor", backend.name, "-o", "json", code=1).stdout)["steps"][-1]
    assert (
        f"--from-literal=username=ACCOUNT --from-file=ssh-privatekey=FILE` in namespace {namespace.name}"
        in step["remedy"]
    )
    namespace.secret("hpc-login", team.secret)
    cli("doctor", backend.name, "--queue", "only-here")
    queues = Backend(namespace, "backendaccounts", backend.name).until(lambda status: "capacity" in status)[
        "queues"
    ]
    assert "only-here" in [queue["name"] for queue in queues]

    login = site.node.login(team)
    wait = "until [ -e ~/gate ]; do sleep 0.2; done"
    job = namespace.job(
        {"backend": backend.name, "script": f"#SBATCH -M {name}\necho $SLURM_CLUSTER_NAME; {wait}; sleep 600"}
    )
    other = namespace.job({"backend": backend.name, "script": "#SBATCH -M sandbox\ntrue"})
    assert (other.outcome()[0], "slurm.cluster" in other.status["message"]) == ("Rejected", True)
    native_id = job.shows(phase="Running")["nativeId"]
    eventually(lambda: cli("logs", job.name).stdout == f"{name}\n")
    operator.kill()
    login.sh(f"scancel -M {name} {native_id}")
    eventually(lambda: native_id not in login.sh(f"squeue -M {name} -h -t all -o %i").split(), patience=150)
    operator.start()
    assert (job.outcome(), job.status["nativeState"]) == (("Cancelled", 143), "CANCELLED")
    operator.start()
    assert cli("logs", job.name).stdout.startswith(f"{name}\n")


def test_a_cluster_that_does_not_exist_is_not_taken_for_an_empty_one(namespace, site):
    team = site.teams[1]
    namespace.secret("key", team.secret)
    ssh = site.node.ssh | {"credentials": "Shared", "user": team.user, "secretName": "key"}
    backend = namespace.backend({"type": "slurm", "ssh": ssh, "slurm": {"cluster": "third"}, **BRISK})
    assert "third" in backend.shows("SchedulerDown")["message"]
