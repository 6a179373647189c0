"""The base model, and field types that the API server checks with a message of ours."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

# The longest argument or variable that Linux passes to a program.
MAX_TEXT = 128 * 1024 - 1
MAX_LINE = 4096


def rule(expression: str, message: str, **more: str) -> dict[str, str]:
    """Make a CEL validation rule for a CRD. `more` has further keys, such as fieldPath."""
    return {"rule": expression, "message": message, **more}


class Model(BaseModel):
    """The base of all API types: immutable, and in camelCase as JSON.

    The docstrings of a subclass and of its fields become descriptions in the CRDs.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        frozen=True,
        defer_build=True,
        json_schema_extra=lambda schema, model: schema.update(
            {"x-kubernetes-validations": model.rules} if model.rules else {}
        ),
    )
    rules: ClassVar[list[dict[str, str]]] = []
    """CEL rules that span fields."""

    def but(self, **changes: object) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)

    def to_json(self) -> dict[str, Any]:
        """Return the object as the API server stores it, without the fields that are None."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def _checked(pattern: str, message: str, max_length: int) -> WithJsonSchema:
    """Make the schema of a string that CEL checks against a pattern, with a message of ours."""
    rules = [rule(f"self.matches(r'{pattern}')", message)]
    return WithJsonSchema({"type": "string", "maxLength": max_length, "x-kubernetes-validations": rules})


def explained(pattern: str, example: str) -> str:
    """Add advice to a pattern, for values that CEL cannot check. The API server quotes a failed pattern.

    The advice is an alternative that matches nothing, since it follows the end of the text.
    """
    return f"{pattern}|$ - {example}"


Text = Annotated[
    str,
    Field(max_length=MAX_TEXT, pattern=explained(r"^[^\x00]*$", "any text without a NUL, such as hello")),
]
Line = Annotated[
    str,
    Field(max_length=MAX_LINE, pattern=explained(r"^[^\x00\r\n]*$", "one line with no NUL, such as hello")),
]
ObjectName = Annotated[
    str, _checked("^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$", "must be an object's name, such as my-cluster", 253)
]
Word = Annotated[
    str, _checked(r"^([^-\s\x00][^\s\x00]*)?$", "must be one word with no leading dash, such as main", 256)
]
VariableName = Annotated[
    str,
    Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$"),
    _checked(
        "^[A-Za-z_][A-Za-z0-9_]*$", "must be letters, digits and _, with no digit first, such as MY_VAR", 256
    ),
]

_DURATION = "^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h|d))+$"
Duration = Annotated[
    str,
    WithJsonSchema(
        {
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [
                rule(
                    f"self.matches('{_DURATION}') && self.matches('[1-9]')",
                    "must be a duration above zero, such as 90s, 1h30m or 2d",
                )
            ],
        }
    ),
]

_SIZE = "^[0-9.]{1,19}([KMGTP]i|[kMGTP]|[eE]1?[0-9])?$"
Size = Annotated[
    int | str,
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "x-kubernetes-validations": [
                rule(
                    f"type(self) == int ? self >= 1000000 : self.matches('{_SIZE}') && isQuantity(self)"
                    " && !quantity(self).isLessThan(quantity('1M'))",
                    "must be a quantity of at least 1M, such as 512Mi, 8Gi or 8G",
                )
            ],
        }
    ),
]
# In a list, the rule above costs more than the API server allows.
ListedSize = Annotated[
    int | str,
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": explained("^[1-9][0-9]{0,8}([.][0-9]{1,9})?[MGTP]i?$", "a quantity such as 64Gi"),
            "minimum": 1_000_000,
        }
    ),
]

# Int-or-string would refuse `cpu: 0.5`, which a pod accepts, so this has no type and hence no CEL.
_CPU = r"^([1-9][0-9]{0,8}m|[1-9][0-9]{0,5}([.][0-9]{1,3})?|0?[.]0{0,2}[1-9][0-9]{0,2})$"
Cpu = Annotated[
    Annotated[float, Field(strict=True, gt=0)] | Annotated[str, Field(pattern=_CPU)],
    WithJsonSchema(
        {
            "x-kubernetes-preserve-unknown-fields": True,
            "pattern": explained(_CPU, "a number of CPUs, such as 4 or 500m"),
            "minimum": 0,
            "exclusiveMinimum": True,
            "maximum": 1_000_000,
            # Nothing but a number or a string passes these.
            "not": {"enum": [True, False]},
            "minProperties": 1,
            "maxProperties": 0,
            "minItems": 1,
            "maxItems": 0,
        }
    ),
]
