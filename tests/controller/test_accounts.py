"""`credentials: PerNamespace`: each namespace has its own login, places and health."""

from itertools import pairwise

import pytest

from jobferry.server import usage
from tests.harness.cluster import Backend

SSH = {
    "host": "hpc",
    "credentials": "PerNamespace",
    "secretName": "login",
    "knownHosts": "hpc ssh-ed25519 AAAA",
}
LEDGER = 'echo "$JOBFERRY_NAME$JOBFERRY_INDEX" >>~/ledger'


class Team:
    def __init__(self, world, name, backend):
        self.namespace, self.site = world.namespace(name), world.slurm(f"{name}@hpc")
        self._backend = backend.name
        self.account = Backend(self.namespace, "backendaccounts", backend.name)
        self.log_in_as(name)

    def log_in_as(self, user):
        self.namespace.secret("login", {"username": user, "ssh-privatekey": "key"})

    def run(self, name=None, **spec):
        return self.namespace.job({"backend": self._backend, "script": LEDGER, **spec}, name)


@pytest.fixture
def shared(namespace, slurm):
    return namespace.cluster_backend({"type": "slurm", "ssh": SSH, "namespaceSelector": {}, "maxJobs": 2})


@pytest.fixture
def team(world, shared):
    return lambda name: Team(world, name, shared)


def test_a_flood_and_an_outage_stay_with_their_team(team, shared):
    flooder, cut_off, other = map(team, ("flooder", "cut-off", "other"))
    cut_off.site.reachable = False
    flood, waiting = [flooder.run(script="gate") for _ in range(6)], cut_off.run()
    flood[-1].shows(reason="Throttled")
    assert "Unreachable" in waiting.until(lambda status: "refused" in status["message"])["message"]
    assert other.run("mine").outcome() == ("Completed", 0)
    assert (other.site.ledger(), flooder.site.submissions()) == (["mine"], 2)
    counts = {"total": 3, "ready": 2, "notReady": {"Unreachable": 1}}
    assert shared.until(lambda status: status["accounts"] == counts)["conditions"][0]["status"] == "True"


def test_an_account_without_work_leaves_the_site_alone_even_through_a_restart(world, operator, team):
    idle, unused, broken = map(team, ("idle", "unused", "broken"))
    broken.site.reachable = False
    waiting = broken.run()
    assert idle.run().outcome() == ("Completed", 0)
    waiting.delete()
    world.sleep(200)
    before, writes = [len(one.site.sessions) for one in (idle, unused, broken)], operator.writes.copy()
    operator.start()
    world.sleep(7200)
    assert [len(one.site.sessions) for one in (idle, unused, broken)] == before
    assert (before[1], unused.account.get(), operator.writes) == (0, None, writes)
    assert idle.run().outcome() == ("Completed", 0)


def test_the_polls_of_accounts_are_spread_out_after_a_restart(world, operator, team):
    teams = [team(f"team{number}") for number in range(5)]
    for one in teams:
        one.run(script="gate").shows(phase="Running")
    operator.start()
    world.sleep(200)
    moments = sorted(one.site.sessions[-1] % 30 for one in teams)
    assert min(later - earlier for earlier, later in pairwise(moments)) > 3


def test_a_restart_writes_nothing_and_a_missing_secret_takes_nothing_back(world, operator, team):
    lab = team("genomics")
    lab.site.full = True
    plain = lab.run("plain")
    world.sleep(400)
    writes = operator.writes.copy()
    operator.start()
    world.sleep(100)
    assert operator.writes == writes

    job = lab.run("tasks", array={"count": 2})
    job.shows(phase="Queued")
    lab.namespace.call("delete", "secrets", "login")
    operator.start()
    assert "has no Secret login" in job.until(lambda status: "Secret" in status["message"])["message"]
    lab.log_in_as("genomics")
    lab.site.full = False
    assert {job.outcome(), plain.outcome()} == {("Completed", 0)}
    assert (sorted(lab.site.ledger()), lab.site.submissions()) == (["plain", "tasks0", "tasks1"], 3)


def test_a_new_username_never_takes_a_running_job_for_lost(world, team):
    lab, other_site = team("genomics"), world.slurm("bob@hpc")
    job = lab.run("first", script=f"{LEDGER}; gate", retry=[{"reasons": ["Lost"], "limit": 2}])
    job.shows(phase="Running")
    lab.log_in_as("bob")
    world.sleep(20)
    assert lab.run("second").outcome() == ("Completed", 0)
    world.sleep(900)
    assert "slurm://genomics@hpc:22" in job.shows(reason="BackendNotReady")["message"]
    lab.log_in_as("genomics")
    lab.site.open_gate()
    assert job.outcome() == ("Completed", 0)
    assert (lab.site.ledger(), other_site.ledger()) == (["first"], ["second"])


def test_without_its_secret_a_team_submits_nothing_new_but_still_cancels(world, team):
    lab = team("genomics")
    running = lab.run(script="gate")
    status = running.shows(phase="Running")
    lab.namespace.call("delete", "secrets", "login")
    world.sleep(20)
    new = lab.run()
    assert "has no Secret login" in new.shows(reason="BackendNotReady")["message"]
    running.delete()
    running.gone()
    assert (lab.site.is_live(status), lab.site.submissions()) == (False, 1)
    lab.log_in_as("genomics")
    assert new.outcome() == ("Completed", 0)


def test_a_later_namespace_of_the_same_name_does_not_get_the_account(world, team):
    lab = team("genomics")
    job = lab.run()
    job.result()
    job.delete()
    job.gone()
    lab.namespace.call("delete", "secrets", "login")
    world.server.request("DELETE", "/api/v1/namespaces/genomics")
    lab.namespace, sessions = world.namespace("genomics"), len(lab.site.sessions)
    assert "has no Secret login" in lab.run().until(lambda status: "Secret" in status["message"])["message"]
    assert len(lab.site.sessions) == sessions


def test_no_job_reads_the_teams_key(team):
    job = team("genomics").run(envFrom=[{"secretRef": {"name": "login"}}])
    assert (job.outcome()[0], "holds a backend's credentials" in job.status["message"]) == ("Rejected", True)


@pytest.mark.parametrize("user", ["", "a b", "../other", "-oProxyCommand=x"])
def test_a_username_must_be_a_name(team, user):
    lab = team("genomics")
    lab.log_in_as(user)
    lab.run().until(lambda status: "InvalidCredentials" in status["message"])
    assert "username in Secret login" in lab.account.shows("InvalidCredentials")["message"]


@pytest.mark.parametrize("root", ["{}", "{}/$USER", "{}/$(USER)", "{}/${{USER}}"])
def test_each_account_has_a_folder_of_its_own(team, shared, tmp_path, root):
    shared.patch({"workRoot": root.format(tmp_path / "scratch")})
    assert team("genomics").run().result()["workDir"].startswith(f"{tmp_path}/scratch/genomics/jobs/")


def test_a_pool_leads_to_the_teams_account_and_a_deleted_backend_waits_for_its_jobs(
    world, namespace, team, shared
):
    pool = namespace.cluster_backend(
        {"type": "pool", "pool": {"members": [shared.name]}, "namespaceSelector": {}}
    )
    pool.shows("Ready")
    lab = team("genomics")
    job = lab.run("pooled", backend=pool.name, script=f"{LEDGER}; gate")
    job.shows(phase="Running")
    shared.patch({"maxJobs": 5})
    shared.delete()
    world.sleep(120)
    assert shared.get()
    lab.site.open_gate()
    assert (job.outcome(), lab.site.ledger()) == (("Completed", 0), ["pooled"])
    shared.gone()
    lab.account.gone()


TOKEN = {"name": "token", "key": "value"}


def leaks(site):
    return [
        path for path in site.home.rglob("*") if path.is_file() and b"hunter2hunter2" in path.read_bytes()
    ]


@pytest.mark.parametrize("event", ["nothing", "restart", "edit"])
def test_an_orphans_secrets_go_once_it_ends(world, operator, team, shared, event):
    lab = team("genomics")
    lab.namespace.secret("token", {"value": "hunter2hunter2"})
    job = lab.run(script="gate", env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": TOKEN}}])
    job.shows(phase="Running")
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.delete()
    world.sleep(200)
    if event == "restart":
        operator.start()
    if event == "edit":
        shared.patch({"maxJobs": 7})
    world.sleep(5)
    assert leaks(lab.site)
    lab.site.open_gate()
    world.sleep(900)
    sessions = len(lab.site.sessions)
    world.sleep(3600)
    assert (leaks(lab.site), len(lab.site.sessions)) == ([], sessions)


def test_a_deleted_backend_names_the_secrets_under_an_earlier_username(world, team, shared):
    lab, _ = team("genomics"), world.slurm("bob@hpc")
    lab.namespace.secret("token", {"value": "hunter2hunter2"})
    folder = lab.run(inputs=[{"path": "token", "secretKeyRef": TOKEN}]).result()["attempt"]["placement"][
        "folder"
    ]
    lab.log_in_as("bob")
    world.sleep(20)
    lab.run().result()
    shared.delete()
    shared.gone()
    world.sleep(5)
    (event,) = (one for one in world.server.all("events") if one["reason"] == "SecretsLeft")
    assert f"{folder} on slurm://genomics@hpc" in event["message"]


def test_a_pool_holds_no_job_for_a_member_where_the_team_has_no_account(world, namespace, team, shared):
    everyone = {"namespaceSelector": {}}
    other = namespace.cluster_backend({"type": "slurm", "ssh": SSH | {"secretName": "none"}, **everyone})
    pool = namespace.cluster_backend(
        {"type": "pool", "pool": {"members": [other.name, shared.name]}, **everyone}
    )
    lab, from_git = team("genomics"), {"kustomize.toolkit.fluxcd.io/name": "lab"}
    world.sleep(90000)
    job = lab.namespace.job({"backend": pool.name, "script": "true"}, "git", labels=from_git)
    assert job.outcome() == ("Completed", 0)


def test_an_accounts_ledger_outlives_the_cluster(world, operator, team, shared):
    team("alpha").run().result()
    world.sleep(5)
    spec = shared.get()["spec"]
    operator.kill()
    controller = world.operator(server := world.another_server()).controller
    world.namespace("lab", server).cluster_backend(spec)
    world.namespace("alpha", server).secret("login", {"username": "alpha", "ssh-privatekey": "key"})
    world.namespace("without-login", server)
    world.sleep(60)

    def attempts(name):
        query = {"since": "0", "until": str(2**32)}
        asking = usage.report(controller.jobs._cache, controller.backends, name, query)
        answer = world.timeline.run_until_complete(asking)
        return [row["amounts"]["attempts"] for row in answer["rows"]] + answer["gaps"]

    assert (attempts("alpha"), attempts("without-login")) == ([1], [])
    world.timeline.run_until_complete(controller.close())
