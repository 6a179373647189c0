"""What the requests for a site's files have in common."""

import base64
import re
from collections.abc import Mapping

from jobferry.api.paths import steps_inside
from jobferry.backends.contract import JobFiles
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import NotReadyReason
from jobferry.jobscript.reading import Piece
from jobferry.kube.client import Object
from jobferry.server.http import HttpError

Query = Mapping[str, str]

# Each read would be another connection, and sites ban an address for too many that fail.
_NO_LOGIN = {
    NotReadyReason.AUTHENTICATION_FAILED,
    NotReadyReason.HOST_KEY_MISMATCH,
    NotReadyReason.UNREACHABLE,
    NotReadyReason.FORWARDING_REFUSED,
    NotReadyReason.SESSION_REFUSED,
}


def files_of(running: RunningBackend, advice: str) -> JobFiles:
    """Return what reads a backend's files. Raises `HttpError`, with the advice if its type has nothing."""
    backend, name = running.worker.backend, running.resource.metadata.name
    if backend.files is None:
        raise HttpError(422, f"A backend of type {backend.spec.type} cannot read files. {advice}")
    if (failure := running.worker.not_ready) and failure.reason in _NO_LOGIN:
        raise HttpError(503, f"Backend {name} is not ready: {failure.reason}: {failure}")
    return backend.files


def shared_folder_of(running: RunningBackend, lack: str) -> SharedFolderFiles:
    """Return the files of a backend with a login. Raises `HttpError`, which says that others `lack` so."""
    files = running.worker.backend.files
    if not isinstance(files, SharedFolderFiles):
        kind = running.worker.backend.spec.type
        raise HttpError(
            422, f"Unsupported: a backend of type {kind} {lack}. Those that are reached over SSH do"
        )
    files_of(running, "")
    return files


def steps_of(path: str) -> list[str]:
    try:
        return steps_inside(path)
    except ValueError as error:
        raise HttpError(400, str(error)) from error


def number(query: Query, name: str) -> int:
    if not re.fullmatch("-?[0-9]{1,18}", text := query.get(name, "0")):
        raise HttpError(400, f"{name} must be a whole number")
    return int(text)


def absent(base: str, steps: list[str]) -> HttpError:
    return HttpError(410, f"There is no {'/'.join([base, *steps])} on the site")


def encoded(piece: Piece) -> Object:
    return {"size": piece.size, "offset": piece.offset, "data": base64.b64encode(piece.data).decode()}
