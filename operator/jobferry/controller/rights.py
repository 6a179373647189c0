"""The rights that the operator needs, and the check at its start."""

import asyncio
from collections.abc import Mapping, Sequence

from jobferry.api import names
from jobferry.api.kinds import KINDS, Resource
from jobferry.kube.client import NO_CRDS, Api, ConfigError

Rights = Mapping[Resource, Sequence[str]]


def _rights(*, namespaced: bool, only_for: str | None = None) -> Rights:
    """Collect the verbs of these kinds and of their subresources. Those of jobferry's own come first."""
    kinds = [kind for kind in KINDS if (kind.namespaced, kind.only_for) == (namespaced, only_for)]
    rights = {kind.resource: kind.verbs for kind in kinds if kind.definition}
    rights |= {resource.subresource("status"): ("update",) for resource in rights}
    for kind in kinds:
        rights[kind.resource] = kind.verbs
        rights |= {kind.resource.subresource(part): ("get",) for part in kind.readable_parts}
    return rights


NAMESPACED = _rights(namespaced=True)
CLUSTER = _rights(namespaced=False)
CAPACITY = _rights(namespaced=False, only_for="capacity")
"""Without these, a pod backend shows no CPUs."""
LEASE = _rights(namespaced=True, only_for="lease")

_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews")
_OWN = [kind.resource for kind in KINDS if kind.definition]


async def check(api: Api, namespaces: Sequence[str], lease: str | None) -> bool:
    """Raises `ConfigError` if a CRD or a right is missing, and tells if ClusterBatchBackends can be served.

    An operator for named namespaces may do without them.
    """
    served = await api.get(f"/apis/{names.API_VERSION}") or {}
    if not {own.plural for own in _OWN} <= {resource["name"] for resource in served.get("resources", [])}:
        raise ConfigError(NO_CRDS)
    for namespace in namespaces or [""]:
        _demand(await _missing(api, NAMESPACED, namespace), namespace)
    if lease:
        _demand(await _missing(api, LEASE, api.namespace, lease), api.namespace)
    for_cluster = await _missing(api, CLUSTER, "")
    if not namespaces:
        _demand(for_cluster, "")
    return not for_cluster


async def demand(api: Api, rights: Rights, advice: str) -> None:
    """Raises `ConfigError`, with the advice, if one of these rights in the whole cluster is missing."""
    if missing := await _missing(api, rights, ""):
        raise ConfigError(f"The operator may not {', '.join(missing)}. {advice}")


def _demand(missing: list[str], namespace: str) -> None:
    if missing:
        shown = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if missing[3:] else "")
        where = f"namespace {namespace}" if namespace else "all namespaces"
        other = "" if namespace else ", or name the operator's own with --namespace"
        raise ConfigError(f"The operator may not {shown} in {where}. Bind the roles in manifests/{other}")


async def _missing(api: Api, rights: Rights, namespace: str, name: str = "") -> list[str]:
    """Ask the API server which of these rights the operator lacks."""

    async def lack(resource: Resource, verb: str) -> str:
        plural, _, part = resource.plural.partition("/")
        asked = {"group": resource.group, "resource": plural, "subresource": part, "verb": verb}
        review = {"spec": {"resourceAttributes": {**asked, "namespace": namespace, "name": name}}}
        allowed = (await api.create(_REVIEWS.path(), review))["status"]["allowed"]
        return "" if allowed else f"{verb} {resource.plural}"

    lacks = (lack(resource, verb) for resource, verbs in rights.items() for verb in verbs)
    return list(filter(None, await asyncio.gather(*lacks)))
