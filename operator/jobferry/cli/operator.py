"""`jobferry operator`."""

import logging
from typing import Annotated, Literal

import typer
from typer import Option

from jobferry.cli.options import label
from jobferry.client.errors import JobferryError


def operator(
    allow_local: Annotated[
        bool,
        Option(
            "--allow-local",
            help="Let a ClusterBatchBackend without ssh run commands here, with the operator's credentials.",
        ),
    ] = False,
    allowed_hosts: Annotated[
        list[str] | None,
        Option(
            metavar="LIST", help="The names, wildcards and CIDR ranges that a BatchBackend may connect to."
        ),
    ] = None,
    namespace: Annotated[
        list[str] | None,
        Option("--namespace", "-n", metavar="NAME", help="Serve only this one. It may be repeated."),
    ] = None,
    leader_elect: Annotated[
        bool, Option("--leader-elect", help="Act only while holding a Lease, so that replicas can stand by.")
    ] = False,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", help="Serve /healthz, /readyz, /metrics, and logs, cp, render and login."
        ),
    ] = None,
    service: Annotated[
        str | None,
        Option(metavar="NAME", help="Send users through the API server to this Service's port named http."),
    ] = None,
    virtual_nodes: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="Offer a Node for each backend with virtualNode, and serve its pods' logs here over TLS.",
        ),
    ] = None,
    cluster_name: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What schedulers show as this cluster. By default it comes from kube-system's UID.",
        ),
    ] = None,
    log_format: Annotated[Literal["text", "json"], Option(help="The form of each line.")] = "text",
) -> None:
    """Run the operator against the cluster that kubectl would use."""
    address = None if listen is None else _address("--listen", listen)
    node_address = None if virtual_nodes is None else _address("--virtual-nodes", virtual_nodes)
    if node_address and namespace:
        raise JobferryError(
            "--virtual-nodes cannot go with --namespace, since any pod can be bound to a Node", 2
        )
    namespaces = tuple(
        sorted({label("--namespace", one) for item in namespace or [] for one in item.split(",")})
    )
    if service is not None and not (label("--service", service) and listen):
        raise JobferryError("--service needs --listen, such as --listen 0.0.0.0:8080", 2)

    import uvloop

    from jobferry import logs
    from jobferry.controller.options import Options
    from jobferry.kube.client import ApiError, ConfigError
    from jobferry.kube.leader_election import LeaseLost
    from jobferry.manager import run
    from jobferry.transport.allowed_hosts import AllowedHosts

    try:
        allowed = AllowedHosts.parse(",".join(allowed_hosts)) if allowed_hosts else None
    except ValueError as error:
        raise JobferryError(f"--allowed-hosts: {error}", 2) from error
    logs.configure(as_json=log_format == "json")
    options = Options(
        allow_local=allow_local,
        allowed_hosts=allowed,
        namespaces=namespaces,
        leader_elect=leader_elect,
        listen=address,
        virtual_nodes=node_address,
        service=service,
        cluster_name=label("--cluster-name", cluster_name) if cluster_name else Options.cluster_name,
    )
    try:
        uvloop.run(run(options))
    except (ConfigError, ApiError, LeaseLost) as error:
        if log_format == "text":
            raise JobferryError(str(error)) from error
        logging.getLogger("jobferry").error("%s", error)
        raise typer.Exit(1) from error


def _address(flag: str, text: str) -> tuple[str, int]:
    """Parse the value of a flag into a host and a port."""
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise JobferryError(f"{flag} {text} is not HOST:PORT, such as 127.0.0.1:8080", 2)
    return host.strip("[]"), int(port)
