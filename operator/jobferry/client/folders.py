"""Lists, copies and removes a namespace's folders and uploads on a site."""

from collections.abc import Sequence
from pathlib import Path

from jobferry.client.access import Access
from jobferry.client.copying import download
from jobferry.client.errors import JobferryError
from jobferry.client.session import Session
from jobferry.kube.client import Object

# The names of one request go in its URL.
_NAMES_PER_REQUEST = 50


async def listed(session: Session, backend: str) -> list[Object]:
    """Return the jobs' folders and then the uploads, each oldest first."""
    async with Access(session, backend=backend) as access:
        return await _listed(session, access)


async def copy(session: Session, backend: str, name: str, path: str, destination: Path) -> None:
    if not path and destination.is_dir():
        destination /= Path(name).name
    async with Access(session, backend=backend) as access:
        await download(session, access, {"folder": name}, path, destination, backend)


async def remove(
    session: Session, backend: str, names: Sequence[str], age: float | None
) -> dict[str, str | None]:
    """Remove the named ones, and those that have had no job for `age` seconds. Say by name why any stays."""
    async with Access(session, backend=backend) as access:
        found = {folder["name"]: folder for folder in await _listed(session, access)}
        if unknown := [name for name in names if name not in found]:
            raise JobferryError(f"There is no folder {unknown[0]}, so none was removed")
        old = [
            name
            for name, folder in found.items()
            if age is not None and folder["state"] in ("Deleted", "Unused") and folder["age"] >= age
        ]
        return await remove_by_name(access, list(dict.fromkeys([*names, *old])))


async def remove_by_name(access: Access, names: Sequence[str]) -> dict[str, str | None]:
    outcome: dict[str, str | None] = dict.fromkeys(names)
    for start in range(0, len(names), _NAMES_PER_REQUEST):
        some = names[start : start + _NAMES_PER_REQUEST]
        outcome |= (await access.get("remove", {"folders": ",".join(some)}))["left"]
    return outcome


async def _listed(session: Session, access: Access) -> list[Object]:
    answer = await access.get("folders", {})
    if answer["more"]:
        session.reporter.say(f"Only the oldest {len(answer['folders'])} folders are looked at")
    uploads = [{"name": one.pop("digest"), "result": None, **one} for one in answer["uploads"]]
    return [*answer["folders"], *uploads]
