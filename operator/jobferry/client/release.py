"""Removes jobferry's finalizers once the operator is gone."""

from jobferry.api import names
from jobferry.client.session import Session
from jobferry.kube.client import (
    BACKENDS,
    CLUSTER_BACKENDS,
    JOBS,
    NO_CRDS,
    PODS,
    Api,
    ApiError,
    ConfigError,
    Object,
    Resource,
)


async def release(session: Session, *, everywhere: bool) -> dict[str, int]:
    """Remove jobferry's finalizer from pods, jobs and backends, and return how many of each had it."""
    if not await session.api.get(f"/apis/{names.API_VERSION}"):
        raise ConfigError(NO_CRDS)
    namespace = "" if everywhere else session.namespace
    counts = {}
    for resource in (PODS, JOBS, BACKENDS, *([CLUSTER_BACKENDS] if everywhere else [])):
        selector = names.TOKEN_LABEL if resource is PODS else ""
        count = 0
        async for page in session.api.pages(resource, selector, namespace=namespace):
            for body in page["items"]:
                count += await _let_go(session.api, resource, body)
        counts[resource.plural] = count
    return counts


async def _let_go(api: Api, resource: Resource, body: Object | None) -> bool:
    """Remove the finalizer from one object, retrying on a conflict. True if the object had it."""
    while body and names.FINALIZER in body["metadata"].get("finalizers", []):
        try:
            await api.set_finalizer(resource, body, present=False)
            return True
        except ApiError as error:
            if error.status != 409:
                raise
            body = await api.get(resource.path_of(body))
    return False
