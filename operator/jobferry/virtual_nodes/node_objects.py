"""The Node, the RuntimeClass and the Lease of one backend."""

from datetime import datetime

from jobferry.api import names
from jobferry.api.backend import ClusterBatchBackend
from jobferry.api.virtual_node import VirtualNode
from jobferry.kube.client import Object, Resource

RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses")
PREFIX = "jobferry-"
FINALIZER = names.VIRTUAL_NODE_FINALIZER
GPUS = ("nvidia.com/gpu", "amd.com/gpu")
OUTAGE_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
"""The Node gets these while the operator is away. Its pods bear them for ever."""
TAINT = {"key": names.VIRTUAL_NODE_LABEL, "effect": "NoSchedule"}
LEASE_SECONDS = 40
# The site's scheduler decides what fits, so Kubernetes' own must find room for any pod.
_CAPACITY = {"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi"} | dict.fromkeys(GPUS, "1M")


def stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def labels(backend: str, settings: VirtualNode) -> dict[str, str]:
    """Without kubernetes.io/os and with this `type`, most DaemonSets that tolerate all stay away."""
    return {
        "type": "virtual-kubelet",
        "node.kubernetes.io/exclude-from-external-load-balancers": "true",
        **settings.labels,
        "kubernetes.io/hostname": PREFIX + backend,
        names.VIRTUAL_NODE_LABEL: backend,
    }


def node(backend: str, settings: VirtualNode) -> Object:
    """The finalizer keeps a cloud's controller from deleting it in an outage, which would end its pods."""
    metadata = {"name": PREFIX + backend, "labels": labels(backend, settings), "finalizers": [FINALIZER]}
    return {"metadata": metadata, "spec": {"taints": [TAINT]}}


def node_status(before: Object, max_pods: int, endpoint: tuple[str, int], now: datetime) -> Object:
    """It is Ready whatever the site does, since a Node that is not has its pods evicted."""
    earlier = {(one["type"], one["status"]): one for one in before.get("conditions", [])}
    unwanted = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
    times = {"lastHeartbeatTime": stamp(now), "lastTransitionTime": stamp(now)}
    conditions = [
        earlier.get((kind, holds)) or {"type": kind, "status": holds, "reason": "OperatorRunning", **times}
        for kind, holds in [("Ready", "True"), *((kind, "False") for kind in unwanted)]
    ]
    capacity = _CAPACITY | {"pods": _canonical(max_pods)}
    return before | {
        "conditions": conditions,
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [{"type": "InternalIP", "address": endpoint[0]}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": endpoint[1]}},
    }


def _canonical(count: int) -> str:
    """Write a count as the API server does, so that the stored status compares equal."""
    return str(count) if count % 1000 else f"{count // 1000}k"


def runtime_class(backend: ClusterBatchBackend) -> Object:
    name = backend.metadata.name
    borne = (names.VIRTUAL_NODE_LABEL, *OUTAGE_TAINTS, "node.kubernetes.io/network-unavailable")
    owner = {"apiVersion": names.API_VERSION, "kind": names.CLUSTER_BACKEND, "name": name}
    return {
        "metadata": {
            "name": PREFIX + name,
            "labels": {names.VIRTUAL_NODE_LABEL: name},
            "ownerReferences": [owner | {"uid": backend.metadata.uid}],
        },
        "handler": "jobferry",
        "scheduling": {
            "nodeSelector": {names.VIRTUAL_NODE_LABEL: name},
            "tolerations": [{"key": key, "operator": "Exists"} for key in borne],
        },
    }


def lease(body: Object, now: datetime) -> Object:
    name, uid = body["metadata"]["name"], body["metadata"]["uid"]
    renewed = now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "metadata": {
            "name": name,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}],
        },
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": renewed},
    }
