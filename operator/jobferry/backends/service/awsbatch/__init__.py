"""AWS Batch. It needs the extra: pip install 'jobferry[aws]'."""

from jobferry.backends.service.awsbatch.backend import AwsBatch

__all__ = ["AwsBatch"]
