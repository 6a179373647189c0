"""Reconciles BatchJobs: chooses a backend, checks the job, saves a decision and acts on it."""
