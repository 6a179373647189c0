"""Lists, reads and removes the folders that a namespace's jobs have on a site, for `jobferry folders`."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from jobferry.api import formats
from jobferry.api.job import short_uid
from jobferry.api.status import JobStatus
from jobferry.backends.contract import Backend
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.readers import Readers
from jobferry.jobscript.layout import FOLDER_NAME, JobFolder
from jobferry.jobscript.reading import MOST_FOLDERS, FileReader
from jobferry.kube.cache import Cache
from jobferry.kube.client import Object
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, absent, encoded, files_of, number, steps_in

# An attempt's other files can hold the values of Secrets.
_READABLE = re.compile(
    r"run-[0-9]+(/.*)?|failures-[0-9]+\.tsv|(jf\w+(/[0-9]+)?(/(std(out|err)(\.file)?|scheduler\.[^/]+\.out))?)?",
    re.DOTALL,
)


class FolderRequests:
    """Answers the requests of a JobAccess that names a backend."""

    def __init__(self, jobs: Cache, backends: BackendReconciler, readers: Readers) -> None:
        self._jobs, self._backends, self._readers = jobs, backends, readers

    async def answer(self, verb: str, backend: str, namespace: str, query: Query) -> Object:
        running = self._backends.named(backend, namespace)
        if isinstance(running, str):
            raise HttpError(410, running)
        files = files_of(running, "It has no folders to list")
        base, reader = files.namespace_folder(namespace), files.work_dir_reader()
        match verb:
            case "folders":
                return await self._list(reader, base, namespace)
            case "remove":
                names = [_checked(name) for name in query.get("folders", "").split(",")]
                return await self._remove(running.worker.backend, base, namespace, names)
            case "listing":
                return await _listing(reader, base, query)
            case "file":
                steps = [_checked(query.get("folder", "")), *_readable(steps_in(query))]
                if (piece := await reader.piece(base, steps, number(query, "offset"))) is None:
                    raise absent(base, steps)
                return encoded(piece)
        raise HttpError(404, "This operator does not know that request")

    async def _list(self, reader: FileReader, base: str, namespace: str) -> Object:
        found, owners = await reader.folders(base), self._owners(namespace)
        rows = []
        for facts in found:
            row = asdict(facts) | {"state": "Deleted" if facts.job else "Unknown"}
            if not facts.job and (body := owners.get(JobFolder(facts.name).owner)):
                name, reason = body["metadata"]["name"], body.get("status", {}).get("reason")
                row |= {"state": "InUse", "job": name, "result": reason}
            rows.append(row)
        return {"folders": rows, "more": len(found) >= MOST_FOLDERS}

    async def _remove(self, backend: Backend, base: str, namespace: str, names: Sequence[str]) -> Object:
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
        return {"left": {JobFolder(path).name: why for path, why in left.items()}}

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


async def _listing(reader: FileReader, base: str, query: Query) -> Object:
    """List the results and logs that a path in a job's folder leads to."""
    name, asked = _checked(query.get("folder", "")), steps_in(query)
    steps = await reader.resolve(base, [name], asked)
    if steps is None or (entries := await reader.listing(base, [name, *_readable(steps)])) is None:
        raise absent(base, [name, *asked])
    shown = [one for one in entries if _READABLE.fullmatch("/".join(filter(None, [*steps, one.path])))]
    return {"path": "/".join(steps), "entries": [asdict(entry) for entry in shown]}


def _checked(name: str) -> str:
    if not re.fullmatch(FOLDER_NAME, name):
        raise HttpError(400, f"{name!r} is not the name of a job's folder")
    return name


def _readable(steps: list[str]) -> list[str]:
    if not _READABLE.fullmatch("/".join(steps)):
        raise HttpError(422, f"{'/'.join(steps)} is neither in a working folder nor a log")
    return steps
