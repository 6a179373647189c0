"""A Kubernetes operator that runs batch jobs on HPC schedulers and as pods, and its Python client."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobferry.client.errors import JobFailed, JobferryError, TimedOut
    from jobferry.client.executor import Executor
    from jobferry.client.interface import Client

__all__ = ["Client", "Executor", "JobFailed", "JobferryError", "TimedOut"]

_MODULES = {"Client": "interface", "Executor": "executor"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import the client only when it is used, so that the command line's help stays quick."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.client.{_MODULES.get(name, 'errors')}"), name)
