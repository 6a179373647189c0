"""The operator's HTTP side: health, metrics, and a job's logs, files and preview."""
