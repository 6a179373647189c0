"""Turns a job's spec into what is asked of a backend, within its limits and capabilities."""
