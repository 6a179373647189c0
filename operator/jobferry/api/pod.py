"""What a job, and what a cluster's administrator, may put in a pod."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobferry.api.schema import Line, Model, ObjectName, rule

UnixId = Annotated[int, Field(ge=0, le=2**31 - 1)]


class Reference(Model):
    """An object, by name."""

    name: ObjectName
    """An object in the job's namespace."""


class KeyToPath(Model):
    """A key of a Secret or a ConfigMap, and the file that shows it."""

    key: Line
    """A key of the object."""
    path: Line
    """The file that holds its value, relative to the volume."""


class Projection(Model):
    """The settings that ConfigMap and Secret volumes share."""

    items: Annotated[list[KeyToPath], Field(max_length=256)] | None = None
    """The keys to show. By default, all."""
    default_mode: Annotated[int, Field(ge=0, le=0o777)] | None = None
    """The files' permission bits."""
    optional: bool | None = None
    """Start even if the object is missing."""


class ConfigMapVolume(Projection):
    """A volume that shows a ConfigMap's keys as files."""

    name: ObjectName
    """A ConfigMap in the job's namespace."""


class SecretVolume(Projection):
    """A volume that shows a Secret's keys as files."""

    secret_name: ObjectName
    """A Secret in the job's namespace that no backend logs in with."""


class ClaimVolume(Model):
    """A volume from a PersistentVolumeClaim."""

    claim_name: ObjectName
    """A PersistentVolumeClaim in the job's namespace."""
    read_only: bool | None = None
    """Forbid writes."""


class EmptyVolume(Model):
    """A volume that starts empty, and lasts as long as the pod."""

    medium: Literal["", "Memory"] | None = None
    """`Memory` for a tmpfs."""
    size_limit: Line | None = None
    """The most that it may hold, such as 1Gi."""


class HostPathVolume(Model):
    """A volume that shows a path of the node."""

    path: Line
    """A path on the node."""
    type: Line | None = None
    """What must be there, such as `Directory`."""


_SOURCES = "has(self.emptyDir), has(self.configMap), has(self.secret), has(self.persistentVolumeClaim)"


class Volume(Model):
    """A volume that a job adds to its pod."""

    rules: ClassVar = [
        rule(
            f"[{_SOURCES}].exists_one(given, given)",
            "needs one of emptyDir, configMap, secret and persistentVolumeClaim, such as emptyDir: {}",
        )
    ]

    name: ObjectName
    """The name that a mount refers to."""
    empty_dir: EmptyVolume | None = None
    """A folder that lasts as long as the pod."""
    config_map: ConfigMapVolume | None = None
    """A ConfigMap's keys as files."""
    secret: SecretVolume | None = None
    """A Secret's keys as files."""
    persistent_volume_claim: ClaimVolume | None = None
    """Storage that outlasts the pod."""


class BackendVolume(Volume):
    """A volume that a ClusterBatchBackend adds to every pod."""

    rules: ClassVar = [
        rule(
            f"[{_SOURCES}, has(self.hostPath)].exists_one(given, given)",
            "needs exactly one source, such as hostPath: {path: /data}",
        )
    ]

    host_path: HostPathVolume | None = None
    """A path on the node. Only on a ClusterBatchBackend."""


class VolumeMount(Model):
    """Where a volume appears in the container."""

    name: ObjectName
    """One of `volumes`."""
    mount_path: Line
    """Where it appears in the container."""
    sub_path: Line | None = None
    """The part of the volume to show."""
    read_only: bool | None = None
    """Forbid writes."""


class Toleration(Model):
    """A taint that the pod's node may have."""

    key: Line | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the value must match too."""
    value: Line | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. By default, any."""
    toleration_seconds: int | None = None
    """How long to bear a NoExecute taint."""


class PodOptions(Model):
    """A job's settings for its pod."""

    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """When to pull the image."""
    image_pull_secrets: Annotated[list[Reference], Field(max_length=16)] | None = None
    """Credentials for the registry."""
    service_account_name: ObjectName | None = None
    """`default`, or one that the ClusterBatchBackend lists. Without it the pod gets no token."""
    node_selector: dict[str, str] | None = None
    """Labels that the node must have."""
    tolerations: Annotated[list[Toleration], Field(max_length=64)] | None = None
    """Taints that the node may have."""
    volumes: list[Volume] = Field(default_factory=list, max_length=64)
    """Volumes, as in a pod."""
    volume_mounts: list[VolumeMount] = Field(default_factory=list, max_length=64)
    """Where the volumes appear."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels for the pod."""
    run_as_user: UnixId | None = None
    """The user id. Any but 0 also gives the pod what Pod Security's `restricted` level asks for."""
    run_as_group: UnixId | None = None
    """The group id."""
    fs_group: UnixId | None = None
    """The group that owns the volumes."""
    termination_grace_period_seconds: Annotated[int, Field(ge=1, le=86400)] | None = None
    """The time between SIGTERM and SIGKILL. By default, 30."""


class PodSettings(Model):
    """The settings of a backend of type pod."""

    image: Line | None = None
    """The image of jobs that name none, such as those that overflow from a batch system."""
    gpu_resource: Line = "nvidia.com/gpu"
    """The extended resource that `resources.gpu` asks for. By default, nvidia.com/gpu."""
    staging_image: Line = "curlimages/curl:8.11.1"
    """The image that moves inputs and outputs. It needs curl and BusyBox's tools."""
    service_account_names: list[ObjectName] = Field(default_factory=list, max_length=64)
    """The service accounts that a job may name besides `default`. Only on a ClusterBatchBackend."""
    capabilities: list[Line] = Field(default_factory=list, max_length=64)
    """Linux capabilities added to every pod. Only on a ClusterBatchBackend."""
    volumes: list[BackendVolume] = Field(default_factory=list, max_length=64)
    """Volumes of every pod. Only on a ClusterBatchBackend."""
    volume_mounts: list[VolumeMount] = Field(default_factory=list, max_length=64)
    """Where those volumes appear. Only on a ClusterBatchBackend."""
