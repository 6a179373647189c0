"""Torque, through qsub, qstat, qdel and pbsnodes."""

from jobferry.backends.scheduler.torque.driver import Torque

__all__ = ["Torque"]
