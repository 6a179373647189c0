"""The keys that identify the rows of an array, and the folders that are named for them."""

import re

MAX_KEY = 200
"""The most bytes in the name of a key's folder."""

_UNSAFE = re.compile(r"^\.|[%/\x00-\x1f\x7f]")


def folder_name(key: str) -> str:
    """Return the name of a task's folder. What a name cannot hold is written as in a URL."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", key)
