"""Reconciles backends: runs a worker for each, and says which one a job may use."""
