#!/bin/bash
#SBATCH --job-name="Align S1|b"   # with a comment
#SBATCH --output=%x.%a.log
echo "name=$SLURM_JOB_NAME"
squeue -h -j "$SLURM_JOB_ID" -o %j
