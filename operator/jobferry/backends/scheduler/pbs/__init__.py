"""PBS Pro and OpenPBS, through qsub, qstat, qselect, qdel and pbsnodes."""

from jobferry.backends.scheduler.pbs.driver import Pbs

__all__ = ["Pbs"]
