"""An ARC compute element, through its REST interface."""

from jobferry.backends.service.arc.backend import Arc

__all__ = ["Arc"]
