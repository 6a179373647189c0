#!/bin/bash
#SBATCH -J before -o log
scontrol update JobId="$SLURM_JOB_ID" JobName=sample_7
squeue -h -j "$SLURM_JOB_ID" -o %j
