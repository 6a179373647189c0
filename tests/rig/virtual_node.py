"""A virtual node on the rig. Pods are bound by `nodeName`, and Apptainer is a stub that runs the command."""

import asyncio
import itertools

from jobferry.controller.assembly import Controller
from jobferry.virtual_nodes.pods import PodReconciler
from jobferry.virtual_nodes.site_files import SiteFiles
from tests.harness.cluster import Backend, manifest
from tests.harness.pods import OVER, pod_spec

IMAGE = "/image.sif"
_APPTAINER = f"""#!/bin/sh
[ "$1" != sif ] || exit 0
until [ "$1" = {IMAGE} ]; do shift; done
eval "$(export -p | sed -n 's/^export APPTAINERENV_/export /p')"
shift; exec "$@"
"""


class WithPods(Controller):
    """The controller, with the part that runs the pods of the backend `site`."""

    def __init__(self, api, caches, options):
        super().__init__(api, caches, options)
        self.files = SiteFiles(self.backends)
        self.node = PodReconciler(api, caches, self.writer, self.files)
        self.caches = [self.node.cache_for("site")]

    async def run(self):
        await asyncio.gather(super().run(), self.node.queue.run(4))


class Node:
    def __init__(self, namespace, slurm, **spec):
        self.namespace, self._numbers = namespace, itertools.count()
        program = slurm.home / "apptainer"
        program.write_text(_APPTAINER)
        program.chmod(0o755)
        own = {"virtualNode": {}, "namespaceSelector": {}, "apptainer": {"program": str(program)}}
        namespace.create(
            "clusterbatchbackends", manifest("ClusterBatchBackend", "site", slurm.spec | own | spec)
        )
        self.backend = Backend(namespace, "clusterbatchbackends", "site")
        self.backend.shows("Ready")

    def pod(self, script, container=None, metadata=None, **spec):
        name = f"pod-{next(self._numbers)}"
        spec = pod_spec(IMAGE, script, container, nodeName="jobferry-site", **spec)
        self.namespace.create("pods", {"metadata": {"name": name, **(metadata or {})}, "spec": spec})
        return name

    def get(self, name):
        return self.namespace.call("get", "pods", name)

    def delete(self, name):
        self.namespace.call("delete", "pods", name)

    def job_of(self, name):
        return f"pod-{self.get(name)['metadata']['uid']}"

    def shows(self, name, *phases, patience=600):
        def status():
            return self.get(name).get("status", {})

        self.namespace.wait(lambda: status().get("phase") in phases, what=status, patience=patience)
        return self.get(name)

    def ended(self, name):
        return self.shows(name, *OVER)
