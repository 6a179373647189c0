"""Prints results, usage, descriptions and folders."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from decimal import Decimal

from jobferry import remedies
from jobferry.api.units import format_duration
from jobferry.cli.console import Format, show, show_columns
from jobferry.client.description import Description, Use
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import one_line, say
from jobferry.client.tasks import UNREADABLE, Table
from jobferry.client.usage import UsageReport
from jobferry.kube.client import Object

_USAGE_TITLES = {
    "cpu_hours": "CPU-ASKED",
    "cpu_used_hours": "CPU-USED",
    "cpu_efficiency": "CPU-EFF",
    "memory_gib_hours": "GIB-ASKED",
    "memory_used_gib_hours": "GIB-USED",
    "memory_efficiency": "MEM-EFF",
    "gpu_hours": "GPU-ASKED",
    "gpu_used_hours": "GPU-USED",
    "gpu_efficiency": "GPU-EFF",
}
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


def cell(value: object) -> str:
    """Return a cell that a spreadsheet takes for text or a number, and never for a formula."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _show_csv(table: Iterable[Iterable[object]]) -> None:
    rows = [[*map(cell, row)] for row in table]
    if sys.stdout.isatty():
        rows = [[*map(one_line, row)] for row in rows]
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)


def show_usage(report: UsageReport, output: str) -> None:
    """Print a report as a table, as CSV, or with its period and its gaps as JSON or YAML."""
    since, until = report.since.isoformat(), report.until.isoformat()
    if output == "csv":
        rows = ([*map(_plain, row.values()), since, until] for row in report.rows)
        _show_csv([[*report.columns, "since", "until"], *rows])
    elif output != "table":
        show(asdict(report) | {"since": since, "until": until}, Format(output))
    elif report.rows:
        names = [name for name in report.columns if name != "wall_hours"]
        figures = ([_figure(name, row[name]) for name in names] for row in report.rows)
        show_columns([[_USAGE_TITLES.get(name, name.upper()) for name in names], *figures])
        say(f"Hours from {since} to {until}. A dash stands for what was not measured")
    else:
        say(f"No job, and no ledger of a present backend, has an attempt from {since} to {until}")


def _plain(value: object) -> object:
    """Write a number without an exponent, which some spreadsheets take for text."""
    return format(Decimal(repr(value)), "f") if isinstance(value, float) else value


def _figure(name: str, value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return one_line(value or "-")
    if name.endswith("efficiency"):
        return f"{value:.0%}"
    digits = 0 if name == "attempts" or not 0 < value < 100 else 1 if value >= 1 else 4
    return f"{value:,.{digits}f}"


def show_results(table: Table, output: Format | None) -> None:
    """Print a table of results, by default as CSV, and say how many rows have none."""
    if output:
        show(table, output)
    else:
        _show_csv([table[0], *(row.values() for row in table)])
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
        "What to do": remedies.remedy(status.reason),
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
