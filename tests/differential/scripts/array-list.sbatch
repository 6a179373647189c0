#!/bin/bash
#SBATCH --array=7,2-3 -o log.%2a
echo "$SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT"
