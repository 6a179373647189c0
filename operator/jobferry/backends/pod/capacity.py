"""The cluster's CPUs, as its scheduler counts them."""

import math
from decimal import Decimal

from jobferry.api import names, units
from jobferry.kube.client import NODES, PODS, Api, Object

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


async def cpus(api: Api) -> tuple[int, int]:
    """Count the allocatable CPUs of the nodes that take pods, and those that no pod has requested."""
    free: dict[str, Decimal] = {}
    async for page in api.pages(NODES):
        for node in filter(_takes_pods, page["items"]):
            free[node["metadata"]["name"]] = units.amount(node["status"]["allocatable"].get("cpu", 0))
    total = sum(free.values())
    async for page in api.pages(PODS, fields=_UNFINISHED):
        for spec in (pod["spec"] for pod in page["items"] if pod["spec"].get("nodeName") in free):
            requests = (one.get("resources", {}).get("requests", {}) for one in spec["containers"])
            free[spec["nodeName"]] -= sum(units.amount(request.get("cpu", 0)) for request in requests)
    return math.floor(total), math.floor(sum(left for left in free.values() if left > 0))


def _takes_pods(node: Object) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    ready = any((one["type"], one["status"]) == ("Ready", "True") for one in conditions)
    is_virtual = names.VIRTUAL_NODE_LABEL in node["metadata"].get("labels", {})
    return ready and not (is_virtual or node["spec"].get("unschedulable"))
