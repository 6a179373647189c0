"""How the commands print their results, which go to standard output."""

from collections.abc import Sequence
from enum import StrEnum


class Format(StrEnum):
    """The values of --output."""

    YAML = "yaml"
    JSON = "json"


def show(value: object, output: Format) -> None:
    """Print a result as YAML or JSON."""
    import json

    import yaml

    if output is Format.JSON:
        print(json.dumps(value, indent=2))
    else:
        print(yaml.safe_dump(value, sort_keys=False, allow_unicode=True), end="")


def show_columns(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns, as kubectl does."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
