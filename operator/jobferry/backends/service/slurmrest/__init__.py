"""Slurm through slurmrestd."""

from jobferry.backends.service.slurmrest.backend import SlurmRest

__all__ = ["SlurmRest"]
