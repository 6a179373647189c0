"""Puts the Nodes, their pods and the server of their logs together."""

import asyncio

from jobferry.controller.assembly import Controller
from jobferry.controller.rights import Rights
from jobferry.kube.caches import Caches
from jobferry.kube.client import NODES, PODS, Api
from jobferry.server import http
from jobferry.virtual_nodes.certificates import REQUESTS, Certificates
from jobferry.virtual_nodes.kubelet_api import ACCESS_REVIEWS, KubeletApi
from jobferry.virtual_nodes.node_objects import RUNTIME_CLASSES
from jobferry.virtual_nodes.nodes import NodeReconciler
from jobferry.virtual_nodes.pods import PodReconciler
from jobferry.virtual_nodes.site_files import SiteFiles

RIGHTS: Rights = {
    NODES: ("get", "list", "create", "patch", "delete"),
    NODES.subresource("status"): ("update",),
    PODS.subresource("status"): ("update",),
    RUNTIME_CLASSES: ("get", "create", "delete"),
    REQUESTS: ("get", "create"),
    ACCESS_REVIEWS: ("create",),
}
"""Besides these, it keeps Leases in kube-node-lease."""
_POD_WORKERS, _NODE_WORKERS = 8, 2


class VirtualNodes:
    """Does a kubelet's work for every virtual node. It must be made before the caches are filled."""

    def __init__(self, api: Api, caches: Caches, controller: Controller) -> None:
        self._api, self._caches, self._writer = api, caches, controller.writer
        self._files = SiteFiles(controller.backends)
        self.pods = PodReconciler(api, caches, controller.writer, self._files)

    async def run(self, host: str, port: int) -> None:
        """Serve until cancelled."""
        certificates = await Certificates.of(self._api, http.reached_at(host))
        kubelet = KubeletApi(self._api, self.pods, self._files)
        async with http.streaming(host, port, certificates.tls, kubelet.answer) as port_taken:
            endpoint = certificates.address, port_taken
            nodes = NodeReconciler(self._api, self._caches, self._writer, self.pods, endpoint)
            await asyncio.gather(
                certificates.keep_current(), nodes.run(_NODE_WORKERS), self.pods.queue.run(_POD_WORKERS)
            )
