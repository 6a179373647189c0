"""Gives each namespace its own login on a ClusterBatchBackend with `credentials: PerNamespace`."""

from jobferry.controller.accounts.account import Account
from jobferry.controller.accounts.reconciler import AccountReconciler

__all__ = ["Account", "AccountReconciler"]
