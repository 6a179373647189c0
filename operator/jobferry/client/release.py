"""Removes jobferry's finalizers once the operator is gone."""

from jobferry.api import names
from jobferry.client.session import Session
from jobferry.kube.client import (
    BACKENDS,
    CLUSTER_BACKENDS,
    JOBS,
    NO_CRDS,
    NODES,
    PODS,
    Api,
    ApiError,
    ConfigError,
    Object,
    Resource,
)

_OWN = (names.FINALIZER, names.VIRTUAL_NODE_FINALIZER)


async def release(session: Session, *, everywhere: bool) -> dict[str, int]:
    """Remove jobferry's finalizers from pods, jobs, backends and Nodes, and count each kind that had one."""
    if not await session.api.get(f"/apis/{names.API_VERSION}"):
        raise ConfigError(NO_CRDS)
    namespace = "" if everywhere else session.namespace
    counts = {}
    for resource in (PODS, JOBS, BACKENDS, *([CLUSTER_BACKENDS, NODES] if everywhere else [])):
        selector = names.VIRTUAL_NODE_LABEL if resource is NODES else ""
        count = 0
        async for page in session.api.pages(resource, selector, namespace=namespace):
            for body in page["items"]:
                count += await _let_go(session.api, resource, body)
        counts[resource.plural] = count
    return counts


async def _let_go(api: Api, resource: Resource, body: Object | None) -> bool:
    """Remove the finalizer from one object, retrying on a conflict. True if the object had it."""
    while body and set(_OWN) & set(body["metadata"].get("finalizers", [])):
        others = [one for one in body["metadata"]["finalizers"] if one not in _OWN]
        metadata = {"finalizers": others, "resourceVersion": body["metadata"]["resourceVersion"]}
        try:
            await api.merge(resource.path_of(body), {"metadata": metadata})
            return True
        except ApiError as error:
            if error.status != 409:
                raise
            body = await api.get(resource.path_of(body))
    return False
