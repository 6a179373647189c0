"""Slurm, through sbatch, squeue, sacct and scancel."""

from jobferry.backends.scheduler.slurm.driver import Slurm

__all__ = ["Slurm"]
