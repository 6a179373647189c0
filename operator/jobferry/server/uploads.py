"""Passes an upload on to the site, or to each site of a pool. Nothing of it stays in the cluster."""

from jobferry.api.job import BatchJob
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.controller.backend.pools import Pool
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.kube.client import Object
from jobferry.lifecycle.evidence import Retryable
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, number, shared_folder_of
from jobferry.uploads import manifest

VERBS = ("members", "commit", "contents", "piece")


async def answer(backends: BackendReconciler, job: BatchJob, verb: str, query: Query, body: bytes) -> Object:
    """Answer one of `VERBS`. The job says which backend is meant, and its namespace whose store."""
    chosen = backends.chosen_by(job)
    if isinstance(chosen, Retryable):
        raise HttpError(410, chosen.message)
    members = chosen.members if isinstance(chosen, Pool) else (chosen,)
    able = [one for one in members if isinstance(one.worker.backend.files, SharedFolderFiles)] or members[:1]
    if verb == "members" and able:
        return {"members": [one.name for one in able]}
    if not (running := next((one for one in able if one.name == query.get("member")), None)):
        raise HttpError(410, f"Pool {chosen.name} has no such member for this namespace")
    store = shared_folder_of(running, "takes no uploads").uploads(job.metadata.namespace)
    try:
        if verb == "commit":
            return {"lacking": await store.commit(body, query.get("label", ""))}
        if verb == "contents":
            await store.add(manifest.split(body))
        else:
            await store.add_piece(
                query.get("sha256", ""), number(query, "offset"), body, last="last" in query
            )
    except ValueError as error:
        raise HttpError(400, f"The upload is refused, since {error}") from error
    return {}
