"""A Linux host with no scheduler, where a shell script of ours takes that part."""

from jobferry.backends.scheduler.shell.driver import Host

__all__ = ["Host"]
