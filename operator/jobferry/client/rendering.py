"""Has the operator show what it would submit for a job."""

import copy
import json
from dataclasses import replace

from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session
from jobferry.kube.client import JOBS, ApiError, Object

# The real one is chosen when the job is created.
_UID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"


async def render(session: Session, job: str | Object) -> Object:
    """Render the stored job of this name, or a manifest."""
    if not isinstance(job, str):
        return await _from_manifest(session, copy.deepcopy(job))
    await session.body(job)
    async with Access(session, job=job) as access:
        return await access.get("render", {})


async def _from_manifest(session: Session, document: Object) -> Object:
    """Have the API server validate a job in a dry run, and the operator render it."""
    if (namespace := document["metadata"].get("namespace")) and namespace != session.namespace:
        if session.namespace_given:
            raise JobferryError(f"The manifest is for namespace {namespace}, and not for {session.namespace}")
        session = replace(session, namespace=str(namespace))
    document["metadata"].pop("resourceVersion", None)
    try:
        document = await session.create(JOBS, document, dry_run=True)
    except ApiError as error:
        # A name that is taken shows only after the manifest has passed validation.
        if error.status != 409:
            raise
    metadata = {name: document["metadata"].get(name) or {} for name in ("name", "labels", "annotations")}
    manifest = json.dumps({"metadata": metadata | {"uid": _UID}, "spec": document["spec"]})
    async with Access(session, manifest=manifest) as access:
        return await access.get("render", {})
