"""Packed arrays on a batch system: the submissions of their batches and allocations, and their news."""

from jobferry.backends.scheduler.packs.news import PackedBatches
from jobferry.backends.scheduler.packs.submissions import allocation_files, batch_submission

__all__ = ["PackedBatches", "allocation_files", "batch_submission"]
