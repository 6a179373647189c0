"""Ordinary pods and Jobs for a virtual node, and the node itself with Slurm, Apptainer and a registry."""

import contextlib
import json
import secrets

from jobferry.sandbox import ports
from tests.harness.cluster import BRISK
from tests.harness.waiting import eventually
from tests.servers.registry import Registry

OVER = ("Succeeded", "Failed")


def pod_spec(image, script, container=None, **spec):
    main = {"name": "main", "image": image, **({"command": ["sh", "-c", script]} if script else {})}
    return {"restartPolicy": "Never", "containers": [main | (container or {})], **spec}


def ending(pod):
    """The phase, and the container's reason and exit code."""
    state = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    return pod["status"]["phase"], state["reason"], state["exitCode"]


class Site(contextlib.ExitStack):
    """What virtual nodes need besides an operator and Slurm."""

    def __init__(self, servers):
        super().__init__()
        self._servers = servers

    def __enter__(self):
        self.port = self.enter_context(ports.reserve()).getsockname()[1]
        self.flags = "--virtual-nodes", f"{ports.LOOPBACK}:{self.port}"
        self._servers.node().expose(self.port, ports.LOOPBACK)
        self.registry = self.enter_context(Registry(self._servers.directory))
        self.image = self.registry.push("busybox:1")
        return self

    def node(self, namespace, slurm, home="default", **ssh):
        """A node for this namespace, with the claim `shared`, which is a new folder on the site.

        `home` is the operator's namespace.
        """
        folder, path = slurm.folder(), self._servers.apptainer().parent
        key = f"key-{namespace.name}"
        type(namespace)(namespace.cluster, home).secret(key, {"ssh-privatekey": slurm.login.private_key})
        own = slurm.spec(
            ssh={"secretName": key, **ssh},
            setup=f"export APPTAINER_NO_HTTPS=1 JOBFERRY_RETRY_PAUSES=0 PATH=$PATH:{path} OF_THE_SITE=1",
            # /dev/fuse is root's here, so the image cannot be mounted.
            apptainer={"args": ["--unsquash"]},
            virtualNode={"claims": [{"namespace": namespace.name, "name": "shared", "path": folder}]},
        )
        backend = namespace.cluster_backend({"type": "slurm", **BRISK, **own})
        backend.shows("Ready")
        add_claim(namespace)
        return VirtualNode(namespace, backend, self.image, folder)


def add_claim(namespace):
    """Kubernetes' scheduler places a pod only once its claim is bound."""
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/nowhere"}}
    claim = {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": namespace.name}
    core = namespace.cluster.core
    core.create_persistent_volume({"metadata": {"name": namespace.name}, "spec": both | volume})
    core.create_namespaced_persistent_volume_claim(
        namespace.name, {"metadata": {"name": "shared"}, "spec": both | claim}
    )


SHARED = {"name": "shared", "persistentVolumeClaim": {"claimName": "shared"}}
GATE = "until [ -e /shared/gate ]; do sleep 0.2; done"


class VirtualNode:
    def __init__(self, namespace, backend, image, folder):
        self.namespace, self.backend, self.image, self.folder = namespace, backend, image, folder
        self.name, self._core = f"jobferry-{backend.name}", namespace.cluster.core
        plane = namespace.cluster.control_plane
        eventually(lambda: plane.get(f"/apis/node.k8s.io/v1/runtimeclasses/{self.name}"))

    def spec(self, script, container=None, volumes=(), **spec):
        container = dict(container or {})
        container["volumeMounts"] = [
            *container.get("volumeMounts", ()),
            {"name": "shared", "mountPath": "/shared"},
        ]
        own = {"runtimeClassName": self.name, "volumes": [*volumes, SHARED]} | spec
        return pod_spec(self.image, script, container, **own)

    def pod(self, script, container=None, metadata=None, **spec):
        name = f"pod-{secrets.token_hex(3)}"
        body = {"metadata": {"name": name, **(metadata or {})}, "spec": self.spec(script, container, **spec)}
        self._core.create_namespaced_pod(self.namespace.name, body)
        return body["metadata"]["name"]

    def job(self, name, script, **spec):
        template = {"template": {"spec": self.spec(script)}}
        self.namespace.apply(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": template | spec}
        )

    def get(self, name=""):
        """One pod or None, or without a name the list."""
        path = f"/api/v1/namespaces/{self.namespace.name}/pods/{name}".removesuffix("/")
        text = self.namespace.cluster.control_plane.get(path)
        return json.loads(text) if text else None

    def pods(self):
        return eventually(self.get)["items"]

    def shows(self, name, *phases, **options):
        """The pod, once it is in one of these phases. Fails at once if it ends otherwise."""

        def reached():
            pod = self.get(name)
            return pod if pod and pod["status"]["phase"] in (*phases, *OVER) else None

        pod = eventually(reached, what=lambda: self.get(name)["status"], **options)
        assert pod["status"]["phase"] in phases, pod["status"]
        return pod

    def ended(self, name, **options):
        return self.shows(name, *OVER, **options)

    def logs(self, *arguments):
        return self.namespace.kubectl("logs", *arguments)

    def clear(self):
        self.namespace.kubectl("delete", "cronjobs,jobs,pods", "--all", "--wait=false")
        eventually(lambda: not self.pods(), what=self.pods, patience=240)
