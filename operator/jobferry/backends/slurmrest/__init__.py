"""Slurm through slurmrestd."""

from jobferry.backends.slurmrest.backend import SlurmRest

__all__ = ["SlurmRest"]
