"""LSF and its open relatives, through bsub, bjobs, bhist, bacct and bkill."""

from jobferry.backends.scheduler.lsf.driver import Lsf

__all__ = ["Lsf"]
