"""Keeps a run to the script and the ConfigMap values that it began with.

Each part is copied into a ConfigMap that the job owns, and `status.snapshot` has its digest. Where a copy is
missing, the digest still keeps other values out of the run.
"""

import hashlib
import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from jobferry.api import indexes
from jobferry.api.job import BatchJob, JobSpec, short_uid
from jobferry.api.versions import Snapshot
from jobferry.backends.pod.manifest import owner_reference
from jobferry.controller.job.references import Missing, References
from jobferry.kube.client import CONFIG_MAPS, Api, ApiError
from jobferry.lifecycle import edits
from jobferry.plan.resolved import values_part, volume_part

Data = Mapping[str, bytes]

_SPEC, _SPEC_KEY = "spec", "spec.json"
# An array's rows have a copy of their own, and its size is in the status.
_SPEC_FIELDS = edits.WORK_FIELDS.keys() - {"array"}
_ABSENT = ""
_TASKS_SHOWN = 200


@dataclass
class Version:
    """Holds what a run's next submission is made from."""

    spec: JobSpec
    config_maps: dict[str, Data | None] = field(default_factory=dict)
    """The keys that the job uses, by the name of their ConfigMap. None for one that does not exist."""
    digests: dict[str, str] = field(default_factory=dict)
    """By part."""
    uncopied: dict[str, Data] = field(default_factory=dict)
    """The parts that have no copy yet, by digest."""

    def snapshot(self, job: BatchJob, rows: str | None) -> Snapshot | None:
        """Return the `status.snapshot` that stands for this version, with the rows of this digest."""
        before, array, retry_id = job.status.snapshot, job.status.array, job.spec.retry_id or None
        if before is None:
            return Snapshot(digests=self.digests, retry_id=retry_id) if self.digests else None
        if not before.reread:
            return before.but(digests=before.digests | self.digests)
        after = before.but(digests=self.digests, retry_id=retry_id, reread=None)
        changed = any(before.digests.get(part, digest) != digest for part, digest in self.digests.items())
        if not (changed or (array and array.rows != rows)):
            return after
        partly = array and array.remaining.bit_count() < array.total
        tasks = indexes.ranges(array.remaining, _TASKS_SHOWN) if array and partly else None
        return after.but(revision=before.revision + 1, tasks=tasks)


class Snapshots:
    """Loads the version that one job's run keeps to, and makes the copies of it."""

    __slots__ = ("_api", "_copied", "_refused")

    def __init__(self, api: Api) -> None:
        self._api = api
        self._copied = self._refused = frozenset[str]()

    async def of(self, job: BatchJob, references: References) -> Version:
        """Return the version of the run that the job's status describes. What that has not fixed is read now.

        It raises `Missing` if a part has changed, and its copy is gone.
        """
        snapshot, version = job.status.snapshot, Version(job.spec)
        fixed = snapshot.digests if snapshot and not snapshot.reread else {}
        # Only under Ignore can the spec change within a run, but an array can be given that policy midway.
        if job.spec.array or job.status.array or job.spec.update_policy == "Ignore" or _SPEC in fixed:
            await self._load_spec(job, references, fixed.get(_SPEC), version)
        for part, (name, keys) in _config_maps_of(version.spec).items():
            digest = fixed.get(part)
            data = await self._copy(job, references, digest) if digest else None
            if digest is None or (digest != _ABSENT and data is None):
                data = _picked(await references.find(CONFIG_MAPS, name), keys)
                found = _digest(data)
                _check(job, f"ConfigMap {name}", found, digest)
                digest = found
                if data is not None:
                    version.uncopied[digest] = data
            if part == values_part(name):
                version.config_maps[name] = data
            # A pod waits for the ConfigMap of a volume, so one that is absent is fixed only once it comes.
            if data is not None or part == values_part(name):
                version.digests[part] = digest
        return version

    async def _load_spec(
        self, job: BatchJob, references: References, digest: str | None, version: Version
    ) -> None:
        """Put into `version` the fields that say what runs, as they were when the run began."""
        values = edits.values_of(job.spec, dict.fromkeys(_SPEC_FIELDS, True))
        current = {_SPEC_KEY: json.dumps(values, sort_keys=True).encode()}
        found = _digest(current)
        version.digests[_SPEC] = digest or found
        if digest == found and digest in self._copied | self._refused:
            return
        if copy := await self._copy(job, references, digest) if digest else None:
            began = JobSpec.model_validate_json(copy[_SPEC_KEY])
            version.spec = job.spec.but(**{name: getattr(began, name) for name in _SPEC_FIELDS})
        else:
            _check(job, "The spec", found, digest)
            version.uncopied[found] = current

    async def _copy(self, job: BatchJob, references: References, digest: str) -> Data | None:
        """Return the copy with this digest, or None if it is gone or somebody has replaced it."""
        data = await references.find(CONFIG_MAPS, _name(job, digest))
        intact = _digest(data) == digest
        self._copied = self._copied | {digest} if intact else self._copied - {digest}
        return data if intact else None

    async def keep(self, job: BatchJob, version: Version) -> None:
        """Make the copies that are missing. Call it before saving a status that refers to them."""
        for digest in version.uncopied.keys() - self._refused:
            if await create_copy(self._api, job, _name(job, digest), version.uncopied[digest]):
                self._copied |= {digest}
            else:
                self._refused |= {digest}

    def copies(self, job: BatchJob) -> dict[str, str]:
        """Return the names of the run's copies that exist, by part."""
        digests = job.status.snapshot.digests if job.status.snapshot else {}
        return {part: _name(job, digest) for part, digest in digests.items() if digest in self._copied}


async def create_copy(api: Api, job: BatchJob, name: str, data: Data) -> bool:
    """Create a ConfigMap that the job owns, unless it exists. False if it is too large, or over a quota."""
    body = {
        "metadata": {"name": name, "ownerReferences": [owner_reference(job.metadata)]},
        "immutable": True,
        "binaryData": {key: b64encode(value).decode() for key, value in data.items()},
    }
    try:
        await api.create(CONFIG_MAPS.path(job.metadata.namespace), body)
    except ApiError as error:
        if error.status not in (403, 409, 413, 422):
            raise
        return error.status == 409
    return True


def copy_name(job: BatchJob, suffix: str) -> str:
    """Return the name of a ConfigMap that the job owns."""
    return f"{job.metadata.name[:200].rstrip('.-')}-{short_uid(job.metadata.uid)}-{suffix}"


def _name(job: BatchJob, digest: str) -> str:
    return copy_name(job, f"copy-{digest}")


def _config_maps_of(spec: JobSpec) -> dict[str, tuple[str, set[str] | None]]:
    """Return by part the name of each ConfigMap that a spec reads, and its keys or None for all of them."""
    keys: dict[str, set[str]] = defaultdict(set)
    sources = [spec.script_from, *(variable.value_from for variable in spec.env), *spec.inputs]
    for key in filter(None, (source.config_map_key_ref for source in sources if source)):
        keys[key.name].add(key.key)
    whole = [source.config_map_ref.name for source in spec.env_from if source.config_map_ref]
    mounted = [one.config_map.name for one in (spec.pod.volumes if spec.pod else ()) if one.config_map]
    return {
        **{values_part(name): (name, used) for name, used in keys.items()},
        **{values_part(name): (name, None) for name in whole},
        **{volume_part(name): (name, None) for name in mounted},
    }


def _picked(data: Data | None, keys: set[str] | None) -> Data | None:
    return data and {key: value for key, value in data.items() if keys is None or key in keys}


def _digest(data: Data | None) -> str:
    if data is None:
        return _ABSENT
    return edits.digest({key: hashlib.sha256(value).hexdigest() for key, value in data.items()})


def _check(job: BatchJob, source: str, found: str, digest: str | None) -> None:
    """Raise `Missing` if the run has fixed another digest than the one found for the source."""
    if digest and found != digest:
        raise Missing(
            f"{source} has changed since the run began, and its copy {_name(job, digest)} is gone."
            " Restore either, or change spec.runId"
        )
