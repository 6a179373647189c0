#!/bin/bash
#SBATCH --job-name="Align S1|b"   # with a comment
#SBATCH --output=%x.%a.%u.%N.%s.%2t.log --error=log_%J
echo "name=$SLURM_JOB_NAME"
squeue -h -j "$SLURM_JOB_ID" -o %j
