"""Lists, reads and removes a namespace's folders and uploads on a site, for `jobferry folders`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from jobferry.api import formats
from jobferry.api.files import DIGEST
from jobferry.api.job import short_uid
from jobferry.api.status import JobStatus
from jobferry.backends.contract import Backend
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.readers import Readers
from jobferry.jobscript.layout import FOLDER_NAME, JobFolder
from jobferry.jobscript.reading import MOST_FOLDERS, FileReader
from jobferry.kube.cache import Cache
from jobferry.kube.client import Object
from jobferry.server import trees
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, files_of, shared_folder_of
from jobferry.server.trees import Tree
from jobferry.uploads.store import UploadStore

# An attempt's other files can hold the values of Secrets.
_READABLE = re.compile(
    r"(run|replaced)-[0-9]+(/.*)?|failures-[0-9]+\.tsv"
    r"|(jf\w+(/[0-9]+)?(/(std(out|err)(\.file)?|scheduler\.[^/]+\.out))?)?",
    re.DOTALL,
)


class FolderRequests:
    """Answers the requests of a JobAccess that names a backend."""

    def __init__(self, jobs: Cache, readers: Readers) -> None:
        self._jobs, self._readers = jobs, readers

    async def answer(
        self, verb: str, running: RunningBackend, namespace: str, query: Query, body: bytes
    ) -> Object | bytes:
        files = files_of(running, "It has no folders to list")
        base, reader = files.namespace_folder(namespace), files.work_dir_reader()
        if verb in trees.VERBS:
            tree = Tree(reader, base, [_checked(query.get("folder", ""))], _READABLE)
            return await tree.answer(verb, query, body)
        store = shared_folder_of(running, "has no folders to list").uploads(namespace)
        if verb == "folders":
            return await self._list(reader, base, store, namespace)
        if verb != "remove":
            raise HttpError(404, "This operator does not know that request")
        asked = query.get("folders", "").split(",")
        digests = [name for name in asked if re.fullmatch(DIGEST, name)]
        names = [_checked(name) for name in asked if name not in digests]
        left = await self._remove(running.worker.backend, base, namespace, names)
        return {"left": left | await self._remove_uploads(store, namespace, digests)}

    async def _list(self, reader: FileReader, base: str, store: UploadStore, namespace: str) -> Object:
        found, owners = await reader.folders(base), self._owners(namespace)
        rows = []
        for facts in found:
            row = asdict(facts) | {"state": "Deleted" if facts.job else "Unknown"}
            if not facts.job and (body := owners.get(JobFolder(facts.name).owner)):
                name, reason = body["metadata"]["name"], body.get("status", {}).get("reason")
                row |= {"state": "InUse", "job": name, "result": reason}
            rows.append(row)
        users = _users_of_uploads(owners.values())
        uploads = [
            asdict(one)
            | {"job": users.get(one.digest), "state": "InUse" if one.digest in users else "Unused"}
            for one in await store.all()
        ]
        return {"folders": rows, "uploads": uploads, "more": len(found) >= MOST_FOLDERS}

    async def _remove_uploads(
        self, store: UploadStore, namespace: str, digests: Sequence[str]
    ) -> dict[str, str]:
        """Remove the uploads that no unfinished job names, and say why any of them stays."""
        jobs = self._owners(namespace).values()
        users = _users_of_uploads(body for body in jobs if "exitCode" not in body.get("status", {}))
        if free := [digest for digest in digests if digest not in users]:
            await store.remove(free)
        return {
            one: f"BatchJob {users[one]} needs it, and has not finished" for one in digests if one in users
        }

    async def _remove(
        self, backend: Backend, base: str, namespace: str, names: Sequence[str]
    ) -> dict[str, str]:
        """Remove the folders that no job uses, and say by name why any of them stays."""
        owners, folders = self._owners(namespace), [JobFolder(f"{base}/{name}") for name in names]
        left = {}
        for folder in folders:
            if (body := owners.get(folder.owner)) and _uses(body, folder):
                left[folder.path] = f"it belongs to BatchJob {body['metadata']['name']}; delete that first"
            elif reader := self._readers.one_of(namespace, folder.owner):
                left[folder.path] = f"BatchJob {reader} is reading it"
        if free := [folder.path for folder in folders if folder.path not in left]:
            left |= await backend.remove(free)
        return {JobFolder(path).name: why for path, why in left.items()}

    def _owners(self, namespace: str) -> dict[str, Object]:
        """Return the namespace's jobs by the ids that their folders have."""
        bodies = (self._jobs.get(key) for key in self._jobs if key[0] == namespace)
        return {_folder_id(body): body for body in bodies if body}


def _folder_id(body: Object) -> str:
    return body.get("status", {}).get("lineage", {}).get("id") or short_uid(body["metadata"]["uid"])


def _uses(body: Object, folder: JobFolder) -> bool:
    """True unless the job has given this folder up, as it does when it expires."""
    if formats.later_status(body):
        return True
    status = JobStatus.model_validate(body.get("status", {}))
    in_use = {JobFolder(place.folder or "").name for place in status.folders}
    return not status.expiries or folder.name in in_use


def _users_of_uploads(jobs: Iterable[Object]) -> dict[str, str]:
    """Return by digest the name of a job that has the upload as an input."""
    return {
        one["upload"]: body["metadata"]["name"]
        for body in jobs
        for one in body["spec"].get("inputs", [])
        if "upload" in one
    }


def _checked(name: str) -> str:
    if not re.fullmatch(FOLDER_NAME, name):
        raise HttpError(400, f"{name!r} is not the name of a job's folder")
    return name
