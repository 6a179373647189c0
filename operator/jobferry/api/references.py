"""The fields that take a value from another object of the job's namespace."""

from typing import Annotated, ClassVar

from pydantic import Field

from jobferry.api.schema import Model, Text, VariableName, explained, rule

Name = Annotated[
    str,
    Field(max_length=253, pattern=explained("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", "a name such as my-data")),
]
_FIELD_PATH = r"^metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])$"


class KeyReference(Model):
    """One key of a Secret or a ConfigMap."""

    name: Name
    """The object's name."""
    key: Annotated[str, Field(min_length=1, max_length=253)]
    """The key in its data."""


class OptionalKeyReference(KeyReference):
    """One key of a Secret or a ConfigMap, which may be allowed to be missing."""

    optional: bool = False
    """Go on without the variable if the object or the key is missing."""


class ObjectReference(Model):
    """A whole Secret or ConfigMap."""

    name: Name
    """The object's name."""
    optional: bool = False
    """Go on without it if it is missing."""


class FieldReference(Model):
    """A field of the job's own metadata."""

    field_path: Annotated[
        str, Field(max_length=400, pattern=explained(_FIELD_PATH, "a path such as metadata.name"))
    ]
    """The BatchJob's metadata.name, .namespace, .uid, .labels['KEY'] or .annotations['KEY']."""


class FileSource(Model):
    """Where the text of a file comes from."""

    config_map_key_ref: KeyReference
    """A key of a ConfigMap."""


class ValueSource(Model):
    """Where a variable's value comes from."""

    rules: ClassVar = [
        rule(
            "[has(self.secretKeyRef), has(self.configMapKeyRef), has(self.fieldRef)].exists_one(x, x)",
            "give one source, such as secretKeyRef: {name: my-secret, key: token}",
        )
    ]

    secret_key_ref: OptionalKeyReference | None = None
    """A key of a Secret."""
    config_map_key_ref: OptionalKeyReference | None = None
    """A key of a ConfigMap."""
    field_ref: FieldReference | None = None
    """A field of this BatchJob."""


class Variable(Model):
    """An environment variable."""

    rules: ClassVar = [
        rule("!self.name.startsWith('JOBFERRY_')", "JOBFERRY_ names are reserved; use one such as MY_VAR")
    ]

    name: VariableName
    """The variable's name."""
    value: Text = ""
    """Its value, byte for byte: `$(VAR)` and `$$` stay as typed."""


class JobVariable(Variable):
    """An environment variable, whose value may come from another object."""

    rules: ClassVar = [
        *Variable.rules,
        rule(
            "!has(self.valueFrom) || !has(self.value) || size(self.value) == 0",
            "give value or valueFrom, not both",
        ),
    ]

    value_from: ValueSource | None = None
    """Where its value comes from."""


class VariablesSource(Model):
    """A Secret or a ConfigMap whose keys become environment variables."""

    rules: ClassVar = [
        rule(
            "has(self.secretRef) != has(self.configMapRef)",
            "give one source, such as secretRef: {name: my-secret}",
        )
    ]

    prefix: VariableName | None = None
    """Goes before each key."""
    secret_ref: ObjectReference | None = None
    """A Secret."""
    config_map_ref: ObjectReference | None = None
    """A ConfigMap."""
