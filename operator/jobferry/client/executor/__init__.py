"""Runs Python functions as jobs, behind the interface of `concurrent.futures`."""

from jobferry.client.executor.executor import Executor, JobFuture

__all__ = ["Executor", "JobFuture"]
