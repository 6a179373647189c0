"""Prints results, descriptions and folders."""

import csv
import re
import sys
from collections import Counter
from dataclasses import asdict

from jobferry.api.units import format_duration
from jobferry.cli.console import Format, show, show_columns
from jobferry.client.description import Description, Use
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import one_line, say
from jobferry.client.tasks import UNREADABLE, Table
from jobferry.kube.client import Object

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


def cell(value: object) -> str:
    """Return a cell that a spreadsheet takes for text or a number, and never for a formula."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def show_results(table: Table, output: Format | None) -> None:
    """Print a table of results, by default as CSV, and say how many rows have none."""
    if output:
        show(table, output)
    else:
        rows = [[*map(cell, row)] for row in (table[0], *(row.values() for row in table))]
        if sys.stdout.isatty():
            rows = [[*map(one_line, row)] for row in rows]
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    states = Counter([*row.values()][-1] for row in table)
    if states[UNREADABLE]:
        raise JobferryError(
            f"The site no longer has the results of {states[UNREADABLE]} tasks that have succeeded"
        )
    if lacking := ", ".join(f"{count} {state}" for state, count in states.items() if state != "Succeeded"):
        say(f"Not all rows have results: {lacking}")


def show_description(description: Description, output: Format | None) -> None:
    job = description.job
    status, uses = (
        job.status,
        {"CPUs": description.cpus, "Memory": description.memory, "Time": description.time},
    )
    if output:
        figures = {name.lower(): asdict(use) for name, use in uses.items()}
        return show({"name": job.metadata.name, "phase": status.to_json().get("phase"), **figures}, output)
    usage, is_packed = status.usage, status.array and status.array.packed
    facts = {
        "Job": job.metadata.name,
        "Backend": status.backend,
        "Id": status.native_id,
        "State": f"{status.phase or 'Pending'} ({status.reason})" if status.reason else "Pending",
        "Message": status.message,
        "Exit code": status.exit_code,
        "Tasks": status.tasks and f"{status.tasks.progress} succeeded",
        "Failed keys": status.tasks and ", ".join(status.tasks.failed_keys or ()),
        "Nodes": ", ".join(status.nodes or ()),
        "Expected start": status.estimated_start_time,
        "Allocations" if is_packed else "Attempts": usage and usage.attempts,
        "Wall time": usage and usage.wall_time,
        "CPU time": usage and usage.cpu_time,
    }
    show_columns(
        [[f"{name}:", one_line(str(value))] for name, value in facts.items() if value not in (None, "")]
    )
    if not usage:
        return print("\nIts use shows here once an attempt has ended.")
    print("\nThese figures are those of the allocations, and not of one task." if is_packed else "")
    return show_columns(
        [["", "USED", "ASKED FOR", "SHARE", "NEXT TIME"], *(_use(*one) for one in uses.items())]
    )


def _use(name: str, use: Use) -> list[str]:
    share = "-" if use.share is None else f"{use.share:.0%}"
    return [name, use.used or "-", use.requested or "-", share, use.advice or "-"]


def show_folders(folders: list[Object]) -> None:
    """Print the jobs' folders and the uploads, each in a table of their own."""
    own, uploads = ([one for one in folders if ("label" in one) == kind] for kind in (False, True))
    if own:
        show_columns(
            [["FOLDER", "SIZE", "AGE", "JOB", "RESULT", "STATE"], *(_folder(one, "result") for one in own)]
        )
    if own and uploads:
        print()
    if uploads:
        show_columns(
            [["UPLOAD", "SIZE", "AGE", "JOB", "FROM", "STATE"], *(_folder(one, "label") for one in uploads)]
        )


def _folder(folder: Object, detail: str) -> list[str]:
    from rich.filesize import decimal

    size = "-" if folder["size"] is None else decimal(folder["size"], separator="")
    days = folder["age"] // 86400
    age = f"{days}d" if days else format_duration(folder["age"])
    return [folder["name"], size, age, folder["job"] or "-", folder[detail] or "-", folder["state"]]
