"""Loads the .sh files whose text goes to a site with each session or each job."""

import re
from importlib.resources import files

_PLACEHOLDER = re.compile("@([A-Z_]+)@")


def load(package: str, name: str) -> str:
    """Read a package's shell file without its comment lines, its empty lines and its last newline.

    No line of a quoted text in the file may therefore be empty or begin with #.
    """
    lines = files(package).joinpath(name).read_text(encoding="utf-8").split("\n")
    return "\n".join(line for line in lines if line.strip() and not line.lstrip().startswith("#"))


def fill(template: str, **values: object) -> str:
    """Replace each @NAME@ with the value of `name`, which the caller has quoted.

    It takes one pass, so a value that looks like a placeholder stays as it is.
    """
    return _PLACEHOLDER.sub(lambda found: str(values[found[1].lower()]), template)
