"""Reads the Secrets and ConfigMaps that a job names. They are fetched by name, and never watched."""

import base64
import contextlib
import copy
import re
from collections.abc import Mapping

from jobferry.api import formats
from jobferry.api.files import Input
from jobferry.api.job import BatchJob, JobSpec
from jobferry.api.meta import Metadata
from jobferry.api.references import FileSource, KeyReference
from jobferry.api.schema import MAX_TEXT
from jobferry.api.status import Reason
from jobferry.api.versions import UpstreamRun
from jobferry.controller.job import dependents, sources
from jobferry.controller.job.pairing import Pairing
from jobferry.errors import Refusal
from jobferry.kube.client import CONFIG_MAPS, JOBS, SECRETS, Api, ApiError, Object, Resource
from jobferry.lifecycle.edits import digest
from jobferry.plan import expansion, sizes
from jobferry.plan.masks import Masks, texts_of
from jobferry.plan.resolved import ResolvedInput, ResolvedReferences

_KINDS = {SECRETS: "Secret", CONFIG_MAPS: "ConfigMap"}


class Missing(Refusal):
    """Signals that something the job refers to is absent or unusable.

    The job waits instead of failing, since the object may yet be created or mended.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, Reason.MISSING_REFERENCE)


class _Variables(dict[str, tuple[str, KeyReference | None]]):
    """Collects environment variables, and raises `Refusal` as soon as they are too large in all.

    It checks as it grows, since a small spec can name one large value a thousand times. Each entry is a value
    and, if that is secret, the key that it came from.
    """

    def __init__(self) -> None:
        self._size = 0
        self.secret_keys: list[KeyReference] = []
        """Also those of variables that were replaced, whose values others may have taken in."""

    def __setitem__(self, name: str, entry: tuple[str, KeyReference | None]) -> None:
        self.secret_keys += filter(None, entry[1:])
        self._size += len(entry[0]) + (-len(self[name][0]) if name in self else len(name))
        if self._size > sizes.MAX_ENVIRONMENT:
            raise Refusal(sizes.TOO_MUCH_ENVIRONMENT)
        super().__setitem__(name, entry)


class References:
    """Reads the Secrets, ConfigMaps and other jobs that one job names, during one reconcile."""

    def __init__(self, api: Api, job: BatchJob, credentials: set[str]) -> None:
        self._api, self._job, self._credentials = api, job, credentials
        self._read: dict[tuple[Resource, str], Mapping[str, bytes] | None] = {}
        self._versions: dict[tuple[Resource, str], str] = {}
        self._bytes_read = 0
        self._upstreams: dict[str, UpstreamRun] = {}
        self.pairings: dict[str, Pairing] = {}
        """The arrays that the job follows task by task, by name, as far as they have been read."""
        self.unready: str | None = None
        """Why the resolved references lack an input. The rest can still be checked."""

    def fixed(self, spec: JobSpec, config_maps: Mapping[str, Mapping[str, bytes] | None]) -> "References":
        """Return references that go by a run's own spec, and its own contents of these ConfigMaps."""
        other = copy.copy(self)
        other._job = self._job.but(spec=spec)
        other._read = self._read | {(CONFIG_MAPS, name): data for name, data in config_maps.items()}
        return other

    async def resolved(self, site: str) -> ResolvedReferences:
        """Resolve the job's script, variables, inputs and credentials. `site` is that of its backend."""
        spec = self._job.spec
        for volume in spec.pod.volumes if spec.pod else []:
            self._guard(volume.secret.secret_name if volume.secret else "")
        script = await self.file(spec.script_from) if spec.script_from else spec.script
        if spec.script_from and ("\0" in (script or "") or not 0 < len(script or "") <= MAX_TEXT):
            raise Refusal("spec.scriptFrom must lead to a script of at most 128 KiB, without a NUL")
        variables = await self._listed(await self._from_objects())
        # An upload is a whole folder, which must not be written through the link of another input.
        inputs = sorted(spec.inputs, key=lambda one: not one.upload or one.shared)
        found = [one for wanted in inputs for one in await self._sources(wanted, site)]
        stores = [*(one.input.secret_name for one in found), *(output.secret_name for output in spec.outputs)]
        return ResolvedReferences(
            sources=found,
            upstreams=tuple(self._upstreams.values()),
            credentials={name: await self._store(name) for name in stores if name},
            masks=await self.masks(),
            script=script,
            env={name: value for name, (value, _) in variables.items()},
            secrets={name: key for name, (_, key) in variables.items() if key},
        )

    async def check_upstreams(self, site: str) -> None:
        """Set `unready` if a job that an input comes from has not ended as required."""
        for wanted in self._job.spec.inputs:
            if wanted.from_job and not self.unready:
                with contextlib.suppress(Refusal):
                    await self._from_job(wanted, wanted.from_job, site)

    async def masks(self) -> Masks:
        """Return the texts to hide in the job's output, from the keys of Secrets that the job is given."""
        spec = self._job.spec
        variables = await self._listed(await self._from_objects())
        named = [*variables.secret_keys, *(one.secret_key_ref for one in spec.inputs)]
        given = {(key.name, key.key): await self._value(SECRETS, key) or b"" for key in named if key}
        for volume in spec.pod.volumes if spec.pod else []:
            if volume.secret:
                whole = await self.data(SECRETS, volume.secret.secret_name, optional=True)
                given |= {(volume.secret.secret_name, key): value for key, value in whole.items()}
        stores = {*(one.secret_name for one in spec.inputs), *(one.secret_name for one in spec.outputs)}
        for name in filter(None, stores):
            keys = await self._store(name)
            given |= {(name, key): keys[key] for key in keys if key in sources.SECRET_STORE_KEYS}
        texts = texts_of(
            (key, value.decode(errors="replace")) for (_, key), value in given.items() if b"\0" not in value
        )
        versions = sorted([name, key, self._versions[SECRETS, name]] for name, key in given)
        return Masks(texts, digest(versions) if texts else None)

    async def _store(self, name: str) -> dict[str, bytes]:
        """Return the credentials and settings for a file store that the named Secret holds."""
        keys = {
            key: value for key, value in (await self.data(SECRETS, name)).items() if key in sources.STORE_KEYS
        }
        if not keys:
            raise Missing(
                f"Secret {name} has no key for a store, such as AWS_ACCESS_KEY_ID, ST_AUTH or token"
            )
        return keys

    async def _sources(self, wanted: Input, site: str) -> list[ResolvedInput]:
        """Resolve one input, which can become several if it comes from another job."""
        if wanted.from_job:
            return await self._from_job(wanted, wanted.from_job, site)
        key = wanted.secret_key_ref or wanted.config_map_key_ref
        content = await self._value(SECRETS if wanted.secret_key_ref else CONFIG_MAPS, key) if key else None
        return [ResolvedInput(input=wanted, content=content)]

    async def _from_job(self, wanted: Input, name: str, site: str) -> list[ResolvedInput]:
        """Resolve an input from another job, or set `unready` if that job has not ended as required.

        It checks that job anew, since later tasks and retries come here long after the dependencies were met.
        """
        if name in self._job.spec.per_task:
            pairing = self.pairings.get(name)
            if not (found := sources.from_counterparts(wanted, pairing, site) if pairing else []):
                self.unready = (
                    f"Its input {wanted.path} comes from the tasks of job {name}, which has no files"
                )
                self.unready += ". Run that again" if pairing and pairing.job.status.expired else " yet"
            return found
        body = await self.job(name)
        if body and (why := formats.later_status(body)):
            self.unready = f"Its input {wanted.path} comes from job {name}. {why}"
            return []
        conditions = {need.condition for need in self._job.spec.depends_on if need.name == name}
        ending = dependents.summary(body).ending if body else None
        if not (body and ending and (conditions or {"Succeeded"}) & {ending, "Finished"}):
            state = f"has {ending.lower()}" if ending else "has not finished" if body else "does not exist"
            self.unready = f"Its input {wanted.path} comes from job {name}, which {state}"
            return []
        self._upstreams[name] = dependents.run_of(body)
        try:
            return sources.from_job(wanted, BatchJob.model_validate(body), site)
        except Refusal:
            if not body["status"].get("expired"):
                raise
        self.unready = f"Its input {wanted.path} comes from job {name}, which has expired. Run that again"
        return []

    async def job(self, name: str) -> Object | None:
        """Fetch another job of the namespace. A cache could be behind."""
        return await self._api.get(JOBS.path(self._job.metadata.namespace, name))

    async def file(self, source: FileSource) -> str:
        """Return the text of the ConfigMap key that `source` names."""
        key = source.config_map_key_ref
        return _text(await self._value(CONFIG_MAPS, key) or b"", CONFIG_MAPS, key)

    async def data(self, resource: Resource, name: str, *, optional: bool = False) -> Mapping[str, bytes]:
        """Return the contents of a Secret or ConfigMap. It raises `Missing` if a required one is absent."""
        found = await self.find(resource, name)
        if found is None and not optional:
            raise Missing(
                f"There is no {_KINDS[resource]} {name} in namespace {self._job.metadata.namespace}"
            )
        return found or {}

    async def find(self, resource: Resource, name: str) -> Mapping[str, bytes] | None:
        """Return the contents of a Secret or ConfigMap, or None. It is fetched only the first time.

        It raises `Refusal` if the job may not read it, or reads too much.
        """
        self._guard(name if resource is SECRETS else "")
        if (resource, name) not in self._read:
            fetched = self._read[resource, name] = await self._fetch(resource, name)
            self._bytes_read += sum(map(len, (fetched or {}).values()))
        if self._bytes_read > sizes.MAX_REFERENCED:
            raise Refusal(
                f"The ConfigMaps and Secrets that the job names hold more than"
                f" {sizes.MAX_REFERENCED >> 20} MiB in all; give large inputs a url"
            )
        return self._read[resource, name]

    def _guard(self, secret: str) -> None:
        """Refuse the job if this Secret holds a backend's credentials."""
        if secret in self._credentials:
            raise Refusal(f"Secret {secret} holds a backend's credentials, which no job may read")

    async def _fetch(self, resource: Resource, name: str) -> Mapping[str, bytes] | None:
        """Fetch and decode a Secret or ConfigMap. Return None if it does not exist."""
        try:
            body = await self._api.get(resource.path(self._job.metadata.namespace, name))
        except ApiError as error:
            if error.status != 403:
                raise
            raise Missing(f"The operator may not read {_KINDS[resource]} {name}: {error}") from error
        if body is None:
            return None
        self._versions[resource, name] = body["metadata"]["resourceVersion"]
        encoded = body.get("data" if resource is SECRETS else "binaryData", {})
        plain = {} if resource is SECRETS else body.get("data", {})
        return {key: base64.b64decode(value) for key, value in encoded.items()} | {
            key: value.encode() for key, value in plain.items()
        }

    async def _value(self, resource: Resource, key: KeyReference, *, optional: bool = False) -> bytes | None:
        value = (await self.data(resource, key.name, optional=optional)).get(key.key)
        if value is None and not optional:
            raise Missing(f"{_KINDS[resource]} {key.name} has no key {key.key}")
        return value

    async def _from_objects(self) -> _Variables:
        """Return the variables that `spec.envFrom` takes from whole Secrets and ConfigMaps."""
        variables = _Variables()
        for source in self._job.spec.env_from:
            resource = SECRETS if source.secret_ref else CONFIG_MAPS
            whole = source.secret_ref or source.config_map_ref
            assert whole
            for key, value in (await self.data(resource, whole.name, optional=whole.optional)).items():
                name, origin = f"{source.prefix or ''}{key}", KeyReference(name=whole.name, key=key)
                if not re.fullmatch("(?!JOBFERRY_)[A-Za-z_][A-Za-z0-9_]*", name):
                    raise Refusal(
                        f"{name} from {_KINDS[resource]} {whole.name} cannot name a variable;"
                        " pick the keys with env and valueFrom"
                    )
                variables[name] = _variable(value, resource, origin)
        return variables

    async def _listed(self, variables: _Variables) -> _Variables:
        """Add the variables that `spec.env` lists one by one."""
        container = self._job.spec.container
        for variable in self._job.spec.env:
            source = variable.value_from
            if source is None and container and container.expand_variables:
                variables[variable.name] = _expanded(variable.value, variables)
            elif source is None:
                variables[variable.name] = variable.value, None
            elif source.field_ref:
                variables[variable.name] = _field(self._job.metadata, source.field_ref.field_path), None
            elif key := source.secret_key_ref or source.config_map_key_ref:
                resource = SECRETS if source.secret_key_ref else CONFIG_MAPS
                if (value := await self._value(resource, key, optional=key.optional)) is not None:
                    variables[variable.name] = _variable(value, resource, key)
        return variables


def _text(value: bytes, resource: Resource, key: KeyReference) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        line = value.count(b"\n", 0, error.start) + 1
        raise Refusal(
            f"Key {key.key} of {_KINDS[resource]} {key.name} is not UTF-8 in line {line}; save it as that"
        ) from None


def _variable(value: bytes, resource: Resource, key: KeyReference) -> tuple[str, KeyReference | None]:
    """Check that a value fits in a variable, and return its text, with its key if it is from a Secret."""
    if b"\0" in value or len(value) > MAX_TEXT:
        raise Refusal(
            f"Key {key.key} of {_KINDS[resource]} {key.name} has a NUL or more than 128 KiB,"
            " which no variable can hold"
        )
    return _text(value, resource, key), key if resource is SECRETS else None


def _expanded(text: str, earlier: _Variables) -> tuple[str, KeyReference | None]:
    """Put earlier variables into a value, which is secret if one of them is."""
    used = {name: earlier[name] for name in expansion.names_in(text) if name in earlier}
    value = expansion.expanded(text, {name: value for name, (value, _) in used.items()})
    return value, next((key for _, key in used.values() if key), None)


def _field(metadata: Metadata, path: str) -> str:
    """Return the value that a `fieldRef` names, such as `metadata.labels['app']`."""
    name, _, key = path.removeprefix("metadata.").partition("['")
    value = getattr(metadata, name)
    return str(value.get(key.removesuffix("']"), "") if key else value)
