"""Talks to one backend on behalf of all its jobs: submissions, polls and cancels."""
