"""The real Argo CD, with the shipped health checks, syncing jobs and backends from a Git folder."""

import contextlib
import json
from datetime import UTC, datetime

import pytest
import yaml

from jobferry.sandbox import commands
from tests.gitops.examples import FOLDER, example
from tests.gitops.judges import kstatus
from tests.harness.cluster import BRISK, Job, manifest
from tests.harness.servers import Servers
from tests.harness.waiting import PATIENCE, eventually
from tests.servers import argocd
from tests.targets.base import waiting_for
from tests.targets.shell import ShellTarget
from tests.targets.slurm import SlurmTarget

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("argocd")]
APPLICATIONS = (*argocd.API_VERSION.split("/"), argocd.NAMESPACE, "applications")
POST_SYNC = {"argocd.argoproj.io/hook": "PostSync"}


class Application:
    def __init__(self, namespace, repository):
        self._namespace, self._repository, self._custom = namespace, repository, namespace.cluster.custom
        self._git("init", "--initial-branch=main")
        self.commit()
        spec = {
            "project": "default",
            "source": {"repoURL": f"file://{repository}", "path": ".", "targetRevision": "main"},
            "destination": {"name": "in-cluster", "namespace": namespace.name},
        }
        body = {"apiVersion": argocd.API_VERSION, "kind": "Application", "metadata": {"name": namespace.name}}
        self._custom.create_namespaced_custom_object(*APPLICATIONS, body | {"spec": spec})

    def commit(self, *documents):
        (self._repository / "all.yaml").write_text(yaml.safe_dump_all(documents))
        self._git("add", "all.yaml")
        self._git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=Change")

    def start_sync(self):
        """Asks for it as `argocd app sync --prune` does."""
        operation = {"sync": {"revision": self._git("rev-parse", "HEAD").strip(), "prune": True}}
        self._patch({"operation": operation, "status": {"operationState": None}})

    def sync_result(self):
        """The phase that the sync ends in."""
        return self.until(lambda body: "operation" not in body and body["status"]["operationState"])["phase"]

    def shows(self, **expected):
        """Waits until exactly these objects, by name, have this health."""
        self._patch({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}})

        def matches(body):
            resources = body.get("status", {}).get("resources", [])
            health = {one["name"]: one.get("health", {}) for one in resources if not one.get("hook")}
            return {name: one.get("status") for name, one in health.items()} == expected and health

        return self.until(matches)

    def until(self, check):
        return eventually(lambda: check(self.get()), what=lambda: json.dumps(self.get(), indent=1))

    def get(self):
        return self._custom.get_namespaced_custom_object(*APPLICATIONS, self._namespace.name)

    def delete(self):
        self._custom.delete_namespaced_custom_object(*APPLICATIONS, self._namespace.name)

    def _patch(self, patch):
        self._custom.patch_namespaced_custom_object(*APPLICATIONS, self._namespace.name, patch)

    def _git(self, *arguments):
        return commands.output(["git", "-C", self._repository, *arguments])


@pytest.fixture(scope="module")
def argo_cd(cluster):
    with argocd.ArgoCD(cluster, FOLDER / "argocd/health.yaml") as started:
        yield started


@pytest.fixture
def application(argo_cd, namespace, tmp_path):
    created = Application(namespace, tmp_path)
    yield created
    created.delete()


@pytest.fixture
def site(servers, namespace):
    """A backend under the name that the examples use."""
    shell = servers.target(ShellTarget)
    shell.backend(namespace, "slurm").shows("Ready")
    return shell


def in_wave(wave, kind, name, **spec):
    return manifest(kind, name, spec, annotations={"argocd.argoproj.io/sync-wave": str(wave)})


def test_a_hook_and_waves_run_in_turn_once_and_a_prune_cancels(namespace, site, application):
    folder = site.folder()

    def noting(wave, name, then=""):
        return in_wave(wave, "BatchJob", name, backend="slurm", script=f"echo {name} >>{folder}/ran\n{then}")

    def job(name):
        return Job(namespace, "batchjobs", name)

    def ran():
        return site.login.read(f"{folder}/ran").split()

    index = noting(1, "index", f"until test -e {folder}/go; do sleep 0.2; done")
    last = manifest("BatchJob", "last", {"backend": "slurm", "command": ["true"]}, annotations=POST_SYNC)
    application.commit(example("argocd/hook.yaml"), index, noting(2, "search"), last)
    application.start_sync()
    eventually(job("index").get)
    hook = job("check-site").get()
    assert hook["status"]["phase"] == "Succeeded"
    job("index").shows(phase="Running")
    application.until(lambda body: "BatchJob/index" in body["status"]["operationState"].get("message", ""))
    application.shows(index="Progressing", search="Missing")
    assert job("search").get() is None
    site.login.write(f"{folder}/go", "")
    assert (application.sync_result(), ran()) == ("Succeeded", ["index", "search"])
    application.shows(index="Healthy", search="Healthy")
    application.until(lambda body: body["status"]["sync"]["status"] == "Synced")

    # A second sync runs the hooks anew, and nothing else.
    before = [job(name).status for name in ("index", "search")]
    application.start_sync()
    assert (application.sync_result(), ran()) == ("Succeeded", ["index", "search"])
    assert [job(name).status for name in ("index", "search")] == before
    assert job("check-site").get()["metadata"]["uid"] != hook["metadata"]["uid"]

    # Without a PostSync hook, a sync does not wait for its last wave.
    application.commit(index, noting(1, "search", "sleep 600"))
    application.start_sync()
    assert application.sync_result() == "Succeeded"
    running = job("search").shows(phase="Running", run=2)
    application.commit(index)
    application.start_sync()
    assert application.sync_result() == "Succeeded"
    job("search").gone()
    application.shows(index="Healthy")
    assert (site.is_live(running), job("index").status) == (False, before[0])


@contextlib.contextmanager
def whole_cluster(repository):
    """A control plane of its own, with Argo CD and the operator, all of which are gone afterwards."""
    repository.mkdir()
    with Servers() as own, argocd.ArgoCD(own.cluster(), FOLDER / "argocd/health.yaml"):
        own.operator()
        namespace = own.cluster().namespace("lab")
        yield namespace, Application(namespace, repository)


@pytest.mark.timeout(900)
def test_a_new_cluster_that_is_synced_from_git_runs_nothing_twice(servers, tmp_path):
    site = servers.target(SlurmTarget)
    folder = site.folder()
    noting = f"echo $JOBFERRY_NAME$JOBFERRY_INDEX >>{folder}/ran"
    gated = f"{noting}; [ $JOBFERRY_INDEX = 0 ] || {waiting_for(f'{folder}/go')}"
    specs = {
        "prep": {"script": f"{noting}; echo 42 >r", "outputs": [{"path": "r", "result": "r"}]},
        "fails": {"script": f"{noting}; exit 3"},
        "align": {
            "script": gated,
            "array": {"count": 3, "parallelism": 1},
            "inputs": [{"path": "in", "fromJob": "prep"}],
        },
    }
    backend = {"type": "slurm", **BRISK, **site.spec(workRoot=f"{folder}/work")}

    def sync(namespace, application):
        namespace.secret("key", {"ssh-privatekey": site.login.private_key})
        jobs = (manifest("BatchJob", name, {"backend": "slurm", **specs[name]}) for name in specs)
        application.commit(manifest("BatchBackend", "slurm", backend), *jobs)
        application.start_sync()
        assert application.sync_result() == "Succeeded"
        return {name: Job(namespace, "batchjobs", name) for name in specs}

    def essence(job):
        status = job.result()
        return [status.get(name) for name in ("reason", "exitCode", "results", "nativeId", "workDir")]

    with whole_cluster(tmp_path / "old") as old:
        jobs = sync(*old)
        before = {name: essence(jobs[name]) for name in ("prep", "fails")}
        eventually(lambda: "align1" in site.login.read(f"{folder}/ran").split())
    # As if the old backend's last beat were 25 minutes ago.
    site.login.sh(f"for beat in {folder}/work/backends/*; do echo 1 1500 >$beat; done")
    with whole_cluster(tmp_path / "new") as (namespace, application):
        jobs = sync(namespace, application)
        jobs["align"].shows(phase="Running")
        application.shows(slurm="Healthy", prep="Healthy", fails="Degraded", align="Progressing")
        site.login.write(f"{folder}/go", "")
        application.shows(slurm="Healthy", prep="Healthy", fails="Degraded", align="Healthy")
        assert {name: essence(jobs[name]) for name in before} == before
        assert jobs["align"].status["tasks"]["progress"] == "3/3"
    assert sorted(site.login.read(f"{folder}/ran").split()) == ["align0", "align1", "align2", "fails", "prep"]
    assert (before["prep"][2], before["fails"][1]) == ({"r": "42"}, 3)


def test_a_hook_that_fails_stops_the_sync(namespace, site, application):
    hook = example("argocd/hook.yaml")
    hook["spec"]["script"] = "exit 3"
    application.commit(hook, manifest("BatchJob", "later", {"backend": "slurm", "command": ["true"]}))
    application.start_sync()
    assert application.sync_result() == "Failed"
    (result,) = application.get()["status"]["operationState"]["syncResult"]["resources"]
    status = Job(namespace, "batchjobs", "check-site").status
    assert (result["hookPhase"], result["message"]) == ("Failed", f"Error: {status['message']}")
    assert Job(namespace, "batchjobs", "later").get() is None


def test_a_hook_that_is_deleted_while_it_runs_fails_the_sync(namespace, site, application):
    """Argo CD's finalizer keeps a hook until its health gives a result."""
    hook, job = example("argocd/hook.yaml"), Job(namespace, "batchjobs", "check-site")
    hook["spec"]["script"] = "sleep 600"
    application.commit(hook)
    application.start_sync()
    eventually(job.get)
    job.shows(phase="Running")
    job.delete()
    assert application.sync_result() == "Failed"
    job.gone()


def test_the_health_of_backends_and_jobs(namespace, site, application):
    outcomes = [{"names": "fails", "reason": "OOMKilled"}]
    simulated = {"type": "simulated", "simulated": {"queueTime": "1s", "runTime": "1s", "outcomes": outcomes}}
    nowhere = {"matchLabels": {"no": "namespace"}}
    ssh = site.login.ssh | {"secretName": "later"}
    true = {"backend": "ready", "command": ["true"]}
    documents = [
        manifest("BatchBackend", "ready", simulated),
        manifest("BatchBackend", "early", {"type": "shell", "ssh": ssh, "workRoot": "/absent"}),
        manifest("ClusterBatchBackend", "local", {"type": "shell", "namespaceSelector": nowhere}),
        manifest("BatchJob", "succeeds", true),
        manifest("BatchJob", "fails", true),
        manifest("BatchJob", "held", true | {"suspend": True}),
        manifest("BatchJob", "waits", true | {"backend": "absent"}),
    ]
    application.commit(*documents)
    application.start_sync()
    health = application.shows(
        ready="Healthy",
        early="Progressing",
        local="Degraded",
        succeeds="Healthy",
        fails="Degraded",
        held="Suspended",
        waits="Progressing",
    )
    reasons = [health[name]["message"].partition(":")[0] for name in ("local", "fails")]
    assert reasons == ["LocalNotAllowed", "OOMKilled"]
    application.until(lambda body: body["status"]["health"]["status"] == "Degraded")
    namespace.kubectl("delete", "clusterbatchbackend", "local")


def test_a_schedule_runs_on_slurm_and_its_application_stays_in_sync(namespace, slurm, application):
    slurm.backend(namespace, "slurm")
    ledger = f"{slurm.folder()}/ledger"
    # Helm charts put this label, by which Argo CD can track objects, on a template too.
    labels = {"app.kubernetes.io/instance": namespace.name}
    spec = {"backend": "slurm", "script": f"echo $JOBFERRY_SCHEDULED_TIME >>{ledger}"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    changes = {"minutely": {}, "paused": {"suspend": True}, "wrong": {"schedule": "0 25 * * *"}}
    application.commit(
        *(
            manifest("CronBatchJob", name, {"schedule": "* * * * *", "jobTemplate": template} | change)
            for name, change in changes.items()
        )
    )
    application.start_sync()
    application.sync_result()
    schedule = Job(namespace, "cronbatchjobs", "minutely")
    schedule.until(lambda status: "lastScheduleTime" in status, patience=60 + PATIENCE)
    schedule.until(lambda status: "lastSuccessfulTime" in status)
    first = namespace.kubectl("get", "batchjobs", "-o", "jsonpath={.items[0].metadata.name}")
    tick = datetime.fromtimestamp(60 * int(first.removeprefix("minutely-")), UTC)
    assert slurm.login.read(ledger).split().count(tick.isoformat()) == 1
    health = application.shows(minutely="Healthy", paused="Suspended", wrong="Degraded")
    assert "bad hour" in health["wrong"]["message"]
    application.start_sync()
    application.sync_result()
    application.until(lambda body: body["status"]["sync"]["status"] == "Synced")
    assert Job(namespace, "batchjobs", first).outcome() == ("Completed", 0)
    bodies = [Job(namespace, "cronbatchjobs", name).get() for name in changes]
    assert kstatus(namespace, bodies) == ["Current", "Current", "Failed"]
