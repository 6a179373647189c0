"""Keeps a Node for each backend that offers one, for as long as a pod needs it."""

import asyncio

from jobferry import clock
from jobferry.api import names
from jobferry.api.backend import ClusterBatchBackend
from jobferry.api.virtual_node import VirtualNode
from jobferry.kube.cache import Key
from jobferry.kube.caches import Caches
from jobferry.kube.client import LEASES, NODES, Api, ApiError, Object
from jobferry.kube.watching import keep_filled
from jobferry.kube.work_queue import WorkQueue
from jobferry.kube.writer import Writer
from jobferry.virtual_nodes import node_objects
from jobferry.virtual_nodes.node_objects import FINALIZER, PREFIX, RUNTIME_CLASSES, TAINT
from jobferry.virtual_nodes.pods import PodReconciler

_HEARTBEAT = 10
_LEASE_NAMESPACE = "kube-node-lease"
_RETIRED_ANNOTATION = f"{names.GROUP}/retired"


class NodeReconciler:
    """Its keys are the names of ClusterBatchBackends. Each heartbeat also mends what others have changed."""

    def __init__(
        self, api: Api, caches: Caches, writer: Writer, pods: PodReconciler, endpoint: tuple[str, int]
    ) -> None:
        self._api, self._backends, self._writer = api, caches.cluster_backends, writer
        self._pods, self._endpoint = pods, endpoint
        self._queue = WorkQueue("Node", self._reconcile)
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._listed: set[str] = set()
        self._complaints: dict[str, str] = {}

    async def run(self, workers: int) -> None:
        self._backends.listeners.append(self._backend_changed)
        for key in self._backends:
            self._backend_changed(key, self._backends.get(key) or {})
        # A backend may have gone while no operator ran.
        async for page in self._api.pages(NODES, names.VIRTUAL_NODE_LABEL):
            for node in page["items"]:
                self._queue.add(("", node["metadata"]["labels"][names.VIRTUAL_NODE_LABEL]))
        try:
            await self._queue.run(workers)
        finally:
            for task in self._watches.values():
                task.cancel()

    def _backend_changed(self, key: Key, body: Object) -> None:
        if "virtualNode" in body.get("spec", {}) or key[1] in self._watches:
            self._queue.add(key)

    async def _reconcile(self, key: Key) -> None:
        name, body = key[1], self._backends.get(key)
        backend = ClusterBatchBackend.model_validate(body) if body else None
        settings = backend.spec.virtual_node if backend and not backend.metadata.deletion_timestamp else None
        node = await self._api.get(NODES.path(name=PREFIX + name))
        if not (settings or (node and _is_own(node, name))):
            return self._forget(name)
        self._queue.add_later(key, _HEARTBEAT)
        try:
            if backend and settings:
                await self._offer(backend, settings, node)
            elif node:
                await self._retire(name, node)
        except ApiError as error:
            if not (backend and error.status in (403, 422)):
                raise
            self._complain(backend, str(error))
        return None

    async def _offer(self, backend: ClusterBatchBackend, settings: VirtualNode, node: Object | None) -> None:
        name = backend.metadata.name
        runtime = await self._api.get(RUNTIME_CLASSES.path(name=PREFIX + name))
        if any(one and not _is_own(one, name) for one in (node, runtime)):
            return self._complain(
                backend, f"A Node or RuntimeClass {PREFIX}{name} exists that is not jobferry's"
            )
        if node and "deletionTimestamp" in node["metadata"]:
            # Kubernetes ends the pods of a Node only once that has been gone for 40 s.
            await self._release(node)
            node = None
        node = node or await self._api.create(NODES.path(), node_objects.node(name, settings))
        self._watch(name)
        if mended := await self._mended(node, node_objects.labels(name, settings)):
            await self._beat(mended, settings)
        if not runtime:
            await self._api.create(RUNTIME_CLASSES.path(), node_objects.runtime_class(backend))
        self._complaints.pop(name, None)
        return None

    async def _mended(self, node: Object, labels: dict[str, str]) -> Object | None:
        """Put back the labels and the taint, and end a cordon that `_retire` has made."""
        metadata, taints = node["metadata"], node["spec"].get("taints", [])
        was_retired = _RETIRED_ANNOTATION in metadata.get("annotations", {})
        if labels.items() <= metadata["labels"].items() and TAINT in taints and not was_retired:
            return node
        own = {"labels": labels, "annotations": {_RETIRED_ANNOTATION: None}}
        spec: Object = {"taints": taints if TAINT in taints else [*taints, TAINT]}
        return await self._patch(node, own, spec | ({"unschedulable": None} if was_retired else {}))

    async def _beat(self, node: Object, settings: VirtualNode) -> None:
        """Renew the Lease, and write the status if it is out of date."""
        lease = node_objects.lease(node, clock.now())
        if not await self._api.merge(LEASES.path(_LEASE_NAMESPACE, node["metadata"]["name"]), lease):
            await self._api.create(LEASES.path(_LEASE_NAMESPACE), lease)
        status = node_objects.node_status(node["status"], settings.max_pods, self._endpoint, clock.now())
        if status != node["status"]:
            await self._api.replace_status(NODES, node, status)

    async def _retire(self, name: str, node: Object) -> None:
        """Take no more pods, and delete the Node once those that it has are over."""
        self._watch(name)
        if _RETIRED_ANNOTATION not in node["metadata"].get("annotations", {}):
            runtime = await self._api.get(RUNTIME_CLASSES.path(name=PREFIX + name))
            if runtime and _is_own(runtime, name):
                await self._api.delete(RUNTIME_CLASSES.path_of(runtime), {"uid": runtime["metadata"]["uid"]})
            await self._patch(node, {"annotations": {_RETIRED_ANNOTATION: "true"}}, {"unschedulable": True})
            self._queue.add_later(("", name), 1)
        elif name not in self._listed or self._pods.has_work_on(name):
            await self._beat(node, VirtualNode())
        else:
            await self._api.delete(NODES.path_of(node), {"uid": node["metadata"]["uid"]})
            if node := await self._api.get(NODES.path_of(node)) or {}:
                await self._release(node)
            self._forget(name)

    async def _release(self, node: Object) -> None:
        others = [one for one in node["metadata"].get("finalizers", []) if one != FINALIZER]
        await self._patch(node, {"finalizers": others}, {})

    async def _patch(self, node: Object, metadata: Object, spec: Object) -> Object | None:
        unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
        return await self._api.merge(NODES.path_of(node), {"metadata": metadata | unchanged, "spec": spec})

    def _watch(self, name: str) -> None:
        if name not in self._watches:
            cache, fields = self._pods.cache_for(name), f"spec.nodeName={PREFIX}{name}"
            filling = keep_filled(self._api, cache, fields, lambda: self._listed.add(name))
            self._watches[name] = asyncio.create_task(filling)

    def _forget(self, name: str) -> None:
        if task := self._watches.pop(name, None):
            task.cancel()
        self._listed.discard(name)
        self._complaints.pop(name, None)
        self._pods.drop_cache(name)

    def _complain(self, backend: ClusterBatchBackend, why: str) -> None:
        if self._complaints.get(backend.metadata.name) != why:
            self._complaints[backend.metadata.name] = why
            self._writer.event(names.CLUSTER_BACKEND, backend.metadata, "NoVirtualNode", why, warning=True)


def _is_own(body: Object, backend: str) -> bool:
    return bool(body["metadata"].get("labels", {}).get(names.VIRTUAL_NODE_LABEL) == backend)
