"""The cluster's side of `jobferry connect`."""

from collections.abc import Sequence

from jobferry.api import names
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session
from jobferry.kube.client import BACKENDS, CLUSTER_BACKENDS, SECRETS, ApiError, Object


async def with_accounts(session: Session, name: str) -> Object:
    """Fetch a ClusterBatchBackend on which each namespace has its own account."""
    body = await session.api.get(CLUSTER_BACKENDS.path("", name))
    if not body or body["spec"].get("ssh", {}).get("credentials") != "PerNamespace":
        raise JobferryError(f"There is no {names.CLUSTER_BACKEND} {name} with ssh.credentials: PerNamespace")
    return body


async def create(session: Session, manifests: Sequence[Object], *, dry_run: bool) -> None:
    """Create Secrets and backends, after a dry run of all. It replaces nothing, since jobs may need that."""
    for is_dry in [True] if dry_run else [True, False]:
        for body in manifests:
            try:
                await session.create(SECRETS if body["kind"] == "Secret" else BACKENDS, body, dry_run=is_dry)
            except ApiError as error:
                if error.status != 409:
                    raise
                raise JobferryError(
                    f"{body['kind']} {body['metadata']['name']} exists in namespace {session.namespace}."
                    " Delete it, or give another --name"
                ) from error
