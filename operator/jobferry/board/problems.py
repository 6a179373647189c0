"""Puts errors into words for the page."""

import re

from jobferry.client.errors import JobferryError
from jobferry.kube.client import ApiError, ConfigError

PROBLEMS = (ApiError, ConfigError, JobferryError)


def in_plain_words(error: Exception) -> str:
    """Leave out what a network library has said, and say which right is lacking."""
    if 'resource "jobaccesses"' in str(error):
        return "That takes the right to create JobAccesses in the job's namespace, as `jobferry logs` does"
    return re.sub(r"(did not answer): .*", r"\1", str(error), flags=re.DOTALL)
