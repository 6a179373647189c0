"""The settings of the backends that need no SSH. Each goes under the type's name in a backend's spec."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.references import Name
from jobferry.api.schema import Duration, Line, Model, Text, Word, explained, rule

# No user, query or fragment: each could hide a secret or swallow the path that follows.
Url = Annotated[
    str,
    Field(
        max_length=2048,
        pattern=explained(
            r"^https?://([-\w.]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[-\w.~/]*)?$",
            "an address such as https://hpc.example.org:6820",
        ),
    ),
]


class HttpSettings(Model):
    """The address and credentials of a service that is reached over HTTP."""

    url: Url
    """The service's address. Only a ClusterBatchBackend may use plain http."""
    secret_name: Name
    """A Secret with a `token`, with `tls.crt` and `tls.key`, or with all three.
    For a ClusterBatchBackend, in the operator's namespace."""
    ca_bundle: Text = ""
    """The certificates, in PEM, of the only authorities to trust. By default, those of the system."""


class SlurmRestSettings(HttpSettings):
    """The settings of a backend of type slurmrest."""

    user: Annotated[str, Field(max_length=256, pattern=explained(r"^\w[-\w.@]*$", "a name such as alice"))]
    """The account that the token is for."""


class ArcSettings(HttpSettings):
    """The settings of a backend of type arc."""

    shared_session_dir: bool = False
    """Jobs run in the compute element's own session folder, and not in a copy on the node.
    Only then can a queued job be taken back."""


class AwsBatchSettings(Model):
    """The settings of a backend of type awsbatch."""

    rules: ClassVar = [
        rule(
            "!has(self.assignPublicIp) || !self.assignPublicIp"
            " || (has(self.platform) && self.platform == 'FARGATE')",
            "assignPublicIp needs platform: FARGATE; on EC2, the subnet decides",
        )
    ]

    region: Annotated[
        str, Field(max_length=32, pattern=explained("^[a-z]+(-[a-z0-9]+)+$", "a region such as eu-west-1"))
    ]
    """The AWS region."""
    secret_name: Name | None = None
    """A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN.
    Without one, a ClusterBatchBackend uses the operator's own identity."""
    endpoint: Url | None = None
    """The address of both Batch and CloudWatch Logs, where it is not the region's."""
    platform: Literal["EC2", "FARGATE"] = "EC2"
    """What the job queues run on: EC2 (the default) or FARGATE."""
    job_role_arn: Word | None = None
    """The IAM role that jobs have."""
    execution_role_arn: Word | None = None
    """The IAM role that pulls images and writes logs. Fargate needs one."""
    share_identifier: (
        Annotated[
            str, Field(max_length=255, pattern=explained("^[-A-Za-z0-9_]+[*]?$", "a name such as teamA"))
        ]
        | None
    ) = None
    """The share that jobs count towards. A queue with a fair-share policy needs one, and others refuse it."""
    assign_public_ip: bool = False
    """Jobs on Fargate get a public address, which they need to pull an image in a subnet without NAT."""


class SimulatedOutcome(Model):
    """How some of a simulated backend's attempts end."""

    rules: ClassVar = [
        rule(
            "!has(self.exitCode) || self.reason != 'Completed'",
            "a job that is Completed has the exit code 0; use reason: Error",
        )
    ]

    names: Line = "*"
    """The jobs that it is for, as a pattern such as align-*. By default, all."""
    percent: int = Field(default=100, ge=0, le=100)
    """The share of their attempts. By default, 100."""
    reason: Literal[
        "Completed", "Error", "OOMKilled", "DeadlineExceeded", "Cancelled", "Preempted", "NodeLost"
    ]
    """How they end."""
    exit_code: int | None = Field(default=None, ge=1, le=255)
    """By default 1 for Error, 137 for OOMKilled, and 143 for the other failures."""


class SimulatedSettings(Model):
    """The settings of a backend of type simulated."""

    queue_time: Duration = "2s"
    """How long a job is Queued. By default, 2s."""
    run_time: Duration = "5s"
    """How long it is Running. By default, 5s."""
    outcomes: list[SimulatedOutcome] = Field(default_factory=list, max_length=64)
    """The first that applies decides how an attempt ends. Without one, it succeeds."""


class PoolSettings(Model):
    """The settings of a backend of type pool."""

    members: list[Name] = Field(min_length=1, max_length=16)
    """The names of backends, the preferred one first."""
    overflow_after: Duration | None = None
    """A job that is still queued after this long moves on to a later member. By default, it stays."""
