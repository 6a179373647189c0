"""Writes the table of what each backend can do into the docs: `python -m tests.feature_table`."""

import re
from pathlib import Path

from jobferry.backends.registry import CAPABILITIES

PAGE = Path(__file__).parent.parent / "docs/reference/backends/README.md"


def table():
    types = {name: one for name, one in CAPABILITIES.items() if name != "simulated"}
    fields = sorted(set().union(*(capabilities.unsupported for capabilities in types.values())))
    rows = [
        ["Field", *types],
        ["---"] * (len(types) + 1),
        *(
            [
                f"`{name}`",
                *(
                    "" if {name, name.partition(".")[0]} & one.unsupported else "yes"
                    for one in types.values()
                ),
            ]
            for name in fields
        ),
        ["Directives", *(f"`{one.directive}`" if one.directive else "" for one in types.values())],
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def page():
    text, count = re.subn(
        r"^\| Field \|.*\n(\|.*\n)*", lambda _: table(), PAGE.read_text(), flags=re.MULTILINE
    )
    assert count == 1
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
