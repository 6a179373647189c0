"""CronBatchJobs. This package only makes, watches and deletes BatchJobs."""
