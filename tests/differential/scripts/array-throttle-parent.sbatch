#!/bin/bash
#SBATCH --array=1-4%2 -o log_%A_%a
mkdir -p "run_$SLURM_ARRAY_JOB_ID"
touch "run_$SLURM_ARRAY_JOB_ID/part$SLURM_ARRAY_TASK_ID"
