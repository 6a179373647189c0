"""Apptainer, for the sandbox's Slurm."""

import shutil
from pathlib import Path

from jobferry.sandbox import cache, conda


def install(directory: Path) -> Path:
    """Copy it to where the site's user can run it, and return the program."""
    tree = conda.install("apptainer", ["apptainer"]).parent
    shutil.copytree(tree, directory / "apptainer", symlinks=True, copy_function=cache.link_or_copy)
    return directory / "apptainer/bin/apptainer"
