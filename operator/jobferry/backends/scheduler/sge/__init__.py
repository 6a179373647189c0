"""Grid Engine, through qsub, qstat, qacct and qdel."""

from jobferry.backends.scheduler.sge.driver import GridEngine

__all__ = ["GridEngine"]
