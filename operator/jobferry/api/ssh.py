"""How a backend reaches its login node."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.schema import Model, ObjectName, Text, Word, explained, rule

USER_FIELD = "username"
"""The key of a namespace's Secret that names its account."""

_ADDRESS = r"^(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_][A-Za-z0-9_.-]*)(:[1-9][0-9]{0,4})?$"
_NOT_EMPTY = [
    rule(
        f"!has(self.{name}) || size(self.{name}) > 0",
        f"must not be empty; give a value such as {example}",
        fieldPath=f".{name}",
    )
    for name, example in (("host", "login.example.org"), ("user", "alice"), ("secretName", "hpc-key"))
]
_PER_NAMESPACE = "(has(self.credentials) && self.credentials == 'PerNamespace')"


class Hop(Model):
    """One SSH host, and how to log in to it."""

    rules: ClassVar = _NOT_EMPTY

    host: Word
    """The host's name or address."""
    port: int = Field(default=22, ge=1, le=65535)
    """Its SSH port. By default, 22."""
    user: Word | None = None
    """The account to log in as. With `credentials: PerNamespace`, the Secret's `username` gives it."""
    secret_name: ObjectName | None = None
    """A Secret with `ssh-privatekey` (and its `passphrase` or `certificate`), `password`, or both.
    For a ClusterBatchBackend, in the operator's namespace. Without one, only `jobferry login` gets in."""
    known_hosts: Annotated[Text, Field(min_length=1)]
    """The host's public keys, as `ssh-keyscan` prints them, or a `@cert-authority` line.
    No other key is accepted."""

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


class Ssh(Hop):
    """The login node, and any jump hosts on the way to it."""

    rules: ClassVar = [
        *_NOT_EMPTY,
        rule(
            f"has(self.user) != {_PER_NAMESPACE}",
            "is needed, such as user: alice, but not with credentials: PerNamespace, where a Secret has it",
            fieldPath=".user",
        ),
        rule(
            f"has(self.secretName) || !{_PER_NAMESPACE}",
            "is needed with credentials: PerNamespace, such as secretName: hpc-login",
            fieldPath=".secretName",
        ),
        rule(
            "!has(self.jumpHosts)"
            f" || self.jumpHosts.all(hop, has(hop.user) || ({_PER_NAMESPACE} && has(hop.secretName)))",
            "each needs a user, such as user: alice, or with credentials: PerNamespace a secretName",
            fieldPath=".jumpHosts",
        ),
    ]

    credentials: Literal["Shared", "PerNamespace"] = "Shared"
    """With PerNamespace, each namespace of a ClusterBatchBackend logs in with its own Secrets of these
    names, and so has its own account. By default, Shared."""
    alternate_hosts: list[
        Annotated[
            str, Field(max_length=262, pattern=explained(_ADDRESS, "a host, such as login2 or login2:2222"))
        ]
    ] = Field(default_factory=list, max_length=8)
    """Other login nodes of the same cluster, as HOST or HOST:PORT, for when `host` cannot be reached.
    `knownHosts` needs their keys too."""
    jump_hosts: list[Hop] = Field(default_factory=list, max_length=4)
    """The hosts to pass through on the way to the login node, the operator's nearest first."""

    @property
    def hops(self) -> list[Hop]:
        """Every host in the order of the logins, with the login node last."""
        return [*self.jump_hosts, self]

    @property
    def login_nodes(self) -> list[Hop]:
        """The login node, and then its alternates."""
        others = filter(None, (re.fullmatch(_ADDRESS, address) for address in self.alternate_hosts))
        return [
            self,
            *(
                self.but(host=one[1].strip("[]"), port=int(one[2][1:]) if one[2] else self.port)
                for one in others
            ),
        ]

    @property
    def secret_names(self) -> set[str]:
        return {hop.secret_name for hop in self.hops if hop.secret_name}
