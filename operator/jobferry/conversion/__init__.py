"""Turns a script for sbatch, bsub or qsub, or a Kubernetes Job or Pod, into a BatchJob."""
