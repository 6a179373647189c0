"""The manifests for a site, and the key that goes with them."""

import asyncio
import base64
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from jobferry.api import names
from jobferry.api.ssh import USER_FIELD
from jobferry.backends.registry import DRIVERS
from jobferry.client.connect.openssh import Host, OpenSsh, route_to
from jobferry.client.connect.survey import Survey, survey
from jobferry.client.errors import JobferryError
from jobferry.errors import BackendError
from jobferry.kube.client import Object
from jobferry.transport.credentials import KEY_FIELD, Credentials
from jobferry.transport.shell import Shell
from jobferry.transport.shell_source import fill, load

T = TypeVar("T")

_AUTHORIZE = load(__package__, "authorize.sh")


@dataclass(frozen=True)
class Proposal:
    """A backend for a site that has been looked at. Nothing has been changed, there or in the cluster."""

    name: str
    survey: Survey
    manifests: Sequence[Object] = field(repr=False)
    """The Secrets, and then any backend."""
    authorized_keys: dict[str, str]
    """By USER@HOST, the line that lets the new key in. It is empty where the user's own key was copied."""
    install_key: Callable[[], None] = field(repr=False)
    """Adds each line to its host's ~/.ssh/authorized_keys, with the user's own `ssh`."""


@contextlib.contextmanager
def propose(
    destination: str,
    *,
    name: str | None = None,
    type: str | None = None,
    setup: str = "",
    cluster: str | None = None,
    queue: str | None = None,
    account: str | None = None,
    copy_key: Path | None = None,
    ask_passphrase: Callable[[], str] | None = None,
    ssh_config: Path | None = None,
    joins: Object | None = None,
) -> Iterator[Proposal]:
    """Look at a site, over one login that lasts as long as the block.

    With `joins`, a ClusterBatchBackend that has accounts, only the namespace's Secrets are proposed.
    """
    if type not in (None, *DRIVERS):
        raise JobferryError(f"--type {type} is none of {', '.join(DRIVERS)}", 2)
    route, given = route_to(destination, ssh_config), joins["spec"] if joins else {}
    name = joins["metadata"]["name"] if joins else name or _name_for(destination)
    data, public = (_copied(copy_key, ask_passphrase), "") if copy_key else _new_key(f"jobferry-{name}")
    setup, cluster = given.get("setup", setup), given.get("slurm", {}).get("cluster", cluster)
    with OpenSsh(route[-1]) as login:
        login.log_in_once()
        found = _finish(lambda: survey(Shell(login, setup), given.get("type", type), cluster))
        _check_choices(found, queue, account)
        if joins:
            manifests = _secrets_for(given["ssh"], route, data)
        else:
            *jump_hosts, node = (_hop(host, f"{name}-ssh") for host in route)
            defaults = _given({"queue": queue, "account": account})
            spec = {"type": found.type, "ssh": node | _given({"jumpHosts": jump_hosts})}
            spec |= _given({"setup": setup, "slurm": _given({"cluster": cluster}), "defaults": defaults})
            backend = {"apiVersion": names.API_VERSION, "kind": names.BACKEND, "metadata": {"name": name}}
            manifests = [_secret(f"{name}-ssh", data), backend | {"spec": spec}]
        # The operator takes the backend's own way, which may be shorter than the user's.
        way = route[-1:] if joins and not given["ssh"].get("jumpHosts") else route
        lines = [*zip(way, _authorizations(way, public), strict=True)] if public else []

        def install_key() -> None:
            # The login node comes first: where the hosts share a home, its line is the one that must count.
            for host, line in reversed(lines):
                if host is route[-1]:
                    _authorize(login, host, line, public)
                    continue
                with OpenSsh(host) as jump_host:
                    jump_host.log_in_once()
                    _authorize(jump_host, host, line, public)

        shown = {f"{host.user}@{host.pattern}": line for host, line in lines}
        yield Proposal(name, found, manifests, shown, install_key)


def _finish(work: Callable[[], Awaitable[T]]) -> T:
    """Run a coroutine in a thread, since the caller may have an event loop of its own."""

    async def run() -> T:
        try:
            return await work()
        except BackendError as error:
            raise JobferryError(f"{error.reason}: {error}") from error

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


def _name_for(destination: str) -> str:
    host = destination.rpartition("@")[2].lower()
    labels = [
        one for one in re.split(r"[.:]", host) if not re.fullmatch(r"(log[io]n|ssh|submit)?-?[0-9]*", one)
    ]
    return re.sub("[^a-z0-9]+", "-", "".join(labels[:1]))[:50].strip("-") or "hpc"


def _check_choices(found: Survey, queue: str | None, account: str | None) -> None:
    for flag, value, known in (
        ("queue", queue, [one.name for one in found.queues]),
        ("account", account, found.accounts),
    ):
        if value and known and value.lower() not in map(str.lower, known):
            raise JobferryError(f"The site shows you no {flag} {value}, but {', '.join(known)}", 2)


def _new_key(comment: str) -> tuple[dict[str, bytes], str]:
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return {KEY_FIELD: private}, f"{public.decode()} {comment}"


def _copied(path: Path, ask_passphrase: Callable[[], str] | None) -> dict[str, bytes]:
    """Read the user's own key, with its certificate and its passphrase."""
    data, certificate = {KEY_FIELD: path.expanduser().read_bytes()}, Path(f"{path.expanduser()}-cert.pub")
    if certificate.is_file():
        data["certificate"] = certificate.read_bytes()
    while True:
        try:
            Credentials.of("NAME", data)
        except BackendError as error:
            if "is locked, and" not in str(error) or not ask_passphrase or "passphrase" in data:
                raise JobferryError(
                    f"{path} cannot be used: {str(error).replace(' in Secret NAME', '')}"
                ) from error
            data["passphrase"] = ask_passphrase().encode()
        else:
            return data


def _authorizations(route: Sequence[Host], public: str) -> list[str]:
    """Build each host's line. The key opens a shell only on the login node, and forwards only along the way.

    sshd heeds only the first line of a key, so each line must also serve the hosts that share its home.
    """
    hosts = (f"[{one.name}]" if ":" in one.name else one.name for one in route[1:])
    forwards = [f'permitopen="{name}:{one.port}"' for name, one in zip(hosts, route[1:], strict=True)]
    options = ",".join(["restrict", *(["port-forwarding", *forwards] if forwards else [])])
    return [*(f'{options},command="false" {public}' for _ in route[1:]), f"{options} {public}"]


def _authorize(login: OpenSsh, host: Host, line: str, public: str) -> None:
    step = fill(_AUTHORIZE, line=quote(line), key=quote(public.split()[1]))
    try:
        reply = _finish(lambda: Shell(login).run({"authorize": step}))["authorize"]
        why = reply.words if reply.status else ""
    except JobferryError as error:
        why = str(error)
    if why:
        raise JobferryError(
            f"Cannot add the key on {host.name}: {why}. Add it in the site's own way, or use --copy-key"
        )


def _hop(host: Host, secret: str) -> Object:
    port = {} if host.port == 22 else {"port": host.port}
    return {
        "host": host.name,
        **port,
        "user": host.user,
        "secretName": secret,
        "knownHosts": host.known_hosts(),
    }


def _secrets_for(ssh: Object, route: Sequence[Host], data: dict[str, bytes]) -> list[Object]:
    """Build the Secrets that a backend with accounts wants, each with the user's name on its host."""
    users = {host.name: host.user for host in route}
    wanted = {
        hop["secretName"]: users.get(hop["host"], route[-1].user)
        for hop in ssh.get("jumpHosts", [])
        if "secretName" in hop
    }
    wanted[ssh["secretName"]] = route[-1].user
    return [_secret(name, {USER_FIELD: user.encode(), **data}) for name, user in wanted.items()]


def _secret(name: str, data: dict[str, bytes]) -> Object:
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded}


def _given(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value}
