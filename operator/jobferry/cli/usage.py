"""`jobferry usage`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer
from typer import Option

from jobferry.cli import options
from jobferry.cli.options import Context, Namespace, client_of
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import say


def usage(
    ctx: typer.Context,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Such as 2027-01-01 (in UTC) or 7d (ago). By default, 30d.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="The first moment after it. By default, now.")
    ] = None,
    month: Annotated[str | None, Option(metavar="YYYY-MM", help="A whole month, in UTC.")] = None,
    by: Annotated[
        Literal["team", "backend", "job"], Option(help="A row for each team, backend or job.")
    ] = "team",
    all_namespaces: Annotated[bool, Option("--all-namespaces", "-A", help="Of every team.")] = False,
    output: Annotated[
        Literal["table", "csv", "json", "yaml"], Option("--output", "-o", help="table, csv, json or yaml.")
    ] = "table",
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show the CPU, memory and GPU time that teams have asked for and used, with deleted jobs."""
    if all_namespaces and namespace:
        raise JobferryError("Give --namespace or --all-namespaces, not both", 2)
    if month and (since or until):
        raise JobferryError("Give --month, or --since and --until, not both", 2)
    start: datetime | timedelta = _moment("--since", since) if since else timedelta(days=30)
    end = _moment("--until", until) if until else None
    if month:
        if not re.fullmatch("2[0-9]{3}-(0[1-9]|1[0-2])", month):
            raise JobferryError(f"--month {month} is no month, such as 2027-01", 2)
        start = _moment("--month", f"{month}-01")
        end = (start + timedelta(days=31)).replace(day=1)
    from jobferry.cli import tables

    report = client_of(ctx).usage(start, end, by=by, all_namespaces=all_namespaces)
    tables.show_usage(report, output)
    if report.running:
        say(f"Jobs that are running: {report.running}. An attempt counts once it has ended")
    for gap in report.gaps:
        say(gap)
    if report.gaps:
        raise JobferryError("The figures are too low, since not everything could be read")


def _moment(flag: str, text: str) -> datetime:
    """Parse a date, a time, or how long ago that was."""
    try:
        if re.fullmatch("([0-9.]+[dhms])+", text):
            moment = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=options.seconds(text, flag))
        else:
            moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise JobferryError(
            f"{flag} {text} is no time, such as 2027-01-31, 2027-01-31T12:00+01:00 or 7d", 2
        ) from error
