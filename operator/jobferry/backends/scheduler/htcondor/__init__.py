"""HTCondor, through condor_submit, condor_q, condor_history and condor_rm."""

from jobferry.backends.scheduler.htcondor.driver import HTCondor

__all__ = ["HTCondor"]
