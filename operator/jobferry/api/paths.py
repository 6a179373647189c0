"""Paths that must stay inside a folder."""


def steps_inside(path: str) -> list[str]:
    """Split a relative path into its names. Raise `ValueError` if it could lead out of its folder."""
    steps = [step for step in path.split("/") if step not in ("", ".")]
    if path.startswith("/") or ".." in steps or "\0" in path:
        raise ValueError(f"{path} leaves the job's folder; give a relative path without ..")
    return steps
