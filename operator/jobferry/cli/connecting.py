"""The commands that open a way to a site: `connect` and `login`."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from jobferry.cli import options, sites
from jobferry.cli.options import Account, Context, Namespace, Queue, client_of
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import one_line, say

if TYPE_CHECKING:
    from jobferry.client.connect import Proposal
    from jobferry.client.interface import Client

_READY_PATIENCE = 120


def login(
    ctx: typer.Context, backend: options.Backend, namespace: Namespace = None, context: Context = None
) -> None:
    """Log the operator in to a site that asks for a code, a push or a password.

    It shows the site's prompts and passes your answers on. They are stored nowhere.
    """
    _log_in(client_of(ctx), backend)


def _log_in(client: "Client", backend: str) -> None:
    # A login that is left open keeps the next one out for a while.
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    say(f"Backend {backend} is ready" if client.login(backend) else f"Backend {backend} is connected already")


def connect(
    ctx: typer.Context,
    host: Annotated[str, Argument(metavar="HOST", help="As for ssh: a name in ~/.ssh/config, or USER@HOST.")],
    apply: Annotated[
        bool, Option("--apply", help="Create the objects, and run doctor. Otherwise print them.")
    ] = False,
    install_key: Annotated[
        bool | None,
        Option(
            "--install-key/--no-install-key", help="Add the new key to authorized_keys. By default it asks."
        ),
    ] = None,
    copy_key: Annotated[
        Path | None,
        Option(metavar="FILE", help="Put this private key of yours in the Secret, and make none."),
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The backend's name.")] = None,
    join: Annotated[
        str | None,
        Option(metavar="BACKEND", help="Make only this namespace's Secret, for a backend that teams share."),
    ] = None,
    kind: Annotated[
        str | None, Option("--type", metavar="TYPE", help="By default, the scheduler that is found.")
    ] = None,
    setup: Annotated[str, Option(metavar="LINES", help="What puts the scheduler on the PATH.")] = "",
    cluster: Annotated[str | None, Option(metavar="NAME", help="One of a site's Slurm clusters.")] = None,
    queue: Queue = None,
    account: Account = None,
    ssh_config: Annotated[Path | None, Option(metavar="FILE", help="In place of ~/.ssh/config.")] = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Make a backend for a site that you reach with ssh.

    It finds the scheduler, lists the queues and accounts, and makes a key for the operator alone.
    """
    if join and (name or kind or setup or cluster):
        raise JobferryError("With --join, the backend gives the name, the type, the setup and the cluster", 2)
    if copy_key and install_key:
        raise JobferryError("--install-key is for a new key, so leave it out with --copy-key", 2)
    if join and (queue or account):
        say("With --join, --queue and --account are only for doctor's test. Each job has to name its own")
    from jobferry.client.login import on_terminal
    from jobferry.conversion.printing import as_yaml

    client = client_of(ctx)
    with client.connect(
        host,
        join=join,
        name=name and options.label("--name", name),
        type=kind,
        setup=setup,
        cluster=cluster,
        queue=queue,
        account=account,
        copy_key=copy_key,
        ask_passphrase=lambda: on_terminal(f"Passphrase of {copy_key}, which goes into the Secret: ", False),
        ssh_config=ssh_config,
    ) as proposal:
        _show_site(proposal)
        if apply:
            client.create_backend(proposal, dry_run=True)
        else:
            about = {"namespace": namespace} if namespace else {}
            print(
                "---\n".join(
                    as_yaml(one | {"metadata": one["metadata"] | about}) for one in proposal.manifests
                ),
                end="",
                flush=True,
            )
        is_let_in = _offer_key(proposal, install_key, waits=apply)
    if not apply:
        say("The Secret holds a private key, so keep it out of Git")
        return say(f"Apply the manifests, and run: jobferry doctor {proposal.name}")
    client.create_backend(proposal)
    say("Created " + " and ".join(f"{one['kind']} {one['metadata']['name']}" for one in proposal.manifests))
    if not is_let_in:
        say("The operator gets in only once the key has been added")
    if _wants_login(client, proposal.name):
        _log_in(client, proposal.name)
    return sites.doctor(ctx, proposal.name, queue, account)


def _show_site(proposal: "Proposal") -> None:
    found = proposal.survey
    say(f"The site is of type {found.type}" + (f", version {found.version}" if found.version else ""))
    for queue in found.queues:
        limits = (
            f"{key} {value}" if value is not True else key
            for key, value in queue.to_json().items()
            if key != "name"
        )
        print(one_line(f"Queue {queue.name}: {', '.join(limits) or 'no limit shown'}"), file=sys.stderr)
    if found.accounts:
        print(f"Accounts: {', '.join(found.accounts)}", file=sys.stderr)


def _offer_key(proposal: "Proposal", install: bool | None, *, waits: bool) -> bool:
    """Show the lines for authorized_keys, and add them if the user agrees. False if nobody has."""
    if not proposal.authorized_keys:
        return True
    for host, line in proposal.authorized_keys.items():
        print(f"For ~/.ssh/authorized_keys of {host}:\n{line}", file=sys.stderr)
    asks = sys.stdin.isatty()
    if install or (
        install is None and asks and typer.confirm("Add the key there now?", default=True, err=True)
    ):
        proposal.install_key()
        say("The key has been added")
    elif waits and asks:
        # Each login with a key that is not there yet would count as a failure.
        typer.prompt("Press Enter once you have added it", default="", show_default=False, err=True)
    else:
        return False
    return True


def _wants_login(client: "Client", backend: str) -> bool:
    from jobferry.client.doctor import ready_condition

    ready = client.loop.call(lambda session: ready_condition(session, backend, _READY_PATIENCE))
    return bool(
        ready
        and (ready.reason in ("OneTimePasswordRequired", "LoginRequired") or "cannot answer" in ready.message)
    )
