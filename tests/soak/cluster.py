"""A cluster with a node that can be thrown away, and all that Git would put into a new one but the jobs."""

import contextlib

from jobferry.sandbox.node import IMAGE, NODE_ADDRESS, STAGING_IMAGE
from tests.harness.cluster import Backend, manifest
from tests.harness.relay import Relay
from tests.harness.servers import Servers

PODS = "pods"


class Kubernetes(contextlib.ExitStack):
    def __init__(self, name, folder, store):
        """`folder` is shared with the pods, and gets the kubeconfig for the operators."""
        super().__init__()
        self._name, self._folder, self._port = name, folder, store.server_port

    def __enter__(self):
        servers = self.enter_context(Servers())
        self.cluster = servers.cluster()
        servers.node().add_staging_image()
        servers.node().expose(self._port)
        plane, self.namespace = self.cluster.control_plane, self.cluster.namespace(self._name)
        self.relay = self.enter_context(Relay(plane.port))
        kubeconfig = plane.kubeconfig.read_text().replace(f":{plane.port}", f":{self.relay.port}")
        (self._folder / "kubeconfig").write_text(kubeconfig)
        return self

    def add_backends(self, sites, **pace):
        """A site with files also gets an annex with another workRoot, and a pool of both and pods."""
        backends = [self._pod_backend(pace), *(site.backend(self.namespace, **pace) for site in sites)]
        for site in sites:
            if site.has_files:
                annex = {"workRoot": str(site.work_root / "annex"), "maxJobs": 2}
                backends.append(site.backend(self.namespace, f"{site.name}-annex", **annex, **pace))
                pool = {"members": [f"{site.name}-annex", site.name, PODS], "overflowAfter": "8s"}
                self.namespace.backend({"type": "pool", "pool": pool}, f"{site.name}-pool")
        return backends

    def _pod_backend(self, pace):
        pod = {
            "image": IMAGE,
            "stagingImage": STAGING_IMAGE,
            "volumes": [{"name": "ledger", "hostPath": {"path": str(self._folder)}}],
            "volumeMounts": [{"name": "ledger", "mountPath": str(self._folder)}],
        }
        proxy = {"env": [{"name": "http_proxy", "value": f"http://{NODE_ADDRESS}:{self._port}"}]}
        spec = {"type": "pod", "namespaceSelector": {}, "pod": pod, "defaults": proxy, "maxJobs": 2, **pace}
        self.namespace.create("clusterbatchbackends", manifest("ClusterBatchBackend", PODS, spec))
        return Backend(self.namespace, "clusterbatchbackends", PODS)
