"""The arguments and options that several commands share, and their way to the cluster."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from jobferry.cli.console import Format
from jobferry.client.errors import JobferryError

if TYPE_CHECKING:
    from jobferry.client.interface import Client


def namespace_of(ctx: typer.Context) -> str | None:
    namespace = ctx.params.get("namespace")
    return label("--namespace", namespace) if namespace else None


def client_of(ctx: typer.Context) -> "Client":
    """Return a client for the cluster that --context and --namespace choose. It ends with the command."""
    namespace = namespace_of(ctx)
    from jobferry.client.interface import Client

    return ctx.with_resource(Client(namespace, ctx.params.get("context")))


def _names_of(plural: str) -> Callable[[typer.Context, str], list[str]]:
    """Make a shell completion that offers the names of a resource's objects."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        from jobferry.api import names
        from jobferry.kube.client import Resource

        resource = Resource(names.GROUP, names.VERSION, plural)
        try:
            listed = (
                client_of(ctx).loop.call(lambda session: session.api.get(resource.path(session.namespace)))
                or {}
            )
        except JobferryError:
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


def pairs(flag: str, values: list[str] | None, form: str) -> dict[str, str]:
    """Parse the values of a repeatable flag that takes NAME=VALUE."""
    parts = [value.partition("=") for value in values or []]
    if bare := [name for name, equals, _ in parts if not equals]:
        raise JobferryError(f"{flag} {bare[0]} lacks a value; give {form}", 2)
    return {name: value for name, _, value in parts}


def numbers(flag: str, values: list[str] | None) -> list[int]:
    """Parse the values of a repeatable flag that takes indexes, such as 3,7-9."""
    found: list[int] = []
    for part in (part for value in values or [] for part in value.split(",")):
        bounds = re.fullmatch("([0-9]{1,6})(?:-([0-9]{1,6}))?", part)
        if not bounds or int(bounds[1]) > int(bounds[2] or bounds[1]):
            raise JobferryError(f"{flag} {part} is neither an index nor a range such as 7-9", 2)
        found += range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1)
    return found


def seconds(duration: str, flag: str = "--timeout") -> float:
    """Parse the value of a flag that takes a duration."""
    from jobferry.api import units

    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]{1,9})?(ms|[smhd]))+", duration):
        raise JobferryError(f"{flag} {duration} is no duration, such as 90s, 1h30m or 2d", 2)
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
Key = Annotated[str | None, typer.Option("--key", metavar="KEY", help="The task of an array, by its key.")]
ChosenBackend = Annotated[
    str | None,
    typer.Option(
        "--backend", metavar="NAME", help="By default, the default backend.", autocompletion=backend_names
    ),
]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The BatchJob's name.")]
Run = Annotated[int | None, typer.Option(min=1, metavar="N", help="An earlier run. By default, the latest.")]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="The queue or partition.")]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="The account to charge.")]
Image = Annotated[str | None, typer.Option(metavar="NAME", help="The container image.")]


def label(flag: str, text: str) -> str:
    """Return a flag's value if it is a DNS label, as a namespace's name is, or else raise `JobferryError`."""
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise JobferryError(f"{flag} {text!r} is not a name such as my-lab", 2)
    return text
