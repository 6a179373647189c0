"""The arguments and options that several commands share, and their way to the cluster."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from jobferry.cli.console import CliError, Format

if TYPE_CHECKING:
    from jobferry.cli.session import Session

T = TypeVar("T")


def connected(ctx: typer.Context, command: Callable[["Session"], Awaitable[T]]) -> T:
    """Run an async command against the cluster that --context and --namespace choose."""
    from jobferry.cli.session import execute

    namespace = ctx.params.get("namespace")
    return execute(command, namespace and label("--namespace", namespace), ctx.params.get("context"))


def _names_of(plural: str) -> Callable[[typer.Context, str], list[str]]:
    """Make a shell completion that offers the names of a resource's objects."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        from jobferry.api import names
        from jobferry.kube.client import Resource

        resource = Resource(names.GROUP, names.VERSION, plural)
        try:
            listed = connected(ctx, lambda session: session.api.get(resource.path(session.namespace))) or {}
        except CliError:
            return []
        found = (item["metadata"]["name"] for item in listed.get("items", []))
        return [name for name in found if name.startswith(incomplete)]

    return complete


def object_name(text: str) -> str:
    """Return the text if it can be an object's name, or else refuse the argument."""
    if not re.fullmatch("[a-z0-9][-.a-z0-9]*", text):
        raise typer.BadParameter(f"{text!r} is no object's name")
    return text


def job_name(text: str) -> str:
    """Parse a job's name. It also takes bj/NAME, and what `kubectl get -o name` prints."""
    return object_name(re.sub(r"^(bj|batchjobs?(\.jobferry\.dev)?)/", "", text))


def seconds(duration: str, flag: str = "--timeout") -> float:
    """Parse the value of a flag that takes a duration."""
    from jobferry.api import units

    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]{1,9})?(ms|[smhd]))+", duration):
        raise CliError(f"{flag} {duration} is no duration, such as 90s, 1h30m or 2d", 2)
    return units.seconds(duration)


job_names, backend_names = _names_of("batchjobs"), _names_of("batchbackends")

Job = Annotated[
    str, typer.Argument(metavar="JOB", help="A BatchJob's name.", parser=job_name, autocompletion=job_names)
]
Backend = Annotated[
    str,
    typer.Argument(
        metavar="BACKEND", help="A backend's name.", parser=object_name, autocompletion=backend_names
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default, that of the context.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context.")]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print the result in this format.")]
Index = Annotated[int | None, typer.Option(min=0, metavar="N", help="The task of an array, from 0.")]
Run = Annotated[int | None, typer.Option(min=1, metavar="N", help="An earlier run. By default, the latest.")]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="The queue or partition.")]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="The account to charge.")]
Image = Annotated[str | None, typer.Option(metavar="NAME", help="The container image.")]


def label(flag: str, text: str) -> str:
    """Return a flag's value if it is a DNS label, as a namespace's name is, or else raise `CliError`."""
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise CliError(f"{flag} {text!r} is not a name such as my-lab", 2)
    return text
