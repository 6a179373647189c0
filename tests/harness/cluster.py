"""A user's view of the cluster: namespaces, backends and jobs."""

import base64
import json
import secrets
import subprocess
import sys
from functools import partial

import yaml
from kubernetes import client, config

from tests.harness.waiting import PATIENCE, eventually

GROUP = ("jobferry.dev", "v1")
FINISHED = ("Succeeded", "Failed")
# The operator's timers are shortened so that tests wait seconds where a user would wait minutes.
BRISK = {"pollInterval": "1s", "minPollInterval": "200ms", "accountingDelay": "5s"}


def manifest(kind, name, spec, **metadata):
    return {"apiVersion": "/".join(GROUP), "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


class Cluster:
    def __init__(self, control_plane):
        self.control_plane = control_plane
        api = config.new_client_from_config(str(control_plane.kubeconfig))
        self.core, self.custom = client.CoreV1Api(api), client.CustomObjectsApi(api)

    def kubectl(self, *arguments, stdin=""):
        done = self.control_plane.run(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install_crds(self, program=(sys.executable, "-m", "jobferry")):
        crds = subprocess.run([*program, "crds"], capture_output=True, text=True, check=True).stdout
        self.kubectl("apply", "--server-side", "-f", "-", stdin=crds)
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.control_plane.await_crds()

    def namespace(self, name=None, /, **labels):
        name = name or f"test-{secrets.token_hex(4)}"
        self.core.create_namespace({"metadata": {"name": name, "labels": labels}})
        eventually(lambda: self.core.list_namespaced_service_account(name).items)
        return Namespace(self, name)


class Namespace:
    wait = staticmethod(eventually)

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self._cluster_backends = []

    def kubectl(self, *arguments, stdin=""):
        return self.cluster.kubectl("-n", self.name, *arguments, stdin=stdin)

    def apply(self, *documents):
        return self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(documents))

    def create(self, plural, body):
        self._method("create", plural)(body)

    def call(self, verb, plural, name, *body):
        """Get, patch or delete one of jobferry's objects. None if there is none."""
        try:
            return self._method(verb, plural)(name, *body)
        except client.ApiException as error:
            if error.status == 404:
                return None
            raise

    def _method(self, verb, plural):
        custom = self.cluster.custom
        if plural.startswith("cluster"):
            return partial(getattr(custom, f"{verb}_cluster_custom_object"), *GROUP, plural)
        return partial(getattr(custom, f"{verb}_namespaced_custom_object"), *GROUP, self.name, plural)

    def events_of(self, name):
        selector = f"involvedObject.name={name}"
        events = self.cluster.core.list_namespaced_event(self.name, field_selector=selector)
        return sorted(events.items, key=lambda event: int(event.metadata.resource_version))

    def secret(self, name, values):
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        self._store("secret", name, data)

    def config_map(self, name, values):
        self._store("config_map", name, values)

    def _store(self, kind, name, data):
        """Without kubectl, which is slow to start."""
        body = {"metadata": {"name": name}, "data": data}
        try:
            getattr(self.cluster.core, f"create_namespaced_{kind}")(self.name, body)
        except client.ApiException as error:
            if error.status != 409:
                raise
            getattr(self.cluster.core, f"replace_namespaced_{kind}")(name, self.name, body)

    def backend(self, spec, name="site", **metadata):
        self.create("batchbackends", manifest("BatchBackend", name, spec, **metadata))
        return Backend(self, "batchbackends", name)

    def cluster_backend(self, spec, **metadata):
        """It serves this namespace alone, unless the spec says otherwise."""
        name = f"{self.name}-{len(self._cluster_backends)}"
        selector = {"matchLabels": {"kubernetes.io/metadata.name": self.name}}
        body = manifest("ClusterBatchBackend", name, {"namespaceSelector": selector, **spec}, **metadata)
        self.create("clusterbatchbackends", body)
        self._cluster_backends.append(name)
        return Backend(self, "clusterbatchbackends", name)

    def job(self, spec, name=None, **metadata):
        body = manifest("BatchJob", name or f"job-{secrets.token_hex(3)}", spec, **metadata)
        self.create("batchjobs", body)
        return Job(self, "batchjobs", body["metadata"]["name"])

    def schedule(self, job_spec, name="nightly", **spec):
        spec = {"schedule": "* * * * *", "jobTemplate": {"spec": job_spec}} | spec
        self.create("cronbatchjobs", manifest("CronBatchJob", name, spec))
        return Backend(self, "cronbatchjobs", name)

    def statuses(self):
        jobs = self.cluster.custom.list_namespaced_custom_object(*GROUP, self.name, "batchjobs")["items"]
        return [job["status"] for job in jobs]

    def has_a_broken_backend(self):
        """True if a test has left one not ready, so that its jobs cannot be cleaned up."""
        shared = (self.call("get", "clusterbatchbackends", name) for name in self._cluster_backends)
        backends = [*self._method("list", "batchbackends")()["items"], *filter(None, shared)]
        reasons = {one["reason"] for backend in backends for one in backend["status"].get("conditions", [])}
        return bool(reasons - {"Ready", "Connecting"})

    def clear(self):
        for plural in ("cronbatchjobs", "batchjobs", "batchbackends"):
            self.cluster.custom.delete_collection_namespaced_custom_object(*GROUP, self.name, plural)
        for name in self._cluster_backends:
            Backend(self, "clusterbatchbackends", name).delete()


class Object:
    def __init__(self, namespace, plural, name):
        self.namespace, self.plural, self.name = namespace, plural, name

    def get(self):
        return self.namespace.call("get", self.plural, self.name)

    @property
    def status(self):
        return self.get()["status"]

    def patch(self, spec=None, **metadata):
        self.namespace.call("patch", self.plural, self.name, {"spec": spec or {}, "metadata": metadata})

    def delete(self):
        self.namespace.call("delete", self.plural, self.name)

    def gone(self):
        self.namespace.wait(lambda: self.get() is None, what=self.get)

    def until(self, check, patience=PATIENCE):
        """The first status of the current generation that passes the check."""

        def passing():
            body = self.get()
            current = body["status"]["observedGeneration"] == body["metadata"]["generation"]
            return body["status"] if current and check(body["status"]) else None

        return self.namespace.wait(passing, what=lambda: json.dumps(self.status, indent=1), patience=patience)

    def events(self):
        return self.namespace.events_of(self.name)


class Backend(Object):
    def shows(self, reason):
        """Its Ready condition, once that has this reason."""
        return self.until(lambda status: status["conditions"][0]["reason"] == reason)["conditions"][0]


class Job(Object):
    def shows(self, **fields):
        """Fails at once if the job ends first."""
        status = self.until(lambda status: fields.items() <= status.items() or status["phase"] in FINISHED)
        assert fields.items() <= status.items(), status
        return status

    def is_still(self, before):
        """Asserts that the status is as it was, but for the nodes, which come with a later poll."""
        assert self.status | {"nodes": None} == before | {"nodes": None}

    def result(self, patience=PATIENCE):
        return self.until(lambda status: status["phase"] in FINISHED, patience)

    def outcome(self, patience=PATIENCE):
        status = self.result(patience)
        print(self.name, status["message"])
        return status["reason"], status["exitCode"]
