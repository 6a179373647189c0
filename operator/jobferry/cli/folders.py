"""`jobferry folders`."""

from pathlib import Path

from rich.filesize import decimal

from jobferry.api.units import format_duration
from jobferry.cli.access import Access
from jobferry.cli.console import CliError, Format, say, show
from jobferry.cli.cp import download
from jobferry.cli.session import Session
from jobferry.kube.client import Object

# The names of one request go in its URL.
_NAMES_PER_REQUEST = 50


async def list_all(session: Session, backend: str, output: Format | None) -> None:
    """Print the namespace's folders on a backend's site, oldest first."""
    async with Access(session, backend=backend) as access:
        folders = await _folders(access)
    if output:
        return show(folders, output)
    if not folders:
        return say(f"Namespace {session.namespace} has no folders on backend {backend}")
    rows = [["FOLDER", "SIZE", "AGE", "JOB", "RESULT", "STATE"], *map(_cells, folders)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return print("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _cells(folder: Object) -> list[str]:
    size = "-" if folder["size"] is None else decimal(folder["size"], separator="")
    days = folder["age"] // 86400
    age = f"{days}d" if days else format_duration(folder["age"])
    return [folder["name"], size, age, folder["job"] or "-", folder["result"] or "-", folder["state"]]


async def copy(session: Session, backend: str, source: str, destination: Path) -> None:
    """Copy FOLDER or FOLDER:PATH to `destination`."""
    name, _, path = source.partition(":")
    if not path and destination.is_dir():
        destination /= Path(name).name
    async with Access(session, backend=backend) as access:
        await download(access, {"folder": name}, path, destination)


async def remove(session: Session, backend: str, names: list[str], age: float | None) -> None:
    """Remove the named folders, and those whose job was deleted at least `age` seconds ago."""
    left = 0
    async with Access(session, backend=backend) as access:
        found = {folder["name"]: folder for folder in await _folders(access)}
        if unknown := [name for name in names if name not in found]:
            raise CliError(f"There is no folder {unknown[0]}, so none was removed")
        old = [
            name
            for name, folder in found.items()
            if age is not None and folder["state"] == "Deleted" and folder["age"] >= age
        ]
        chosen = list(dict.fromkeys(names + old))
        for start in range(0, len(chosen), _NAMES_PER_REQUEST):
            some = chosen[start : start + _NAMES_PER_REQUEST]
            reasons = (await access.get("remove", {"folders": ",".join(some)}))["left"]
            left += len(reasons)
            for name in some:
                if name in reasons:
                    say(f"{name} stays: {reasons[name]}")
                else:
                    print(f"{name} removed")
    if left:
        raise CliError(f"{left} of {len(chosen)} folders were not removed")


async def _folders(access: Access) -> list[Object]:
    answer = await access.get("folders", {})
    folders: list[Object] = answer["folders"]
    if answer["more"]:
        say(f"Only the oldest {len(folders)} folders are looked at")
    return folders
