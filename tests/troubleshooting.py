"""Writes the reasons of a job into the troubleshooting page: `python -m tests.troubleshooting`."""

import re
from pathlib import Path

from jobferry import remedies

PAGE = Path(__file__).parent.parent / "docs/guides/troubleshooting.md"


def page():
    text = PAGE.read_text()
    for heading, table in (("A job waits", remedies.WAITS), ("A job has failed", remedies.FAILURES)):
        entries = "".join(f"### `{reason}`\n\n{' '.join(table[reason])}\n\n" for reason in table)
        found = re.search(rf"^## {heading}\n.*?^(### .*?)^## ", text, re.MULTILINE | re.DOTALL)
        text = text[: found.start(1)] + entries + text[found.end(1) :]
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
